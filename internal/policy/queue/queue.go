// Package queue orders the calls that wait for one dependency, across processes.
//
// Each process queues its own calls, and publishes one [Entry] that describes its
// best waiter and its attempts in flight. From all the entries a process works out
// how many waiters are ahead of its own. Its call leaves when there is allowance
// for it and for all of those, so no process ever has to wake another. An entry
// is kept alive by a heartbeat, so a process that dies blocks nobody for long.
package queue

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

const (
	// Heartbeat is how often a process with calls waiting or in flight must
	// publish its entry.
	Heartbeat = 250 * time.Millisecond

	// SilencePerEntry is what each process in a long queue adds to the time for which
	// a process that has only waiters may publish nothing: see [Shared.Silence].
	SilencePerEntry = 12500 * time.Microsecond
	// ShortestSilence is that time in a short queue.
	ShortestSilence = 4 * Heartbeat
	// LongestSilence is that time in a full queue.
	LongestSilence = MaxEntries * SilencePerEntry

	// The waiters of a process that has died or been stopped are passed over once it is
	// waitersGrace late. Its attempts in flight and its canary count until entryGrace.
	waitersGrace = 2 * Heartbeat
	entryGrace   = 4 * Heartbeat

	// MaxEntries is how many processes a queue keeps track of at once. Further
	// ones take their turns, but nobody sees their attempts in flight.
	MaxEntries = 200

	// One part in agedShare of the allowance goes to the longest wait. See [Aging].
	agedShare = 8
)

// Urgency puts a waiter ahead of the others of its priority.
type Urgency uint8

// The urgencies. A higher one goes first.
const (
	Regular  Urgency = iota
	Overdue          // its caller will soon give up
	Expiring         // its prompt will soon drop out of the provider's cache

	// Urgencies is how many there are.
	Urgencies = iota
)

// Aging keeps any waiter from starving, by giving a turn now and then to the longest
// wait, whatever its priority or urgency. Such turns take at most an eighth of the
// attempts and of the tokens, since one call may cost fifty times as much as the others.
type Aging struct {
	// The next is due when so many attempts have left, and so many tokens been drawn.
	Sent   uint64
	Tokens float64
}

// Due reports whether the next turn goes to the longest wait.
func (a *Aging) Due(sent uint64, drawn float64) bool {
	return sent >= max(a.Sent, agedShare-1) && drawn >= a.Tokens
}

// Take notes such a turn, which costs tokens, before it is counted in sent and drawn.
func (a *Aging) Take(sent uint64, drawn, tokens float64) {
	*a = Aging{sent + agedShare, drawn + agedShare*tokens}
}

// Entry is what a process tells the others about its calls to a dependency.
type Entry struct {
	// Process is not zero, and no two live processes share one.
	Process  uint64
	InFlight uint32
	Waiting  uint32

	// Place orders the best waiter among those of its Priority, Tenant and Urgency.
	// Usually it is the later of the call's arrival and its agent's last turn, so that
	// agents take turns however many calls each has.
	Place policy.Instant
	// Oldest is when the wait began that would get a turn by [Aging].
	Oldest policy.Instant
	// Tokens is what the best waiter is expected to be charged.
	Tokens   float64
	Priority policy.Priority
	Tenant   Tenant
	Urgency  Urgency
	// NextTenant, if HasNextTenant, is whose turn follows Tenant's in this process. It stands
	// in for Tenant from when that has a turn in another process until this one publishes again.
	NextTenant    Tenant
	HasNextTenant bool
	// Fresh says that some waiter has had no unsuccessful attempt.
	Fresh bool

	// Published is the time of the last heartbeat. [Shared.Publish] sets it.
	Published policy.Instant
}

// Fields encodes or decodes e. Process comes first, where stores look for it.
func (e *Entry) Fields(c *stored.Codec) {
	stored.Int(c, &e.Process)
	stored.Int(c, &e.Published)
	stored.Int(c, &e.InFlight)
	stored.Int(c, &e.Waiting)
	stored.Int(c, &e.Place)
	stored.Int(c, &e.Oldest)
	c.Float(&e.Tokens)
	stored.Byte(c, &e.Priority)
	c.Bool(&e.Fresh)
	stored.Byte(c, &e.Urgency)
	stored.Int(c, &e.Tenant)
	stored.Int(c, &e.NextTenant)
	c.Bool(&e.HasNextTenant)
}

// tenantDue returns the tenant in whose name e waits, now that the rotation is r.
func (e *Entry) tenantDue(r *Rotation) Tenant {
	if e.HasNextTenant && r.Compare(e.NextTenant, e.Tenant) < 0 {
		return e.NextTenant
	}
	return e.Tenant
}

// Order is what decides the next turn, besides the waiters themselves. A higher priority
// goes first. Within a priority tenants take turns, and each tenant's waiters go by
// urgency and then by place.
type Order struct {
	// ByAge says that the next turn goes to the longest wait instead. See [Aging].
	ByAge bool
	// Tenants may be nil, and tenants then make no difference.
	Tenants *Rotation
}

// before reports whether e's best waiter goes before other's.
func (e *Entry) before(other *Entry, o Order) bool {
	switch turn := o.Tenants.Compare(e.tenantDue(o.Tenants), other.tenantDue(o.Tenants)); {
	case o.ByAge && e.Oldest != other.Oldest:
		return e.Oldest < other.Oldest
	case e.Priority != other.Priority:
		return e.Priority > other.Priority
	case turn != 0:
		return turn < 0
	case e.Urgency != other.Urgency:
		return e.Urgency > other.Urgency
	case e.Place != other.Place:
		return e.Place < other.Place
	}
	return e.Process < other.Process
}

// Shared holds an entry for each process that has calls waiting or in flight, in
// no particular order.
type Shared []Entry

// Silence returns the longest that a live process goes without publishing its entry. It
// grows with the queue, so that 200 processes together publish no more often than 80 do.
func (q Shared) Silence() time.Duration {
	return max(time.Duration(len(q))*SilencePerEntry, ShortestSilence)
}

// Lapsed reports whether e has gone so long without a heartbeat that it no longer counts.
func (q Shared) Lapsed(e *Entry, now policy.Instant) bool {
	return now.Sub(e.Published) > q.Silence()+entryGrace
}

// Publish puts me in place of its process's last entry, and removes the entries
// that have lapsed. To spare the store a write, it changes nothing and reports
// false if me was published just as it is within half a heartbeat.
func (q *Shared) Publish(me Entry, now policy.Instant) (changed bool) {
	idle := me.InFlight == 0 && me.Waiting == 0
	if i := slices.IndexFunc(*q, func(e Entry) bool { return e.Process == me.Process }); i >= 0 {
		if me.Published = (*q)[i].Published; me == (*q)[i] && now.Sub(me.Published) < Heartbeat/2 {
			return false
		}
	} else if idle {
		return false
	}
	*q = slices.DeleteFunc(*q, func(e Entry) bool {
		return e.Process == me.Process || q.Lapsed(&e, now)
	})
	if !idle && len(*q) == MaxEntries {
		q.makeRoomFor(&me)
	}
	if me.Published = now; !idle && len(*q) < MaxEntries {
		*q = append(*q, me)
	}
	return true
}

// Fill sets q to entries, or to those that [Shared.Publish] would keep if they are too many.
func (q *Shared) Fill(entries []Entry, now policy.Instant) {
	fit := min(len(entries), MaxEntries)
	*q = append((*q)[:0], entries[:fit]...)
	for _, e := range entries[fit:] {
		q.Publish(e, now)
	}
}

// First returns the entries whose waiters are next, in order, and at most n of them.
func (q Shared) First(n int, o Order) (first []Entry) {
	for i := range q {
		e, at := &q[i], len(first)
		for at > 0 && e.before(&first[at-1], o) {
			at--
		}
		if e.Waiting > 0 && at < n {
			first = slices.Insert(first[:min(len(first), n-1)], at, *e)
		}
	}
	return first
}

// makeRoomFor drops the last in the queue of the entries with nothing in flight,
// if me has attempts in flight or comes before it.
func (q *Shared) makeRoomFor(me *Entry) {
	entries, last := *q, -1
	for i := range entries {
		if entries[i].InFlight == 0 && (last < 0 || entries[last].before(&entries[i], Order{})) {
			last = i
		}
	}
	if last >= 0 && (me.InFlight > 0 || me.before(&entries[last], Order{})) {
		*q = slices.Delete(entries, last, last+1)
	}
}

// Sending reports whether a process is alive and has an attempt in flight.
func (q Shared) Sending(process uint64, now policy.Instant) bool {
	return slices.ContainsFunc(q, func(e Entry) bool {
		return e.Process == process && e.InFlight > 0 && !q.Lapsed(&e, now)
	})
}

// Summary is the queue as one process sees it.
type Summary struct {
	InFlight int     // attempts, in all processes
	Waiting  int     // calls, in all processes
	Ahead    int     // other processes whose best waiter comes first
	Tokens   float64 // what those waiters need
	Fresh    bool    // whether any waiter has had no unsuccessful attempt
}

// SeenBy describes the queue from the place of me, which stands in for its process's
// published entry.
func (q Shared) SeenBy(me *Entry, o Order, now policy.Instant) Summary {
	s := Summary{InFlight: int(me.InFlight), Waiting: int(me.Waiting), Fresh: me.Fresh}
	for i := range q {
		e := &q[i]
		late := now.Sub(e.Published) - q.Silence()
		if e.Process == me.Process || late > entryGrace {
			continue
		}
		s.InFlight += int(e.InFlight)
		if e.Waiting == 0 || late > waitersGrace {
			continue
		}
		s.Waiting += int(e.Waiting)
		s.Fresh = s.Fresh || e.Fresh
		if e.before(me, o) {
			s.Ahead++
			s.Tokens += e.Tokens
		}
	}
	return s
}

// Totals returns the sums over all entries as they were published.
func (q Shared) Totals() (inFlight, waiting int) {
	for i := range q {
		inFlight, waiting = inFlight+int(q[i].InFlight), waiting+int(q[i].Waiting)
	}
	return inFlight, waiting
}
