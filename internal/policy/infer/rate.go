package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
)

const (
	// leastTrust and mostTrust bound the attempts for which a measured rate is
	// kept before it is tested.
	leastTrust = 2
	mostTrust  = 200
	// modestTrust is enough to say something about a rate, but not much.
	modestTrust = 20
	// leastFirstRate is the slowest first guess, per second. A guess too high
	// costs one throttle, and one too low costs time.
	leastFirstRate = 2
	// leastRate is the slowest rate that is ever inferred, per second.
	leastRate = 1.0 / 120
	// steepestFall is the most that one interval divides a measured rate by. A few
	// attempts before a long wait say little, and a slow pace is slow to correct.
	steepestFall = 2.5
	// longestRest is the longest stop between attempts that are all refused.
	// Past that, the circuit takes over.
	longestRest = 2 * time.Second
	// testCost is the share of the time that testing a limit may lose to hints.
	testCost = 1.0 / 30
)

// silentRate is an inferred rate. Attempts leave evenly at the rate last
// measured, for as many as it is trusted. Then the pace rises, gently and then
// exponentially, until a throttle ends the interval and measures it again. Each
// interval that agrees with the last earns the next one more trust.
type silentRate struct {
	perSecond float64
	trust     float64
	taken     float64 // attempts in this interval
	push      float64 // how far the test has gone
	burst     float64 // attempts that may leave together after a lull

	// safe is a rate that has lasted through its trust, and unsafe one that has
	// not. Each is zero if there is none.
	safe, unsafe float64
	// proposed is a rate that was measured unpaced, until throttles bear it out.
	proposed float64

	next    policy.Instant
	guessed bool          // nothing has been measured yet
	stopped bool          // no attempt has left since the last throttle
	rest    time.Duration // how long that throttle stops everyone

	// Turns went by in this interval: unused for want of calls, and withheld by
	// a hint or the circuit.
	unused, withheld time.Duration
}

// speedup is how much faster than the measured rate attempts leave now.
func (r *silentRate) speedup() float64 { return math.Cosh(r.push) }

func (r *silentRate) gap() time.Duration { return policy.Seconds(1 / (r.perSecond * r.speedup())) }

// step is how much each attempt adds to push. Some limits take a second to push
// back, however many attempts that is.
func (r *silentRate) step() float64 { return min(1/(1+r.trust/3), r.gap().Seconds()) }

// crossed returns the pace at which a test that has just been refused passed the
// limit, if that saves nothing up: a window refuses within an attempt too many.
func (r *silentRate) crossed() float64 {
	return r.perSecond * (r.speedup() - math.Sqrt(2*r.speedup()*math.Sinh(r.push)*r.step()))
}

func (r *silentRate) wait(ahead int, now policy.Instant) time.Duration {
	return max(r.next, r.earliest(now)).Sub(now) + time.Duration(ahead)*r.gap()
}

// earliest bounds the turns that can be saved up. A little slack lets a late
// timer cost nothing.
func (r *silentRate) earliest(now policy.Instant) policy.Instant {
	if r.stopped {
		return now
	}
	return now.Add(-max(policy.Scale(r.gap(), r.burst), 5*time.Millisecond))
}

// take notes an attempt, and reports whether calls are being held back. queued
// says that some call has been waiting.
func (r *silentRate) take(queued bool, now policy.Instant) bool {
	missed := max(r.earliest(now).Sub(r.next), 0)
	if queued {
		r.withheld += missed
	} else {
		r.unused += missed
	}
	r.next, r.stopped = r.next.Add(missed+r.gap()), false
	if r.taken++; r.taken > r.trust {
		r.push = min(r.push+r.step(), 10)
	}
	return missed == 0 || queued
}

// begin makes a first guess from the recent attempts a second.
func (r *silentRate) begin(recent float64, e *throttle) {
	*r = silentRate{perSecond: max(recent/2, leastFirstRate), trust: leastTrust, burst: float64(e.others) / 2, guessed: true}
	if e.n >= 3 {
		r.propose(e.n/max(e.span, time.Millisecond).Seconds(), e.hint)
	}
	r.restart(e.at)
}

// resume starts from a rate that another guess had found.
func (r *silentRate) resume(perSecond float64, now policy.Instant) {
	*r = silentRate{perSecond: perSecond, trust: modestTrust}
	r.restart(now)
}

// untried reports whether the rate is a first guess that rests on nothing yet.
func (r *silentRate) untried() bool {
	return r.guessed && r.taken == 0 && r.rest == 0 && r.proposed == 0
}

// propose notes the average rate of an interval that was not paced. It may be no
// more than what was asked for, so it slows nobody by much until more throttles
// bear it out.
func (r *silentRate) propose(rate float64, hint time.Duration) {
	r.proposed = max(rate, leastRate)
	harmless := float64(leastFirstRate)
	if hint > 0 {
		harmless = min(harmless, 1/hint.Seconds())
	}
	r.perSecond = max(r.proposed, min(r.perSecond, harmless))
}

// assume paces just under a rate that is known from elsewhere.
func (r *silentRate) assume(perSecond float64, now policy.Instant) {
	*r = silentRate{perSecond: 0.985 * perSecond, safe: 0.985 * perSecond, unsafe: perSecond, trust: 10 * mostTrust}
	r.restart(now)
}

func (r *silentRate) restart(now policy.Instant) {
	r.taken, r.push, r.unused, r.withheld, r.rest = 0, 0, 0, 0, 0
	r.stopped, r.next = true, now.Add(r.gap())
}

// escape jumps to perSecond, and goes on rising from there.
func (r *silentRate) escape(perSecond float64) {
	r.perSecond, r.trust, r.safe, r.unsafe = perSecond, leastTrust, 0, 0
}

// stillRefused notes a throttle with nothing accepted since the last.
func (r *silentRate) stillRefused(now policy.Instant) {
	if r.proposed != 0 && (r.rest > 0 || r.proposed >= leastFirstRate) {
		r.perSecond, r.proposed, r.safe, r.unsafe = r.proposed, 0, 0, 0
	}
	r.taken, r.push, r.withheld, r.unused = 0, 0, 0, 0
	r.rest = min(max(2*r.rest, 2*r.gap()), max(longestRest, r.gap()))
	r.stopped, r.next = true, now.Add(r.rest)
}

// measure ends the interval at e.
func (r *silentRate) measure(e *throttle) {
	defer r.restart(e.at)
	n, span := e.n, e.span
	// The first interval often waits out a window that a burst before it used up,
	// and that may have ended at any time in its last rest.
	least := max(r.perSecond/steepestFall, leastRate)
	if r.guessed {
		span, least, r.guessed = span-r.rest, leastRate, false
	}
	// A bucket saves up the turns that were withheld, and a window may not, so
	// the truth is at least low, and what was tried is high.
	low := max(n/max(span, time.Millisecond).Seconds(), least)
	high := n / max(span-r.withheld, time.Millisecond).Seconds()
	r.proposed = 0
	if r.unused >= span/10 { // The pace was not what drew this throttle.
		r.burst, r.trust = r.burst/2, policy.Clamp(min(n, r.trust), leastTrust, modestTrust)
		if r.proposed = low; !e.lone {
			r.propose(low, e.hint)
		}
		return
	}

	was := r.perSecond
	// A throttle comes anywhere within an attempt or so of the limit, so a short
	// interval cannot overrule a long one unless it differs by more than that.
	noise := 1.5 * was / n
	agrees, lasted := math.Abs(low-was) <= noise, n >= r.trust && high >= was-noise
	switch {
	case lasted && n > modestTrust && (r.crossed() > 1.02*was || !agrees && low < was):
		r.raise(low)
		r.trust = trustAfter(n, was, r.perSecond)
	case agrees:
		r.perSecond += (low - was) * n / (n + r.trust/2)
		r.trust = max(2*n, r.trust/2)
	case low > was:
		r.perSecond, r.safe, r.unsafe, r.trust = low, 0, 0, trustAfter(n, was, low)
	default:
		r.lower(low, high, noise)
		if r.safe > 0 {
			r.trust *= 4 // Its own interval had earned that before the step was tried.
		} else {
			r.trust = trustAfter(n, was, r.perSecond)
		}
	}
	r.trust = policy.Clamp(r.trust, leastTrust, max(mostTrust, e.hint.Seconds()*r.perSecond/testCost))
}

// trustAfter is the trust earned by n attempts that moved the rate from was to is.
func trustAfter(n, was, is float64) float64 {
	if math.Abs(is-was) > 0.15*was {
		return n / 2
	}
	return 2 * n
}

// raise follows a rate that lasted, in an interval that averaged low. A window
// does not save up what a slow pace leaves, so its limit shows only in the pace
// that it refuses. A bucket that did save would show the same, so the rate moves
// no more than part of the way there.
func (r *silentRate) raise(low float64) {
	refused := r.perSecond * r.speedup()
	r.safe = max(r.perSecond, low)
	next := policy.Clamp(r.crossed(), r.safe, r.safe+(refused-r.safe)/3)
	if r.unsafe > r.safe && refused < 3*r.unsafe {
		next = min(next, (r.safe+r.unsafe)/2)
	}
	if r.perSecond = r.safe; next > 1.02*r.safe {
		r.perSecond = next
	}
}

// lower follows a rate that did not last: back to the last that did, then a
// little under it, and then to what is certain.
func (r *silentRate) lower(low, high, noise float64) {
	next := r.safe
	r.unsafe = r.perSecond
	switch {
	case r.perSecond < 1.01*r.safe:
		next, r.safe = 0.98*r.perSecond, 0
	case r.safe > 0 && math.Abs(low-r.safe) <= noise && 2*noise < r.perSecond-r.safe:
		r.unsafe, low = 1.02*r.safe, r.safe // The faster pace gained nothing.
	}
	r.perSecond = policy.Clamp(next, low, high)
}
