package policy

import "slices"

// leaseShare is the part of a bucket that one lease may take: too little to keep
// any other process waiting, or to matter if it is spent late or never.
const leaseShare = 512

// Calm reports whether, under p, a success would teach nothing, and nothing but
// p's own limit on requests can hold a call back. Calls may then bypass the record
// until it changes: they leave on the ticket returned, each with a turn from
// [Record.Lease] if there is such a limit, and their successes are told to
// [Record.Absorb].
func (r *Record) Calm(p *Policy, clock Instant) (Ticket, bool) {
	now := r.time(clock)
	onlyOwn := !slices.ContainsFunc(r.meters.all[:r.meters.n], func(m meter) bool { return !m.is(Requests, p.Limits.Requests) })
	calm := p.Limits == Limits{Requests: p.Limits.Requests} && onlyOwn && r.answered &&
		r.circuit.quiet(now) && !r.silent.wary(r, now) && r.ramp.over(now)
	return Ticket{seq: r.sent + 1, at: now, bypassed: true}, calm
}

// Leasable reports whether l is only a limit on requests, and is large enough for
// turns to be leased from it.
func (l Limits) Leasable() bool {
	return l == Limits{Requests: l.Requests} && l.Requests.N >= leaseShare
}

// Lease gives back the unused turns of the last lease, and takes up to want more
// from the limit of p, under which the record must be calm. It returns how many.
func (r *Record) Lease(p *Policy, unused, want int, clock Instant) int {
	now := r.touch(clock)
	r.meters.prepare(&p.Limits, now)
	n := min(want, int(r.meters.all[0].levelAt(now)/leaseShare/r.share()))
	if n < 0 || r.line.total().waiting > 0 {
		n = 0
	}
	drawn := cost{Requests: float64(n-unused) * r.share()}
	r.meters.take(&p.Limits, &drawn, now)
	r.tokens.drawn[Requests] += drawn[Requests]
	r.sent, r.freeSlots = r.sent+uint64(n), Off
	return n
}

// Absorb counts the successes that bypassed the record, given their total.
// They are dated to its last change, so whoever bypasses it should come back
// about once a second.
func (r *Record) Absorb(p *Policy, total uint64, clock Instant) {
	if total > r.absorbed {
		r.circuit.breaker.results.add(r.touched, p.Breaker.Window, uint32(min(total-r.absorbed, Off)), 0)
		r.interrupted = true
	}
	// A total a little behind is from a process that has not heard the latest.
	if total > r.absorbed || total < r.absorbed/2 {
		r.absorbed = total
		r.touch(clock)
	}
}
