// Package watch turns the shared state into what a person wants to know of it:
// figures and their history, events, alarms and advice.
package watch

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
)

// Totals is a ledger's counters, and the running totals of its record if it has
// one. The difference between two is what happened in between.
type Totals [totals]uint64

// What follows the counters in Totals.
const (
	trips = state.Counters + iota
	openMicroseconds
	halfOpenMicroseconds

	totals
)

var _ [64 - totals]struct{} // A row has a bit for each.

// Calls is the counter in which the ledger of an agent or a tier counts calls.
const Calls = state.Bypassed

// TotalsOf reads l, whose record is seen in v. The zero View stands for none.
func TotalsOf(l state.Ledger, v *policy.View) *Totals {
	t := Totals{
		trips:                v.Trips,
		openMicroseconds:     uint64(v.OpenFor.Microseconds()),
		halfOpenMicroseconds: uint64(v.HalfOpenFor.Microseconds()),
	}
	for c := range state.Counters {
		t[c] = l.Count(c)
	}
	return &t
}

// since returns what was added after old. A total that fell, as when its ledger
// was evicted, adds nothing.
func (t *Totals) since(old *Totals) (added Totals) {
	for i := range t {
		added[i] = t[i] - min(t[i], old[i])
	}
	return added
}

// Add adds more to t.
func (t *Totals) Add(more *Totals) {
	for i := range t {
		t[i] += more[i]
	}
}

func (t *Totals) time(microseconds state.Counter) time.Duration {
	return time.Duration(t[microseconds]) * time.Microsecond
}

// served is the attempts that succeeded.
func (t *Totals) served() uint64 { return t[state.Bypassed] + t[state.Attempts(policy.OK)] }

// faults is the attempts that the dependency failed, as against limited.
func (t *Totals) faults() uint64 {
	return t[state.Attempts(policy.Unavailable)] + t[state.Attempts(policy.Failed)]
}

// counts sums the counters of calls and of attempts.
func (t *Totals) counts() Counts {
	c := Counts{
		Calls: t[state.Bypassed] + t[state.Refused] + t[state.Fallbacks], FailedCalls: t[state.Refused],
		Attempts: t[state.Bypassed], Throttles: t[state.Attempts(policy.Throttled)],
		Retries: t[state.Retries], Trips: t[trips], Fallbacks: t[state.Fallbacks],
		InputTokens: t[state.InputTokens], OutputTokens: t[state.OutputTokens],
		WaitedSeconds: t.time(state.WaitedMicroseconds).Seconds(),
	}
	for o := range policy.Outcome(policy.Outcomes) {
		calls, attempts := t[state.Calls(o)], t[state.Attempts(o)]
		c.Calls, c.Attempts = c.Calls+calls, c.Attempts+attempts
		if o.IsError() {
			c.FailedCalls, c.Errors = c.FailedCalls+calls, c.Errors+attempts
		}
	}
	return c
}

// row is a ledger's totals at one moment.
type row struct {
	key  uint64
	at   policy.Instant
	open bool
	Totals
}

// encode writes the key, a mask of the totals that are not zero, and those.
// The mask's top bit is open. The log supplies the time.
func (r *row) encode() []byte {
	var mask uint64
	if r.open {
		mask = 1 << 63
	}
	data := make([]byte, 16, 160)
	for i, n := range r.Totals {
		if n != 0 {
			mask, data = mask|1<<i, binary.AppendUvarint(data, n)
		}
	}
	binary.LittleEndian.PutUint64(data, r.key)
	binary.LittleEndian.PutUint64(data[8:], mask)
	return data
}

func (r *row) decode(e state.Entry) (ok bool) {
	if len(e.Data) < 16 {
		return false
	}
	mask, rest := binary.LittleEndian.Uint64(e.Data[8:]), e.Data[16:]
	*r = row{key: binary.LittleEndian.Uint64(e.Data), at: e.At, open: mask>>63 == 1}
	for i := range r.Totals {
		if mask>>i&1 == 1 {
			n, size := binary.Uvarint(rest)
			if size <= 0 {
				return false
			}
			r.Totals[i], rest = n, rest[size:]
		}
	}
	return true
}

// Records yields each of cells with its record, which is valid until the next.
func Records(cells []state.Cell) iter.Seq2[state.Cell, *record.Record] {
	return func(yield func(state.Cell, *record.Record) bool) {
		r := new(record.Record)
		for _, c := range cells {
			r.Decode(nil)
			if c.Load(r, 0); !yield(c, r) {
				return
			}
		}
	}
}
