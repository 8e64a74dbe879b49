package policy

import "slices"

// A record that is kept across a network cannot be swapped for every change. A
// process changes its own copy, and asks here how soon the others must know. What
// could wait is later carried over with [Record.Merge].

// Urgency is whether a change to a copy of a record must reach the original first.
type Urgency uint8

// The urgencies.
const (
	// Lazy changes stand at once, and reach the original later.
	Lazy Urgency = iota
	// Agreed changes are void unless the original takes them first.
	Agreed
	// Pressing changes are Agreed, and go ahead of any others: while a failure
	// or a trip waits, every process goes on calling.
	Pressing
)

const (
	// leastPeers is how many processes are assumed to be drawing on a limit unseen.
	leastPeers = 16
	// Past its first fewCalls, a lease is leaseThinning times smaller still. A
	// swarm that empties a bucket before its leases are merged overdraws it by
	// them, a sixteenth at most, and then waits that out.
	fewCalls      = 2
	leaseThinning = 8
)

// consensus is the part of a record on which all processes must agree at once.
type consensus struct {
	circuit circuit
	refused uint64
	guess   guess
	epoch   uint64
}

func (r *Record) consensus() consensus {
	c := consensus{r.circuit, r.refused, r.silent.guess, r.silent.epoch}
	c.circuit.breaker.results = tally{}
	return c
}

// Urgency judges the change from was to r, which are copies that descend from
// the original as it was at base. peers is how many processes use it.
func (r *Record) Urgency(was, base *Record, peers int) Urgency {
	if r.consensus() != was.consensus() {
		return Pressing
	}
	if r.meters.n < was.meters.n || r.sent != was.sent && !r.spare(base, max(2*peers, leastPeers)) {
		return Agreed
	}
	return Lazy
}

// Awaited reports whether other processes are waiting to hear of the Lazy changes
// from base to r: those to its facts, and those to its seats. Any others can wait
// for the next batch.
func (r *Record) Awaited(base *Record) (facts, seats bool) {
	before, after := base.line.total(), r.line.total()
	// Attempts in flight keep others waiting under a cap, and tell one from a rate
	// when a throttle comes.
	counted := after.waiting > 0 && r.freeSlots < Off/2 || !r.answered || r.silent.wary(r, r.touched)
	// The first reading of a limit is no use without all that was drawn before it.
	return r.meters.n > base.meters.n || r.answered != base.answered || !r.answered && r.sent > base.sent,
		counted && after.inFlight != before.inFlight ||
			after.waiting < before.waiting || after.order != before.order || after.priority > before.priority
}

// spare reports whether there would be allowance left if each of peers had
// drawn as much since base as r has. That is the lease on which calls leave
// without a round trip. It runs out as it is used, and each merge renews it.
func (r *Record) spare(base *Record, peers int) bool {
	if !r.circuit.quiet(r.touched) || r.silent.guess != noLimit || !r.ramp.over(r.touched) ||
		r.line.total().waiting > 0 || int(r.sent-base.sent)*peers > int(r.freeSlots) {
		return false
	}
	if r.sent-base.sent > fewCalls {
		peers *= leaseThinning
	}
	return !slices.ContainsFunc(r.meters.all[:r.meters.n], func(m meter) bool {
		return m.unit < InFlight && m.drawnSince(&r.tokens, &base.tokens)*float64(peers) > m.level
	})
}
