package watch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// History is kept without anyone having to close a minute. The first process to
// count anything in a minute marks the ledger beforehand, which logs its totals
// as they stood. What happened in that minute is the next row less this one, or
// the present totals less this one. So an idle ledger costs nothing, a process
// may exit at any time, and a row that is lost or doubled miscounts nothing.

// Moment is the step of the history of the last few minutes.
const Moment = 2 * time.Second

// MarkCell must come before a change to the figures of c, whose record is seen in v.
func MarkCell(c state.Cell, v *policy.View) {
	r := row{key: c.Key(), open: v.State != policy.Closed, Totals: *TotalsOf(c, v)}
	entry := r.encode()
	c.Mark(state.MomentLog, Moment, entry)
	c.Mark(state.MinuteLog, time.Minute, entry)
}

// Marker spares a busy ledger all marks but the first in each Moment. The zero
// Marker is ready, and it is safe for concurrent use.
type Marker struct {
	moment atomic.Int64
	mu     sync.Mutex
}

// Once runs mark, unless it has run in this Moment. Either way it has finished
// when Once returns.
func (m *Marker) Once(now policy.Instant, mark func()) {
	moment := int64(now) / int64(Moment)
	// A time that was read a while ago is no reason to mark again.
	done := func() bool { return uint64(m.moment.Load()-moment) < uint64(time.Minute/Moment) }
	if done() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !done() {
		mark()
		m.moment.Store(moment)
	}
}

// TrackedLedger is a ledger of a book whose history is kept. It is safe for
// concurrent use.
type TrackedLedger struct {
	state.Ledger
	marker Marker
}

// Touch must come before a change to the ledger's figures.
func (l *TrackedLedger) Touch(now policy.Instant) {
	l.marker.Once(now, func() {
		r := row{key: l.Key(), Totals: *TotalsOf(l.Ledger, &policy.View{})}
		l.Mark(state.BookLog, time.Minute, r.encode())
	})
}
