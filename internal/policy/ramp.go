package policy

import (
	"math"
	"time"
)

// slowestRamp is the first gap between calls after an outage or a long pause.
const slowestRamp = 100 * time.Millisecond

// ramp lets the calls that piled up during a stop go a few at a time, since one
// good reply does not prove full capacity. Its pace doubles every two and a half
// first gaps, ten times, and then it is over.
type ramp struct {
	from  Instant
	first time.Duration
	next  Instant
}

func (r *ramp) start(at Instant, first time.Duration) { *r = ramp{at, first, at} }

func (r *ramp) over(now Instant) bool { return now >= r.from.Add(25*r.first) }

func (r *ramp) gap(now Instant) time.Duration {
	return scale(r.first, math.Exp2(-float64(now.Sub(r.from))/(2.5*float64(r.first))))
}

func (r *ramp) wait(ahead int, now Instant) time.Duration {
	if r.over(now) {
		return 0
	}
	gap := r.gap(now)
	wait := r.next.Sub(now) + time.Duration(ahead)*gap
	// Gaps shrink while the call waits, so it looks again soon.
	return min(wait, 2*r.first)
}

func (r *ramp) take(now Instant) {
	if !r.over(now) {
		gap := r.gap(now)
		r.next = max(r.next, now.Add(-gap)).Add(gap)
		r.next = max(r.next, now.Add(gap/2))
	}
}
