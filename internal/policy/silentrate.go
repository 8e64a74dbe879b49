package policy

import (
	"math"
	"time"
)

const (
	// leastTrust and mostTrust bound the attempts for which a measured rate is
	// kept before it is tested.
	leastTrust = 2
	mostTrust  = 200
	// leastFirstRate is the slowest first guess, per second. A guess too high
	// costs one throttle, and one too low costs time.
	leastFirstRate = 2
	// longestRest is the longest stop between attempts that are all refused.
	// Past that, the circuit takes over.
	longestRest = 2 * time.Second
)

// silentRate is an inferred rate. Attempts leave evenly at the rate last
// measured, for as many as it is trusted. Then the pace rises, gently and then
// exponentially, until a throttle ends the stretch and measures it again. Each
// stretch that agrees with the last earns the next one more trust.
type silentRate struct {
	perSecond float64
	trust     float64
	taken     float64 // attempts in this stretch
	burst     float64 // attempts that may leave together after a lull

	next    Instant
	stopped Instant       // when the last throttle came, until an attempt has left again
	rest    time.Duration // how long that throttle stops everyone
	doubt   time.Duration // how long it did: allowance may have been lost meanwhile
	unused  time.Duration // in this stretch, for want of calls
}

// speedup is how much faster than the measured rate attempts leave now.
func (r *silentRate) speedup() float64 {
	return math.Cosh(min(max(r.taken-r.trust, 0)/(1+r.trust/3), 10))
}

func (r *silentRate) outgrown() bool { return r.speedup() > 1000 }

func (r *silentRate) gap() time.Duration { return seconds(1 / (r.perSecond * r.speedup())) }

func (r *silentRate) wait(ahead int, now Instant) time.Duration {
	return max(r.next, r.earliest(now)).Sub(now) + time.Duration(ahead)*r.gap()
}

// earliest bounds the turns that can be saved up.
func (r *silentRate) earliest(now Instant) Instant {
	if r.stopped != 0 {
		return now
	}
	return now.Add(-scale(r.gap(), max(r.burst, 0.5)))
}

// take notes an attempt, and reports whether the pace was what held it back.
func (r *silentRate) take(now Instant) bool {
	unused := max(r.earliest(now).Sub(r.next), 0)
	r.next = r.next.Add(unused + r.gap())
	if r.stopped != 0 {
		r.doubt, r.stopped, unused = now.Sub(r.stopped), 0, 0
	}
	r.unused += unused
	r.taken++
	return unused == 0
}

// begin makes a first guess, with n attempts accepted in span since a throttle.
func (r *silentRate) begin(rec *Record, n float64, span time.Duration, others int, now Instant) {
	*r = silentRate{perSecond: max(rec.recent/2, leastFirstRate), trust: leastTrust, burst: float64(others) / 2}
	if n >= 3 {
		r.perSecond = n / max(span, time.Millisecond).Seconds()
	}
	r.restart(now)
}

// assume paces just under a rate that is known from elsewhere.
func (r *silentRate) assume(perSecond float64, now Instant) {
	*r = silentRate{perSecond: 0.98 * perSecond, trust: 5 * mostTrust}
	r.restart(now)
}

func (r *silentRate) restart(now Instant) {
	r.taken, r.doubt, r.unused, r.rest = 0, 0, 0, 0
	r.stopped, r.next = now, now.Add(r.gap())
}

// stillRefused notes a throttle with nothing accepted since the last.
func (r *silentRate) stillRefused(_ time.Duration, now Instant) {
	r.rest = min(max(2*r.rest, 2*r.gap()), max(longestRest, r.gap()))
	r.taken, r.stopped, r.next = 0, now, now.Add(r.rest)
}

// measure ends a stretch in which n attempts were accepted in span.
func (r *silentRate) measure(n float64, span, hint time.Duration, now Instant) {
	defer r.restart(now)
	tight := r.unused < span/10
	if !tight && n > strayAfter {
		r.burst /= 2
		r.trust = min(r.trust, strayAfter)
		return // The allowance may have overflowed, so n says little.
	}
	doubt := max(r.doubt-r.gap(), 0)
	measured := n / max(span-doubt/2, time.Millisecond).Seconds()
	// A throttle comes anywhere within one attempt of the limit, so a short
	// stretch cannot overrule a long one unless it differs by more than that.
	off := math.Abs(measured-r.perSecond) / r.perSecond
	switch {
	case off*n <= 1.5:
		weight := n / (n + r.trust/2)
		r.perSecond += (measured - r.perSecond) * weight
		r.trust = max(2*n, r.trust/2)
	case off < 0.15:
		r.perSecond, r.trust = measured, 1.5*n
	default:
		r.perSecond, r.trust = measured, n/2
	}
	most := max(mostTrust, 30*hint.Seconds()*r.perSecond)
	r.trust = clamp(r.trust, leastTrust, most)
	if !tight {
		r.trust = min(r.trust, n)
	}
}
