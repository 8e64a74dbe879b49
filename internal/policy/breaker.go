package policy

import (
	"math/bits"
	"time"
)

// leastForRatio is the fewest results from which a failure ratio is judged.
const leastForRatio = 20

// breaker gathers the evidence on which a closed circuit opens.
type breaker struct {
	failures  failureRun
	throttles throttleRun
	results   tally // successes and failures, for the ratio
	strikes   tally // attempts that matched a Breaker.On
	unsettled bool  // whether no attempt sent since the last setback has succeeded
}

// evidence is an attempt that was no success, with what the record knew then.
type evidence struct {
	call     *Call
	res      *Result
	seq      uint64
	sentAt   Instant
	accepted uint64
	inFlight int
}

func (b *breaker) quiet() bool { return !b.unsettled && b.throttles.n == 0 }

// served counts the success of the attempt numbered seq. It ends a run of
// failures by the gap that it leaves.
func (b *breaker) served(seq uint64) {
	b.unsettled = b.unsettled && seq < b.failures.top
	b.throttles.end(seq)
}

// counts reports whether res says that a dependency is unwell.
func counts(b *Breaker, res *Result) bool {
	if !b.On.IsZero() && b.On.has(res) {
		return true
	}
	return res.Outcome == Throttled || res.Outcome == Unavailable || res.Outcome == Failed
}

// count adds e to the evidence, and reports whether it is now enough to trip.
func (b *breaker) count(p *Policy, e *evidence, now Instant) bool {
	set := &p.Breaker
	// A call's later failures say more about the call than about the dependency.
	failure := e.res.Outcome == Unavailable || e.res.Outcome == Failed && !e.call.failed
	b.unsettled = true
	inARow := b.failures.add(e.seq, failure, now)
	if failure {
		b.results.add(now, set.Window, 0, 1)
	}
	if e.res.Outcome != Throttled && e.res.Outcome != Unavailable {
		b.throttles.end(e.seq)
	}

	switch {
	case !set.On.IsZero():
		if !set.On.has(e.res) {
			return false
		}
		b.strikes.expire(now, set.Window)
		b.strikes.mark(now)
		_, strikes := b.strikes.within(now, set.Window)
		return strikes >= set.Failures
	case e.res.Outcome == Throttled:
		return e.call.passedOver == 0 && b.throttles.add(e, max(e.res.Hint, p.Retry.Base), now) >= set.Throttles
	case !failure:
		return false
	}
	// Failures come back at once and successes take their time, so attempts
	// still in flight get the benefit of the doubt.
	good, bad := b.results.within(now, set.Window)
	return inARow >= set.Failures ||
		good+bad >= leastForRatio && float64(bad) >= set.Ratio*float64(good+bad+e.inFlight)
}

// since returns when the run that ends in a trip for cause began, or zero.
func (b *breaker) since(cause Outcome) Instant {
	if cause == Unavailable || cause == Failed {
		return b.failures.began
	}
	return 0
}

// failureRun counts failures in a row, in the order in which the attempts were
// sent. The order of arrival would mislead both ways: successes from before an
// outage keep arriving during it, and a few quick failures arrive together,
// ahead of the many slow successes sent between them.
type failureRun struct {
	// Bit i of each mask is the attempt numbered top-i.
	top     uint64
	setback uint64 // ended in anything but success
	failed  uint64 // ended in a failure that counts
	earlier uint64 // failures in a row before the masks begin
	began   Instant
}

func (f *failureRun) has(seq uint64) bool { return seq <= f.top && f.setback>>(f.top-seq)&1 == 1 }

// add notes a setback, and returns how many failures its row of setbacks holds.
func (f *failureRun) add(seq uint64, failure bool, now Instant) int {
	if seq > f.top {
		shift := min(seq-f.top, 64)
		if shift < 64 && f.setback == ^uint64(0) {
			f.earlier += uint64(bits.OnesCount64(f.failed >> (64 - shift)))
		} else {
			f.earlier = 0
		}
		f.top, f.setback, f.failed = seq, f.setback<<shift, f.failed<<shift
	}
	if f.top-seq >= 64 {
		return 0
	}
	bit := uint64(1) << (f.top - seq)
	f.setback |= bit
	if failure {
		f.failed |= bit
	}

	row := bit
	for grown := uint64(0); grown != row; {
		grown, row = row, (row|row<<1|row>>1)&f.setback
	}
	n := bits.OnesCount64(row & f.failed)
	if row>>63 == 1 {
		n += int(min(f.earlier, Off))
	}
	if failure && n == 1 {
		f.began = now
	}
	return n
}

// throttleRun counts throttles in a row, each sent after the last one's wait.
type throttleRun struct {
	n        uint64
	first    uint64  // the number of the first attempt in the run
	waitEnds Instant // of the last throttle counted
	accepted uint64  // the record's, which stays put while everything is refused
	only     uint64  // the call that they all came to, if there is just one
}

func (r *throttleRun) add(e *evidence, wait time.Duration, now Instant) int {
	if r.n == 0 {
		*r = throttleRun{n: 1, first: e.seq, waitEnds: now.Add(wait), accepted: e.accepted, only: e.call.ID}
		return 1
	}
	if r.only != e.call.ID {
		r.only = 0
	}
	if e.sentAt >= r.waitEnds && e.accepted <= r.accepted {
		r.n++
		r.waitEnds = now.Add(wait)
	}
	r.accepted = min(r.accepted, e.accepted)
	return int(min(r.n, Off-1))
}

// end notes that the attempt numbered seq was let in.
func (r *throttleRun) end(seq uint64) {
	if seq > r.first {
		*r = throttleRun{}
	}
}
