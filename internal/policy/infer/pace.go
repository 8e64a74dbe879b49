package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/recent"
)

// Wait returns how long an attempt of that cost must wait, behind the waiters that q counts,
// and the time between such attempts. idle is the time since one last left.
func (e *Estimator) Wait(cost *policy.Cost, q *queue.Summary, idle time.Duration, now policy.Instant) (wait, gap time.Duration) {
	if e.hits == 0 {
		return 0, 0
	}
	wait = e.last.restUntil.Sub(now)
	for i, k := range kinds {
		if !e.candidates[i].inForce || k.shape == inFlight {
			continue
		}
		c, s := e.situation(i, now)
		own, ahead := recent.AmountOf(cost)[k.unit], recent.Amount{float64(q.Ahead), max(q.Tokens, float64(q.Ahead))}[k.unit]
		if k.isRate() {
			wait = max(wait, min(c.rate.wait(own+ahead, &s), e.longestIdle(c, &s)*time.Duration(q.Ahead+1)-idle))
			gap = max(gap, policy.Seconds(own/c.rate.pace(&s)))
			continue
		}
		// A test may make room sooner than the window does, so the call looks again now and then.
		allowed, lookAgain := c.ceiling.allowed(&s), max(s.step, now.Sub(c.since)/4)
		wait = max(wait, min(e.untilRoom(k, max(allowed-own-ahead, 0), now), lookAgain))
		gap = max(gap, policy.Scale(time.Minute, own/max(allowed, own)))
	}
	return wait, gap
}

// longestIdle returns the longest that the rate c may keep everything from being sent. It starts
// from the time for which the provider has been seen to refuse, and grows with trust. A guess is
// held to less, so that a wrong one costs no more than a backoff would. So is a rate that is
// overdue for a test, which would take minutes at a few calls a minute.
func (e *Estimator) longestIdle(c *candidate, s *situation) time.Duration {
	idle := policy.Scale(policy.Clamp(2*e.drought.longest, leastIdle, longestRest), math.Exp2(max(2*c.trust-provenTrust, 0)))
	if c.trust < provenTrust || s.overdue {
		return min(idle, longestGuessIdle)
	}
	return idle
}

// Slots returns how many attempts may be in flight, where the last one left idle ago.
func (e *Estimator) Slots(idle time.Duration, now policy.Instant) int {
	if !e.candidates[inFlightCap].inForce {
		return policy.Off
	}
	c, s := e.situation(inFlightCap, now)
	allowed := c.ceiling.allowed(&s)
	// A test that left on another attempt's heels could be refused by a rate, which would seem to
	// confirm the cap. So it waits for the usual gap, which is the present one if that is shorter.
	if c.trust >= 1 && c.ceiling.extra == 0 && idle.Seconds()*max(e.callsPerSecond(), s.accepted/max(s.elapsed, s.step).Seconds()) < 1 {
		allowed = c.ceiling.size
	}
	return int(policy.Clamp(allowed, 1, policy.Off))
}

// Take counts t as it leaves, with its cost multiplied by weight. queued says that calls have
// been waiting, and idle is the time since an attempt last left.
func (e *Estimator) Take(t *policy.Ticket, weight float64, queued bool, idle time.Duration) {
	now, cost := t.At, recent.AmountOf(&t.Cost).Times(weight)
	t.LastMinute, t.LastMinuteAtMost = e.Recent.Since(now.Add(-time.Minute)), e.Recent.Held(time.Minute, now)
	if e.Recent.Add(cost, now); e.lastNeeded == 0 {
		return
	}
	if retest := e.chance.retests.pending; retest.seq != 0 && now >= retest.due {
		e.retestAccepted()
	}
	e.chance.retests.take(t)
	if e.chance.sent(1); e.hits == 0 {
		return
	}
	e.probe(now)
	// Right after another attempt, the count in flight may include one that is being refused.
	if c, s := e.situation(inFlightCap, now); c.inForce && idle > e.last.roundTrip*3/2 && float64(t.Others+1) > c.ceiling.size+c.ceiling.slack(&s) {
		t.PastCap, c.ceiling.passed = true, c.ceiling.passed+1
	}
	for i, k := range kinds {
		// A limit that a test has left far behind is dropped, though not onto a queue of calls.
		switch c, s := e.situation(i, now); {
		case k.isRate():
			c.rate.take(cost[k.unit], &s)
			c.inForce = c.inForce && (queued || c.trust >= provenTrust || !c.rate.outgrown(&s))
		case c.inForce:
			c.ceiling.take(e.load(k, t.Others+1, now), &s)
			c.inForce = queued || !c.ceiling.outgrown()
		}
	}
	if e.count(cost); queued && e.Limits() {
		e.lastNeeded = now
	}
}

// Correct replaces the cost at which t was counted with actual, which is zero if it was
// refused. weight is as it was for [Estimator.Take].
func (e *Estimator) Correct(t *policy.Ticket, actual *policy.Cost, weight float64, now policy.Instant) {
	change := recent.AmountOf(actual).Minus(recent.AmountOf(&t.Cost)).Times(weight)
	refused := change[recent.Requests] < 0
	if e.Recent.Add(change, t.At); refused && e.lastNeeded != 0 && t.Seq > e.last.seq {
		e.chance.refused(t)
	}
	if e.hits == 0 {
		return
	}
	if t.Seq <= e.last.seq {
		e.correctMeasures(change)
		return
	}
	if c := &e.candidates[inFlightCap].ceiling; t.PastCap && refused {
		c.passed = max(c.passed-1, 0)
	}
	e.correctPace(change, now)
}

// correctMeasures changes what was accepted before the last hit.
func (e *Estimator) correctMeasures(change recent.Amount) {
	if e.hits == 1 {
		e.opening = max(e.opening+change[recent.Requests], 0)
	}
	for _, i := range [...]int{tokenRate, requestRate} {
		r := &e.candidates[i].rate
		r.accepted = max(r.accepted+change[kinds[i].unit], 0)
	}
}

// correctPace changes what has been accepted since the last hit.
func (e *Estimator) correctPace(change recent.Amount, now policy.Instant) {
	for _, i := range [...]int{tokenRate, requestRate} {
		c, s := e.situation(i, now)
		c.rate.correct(change[s.unit], &s)
	}
	e.count(change)
}

func (e *Estimator) count(a recent.Amount) {
	e.accepted = e.accepted.Plus(a).OrZero()
	e.usual = e.usual.Times(math.Exp(-max(a[recent.Requests], 0) / chanceMemory)).Plus(a).OrZero()
	for i := range e.candidates {
		e.candidates[i].calls += a[recent.Requests]
	}
}

// Merge adds what another copy of e has seen since it was base. That copy has had no throttle,
// and its attempts cost sent, the last of them at the time given.
func (e *Estimator) Merge(base, other *Estimator, sent *policy.Cost, at policy.Instant) {
	cost := recent.AmountOf(sent)
	if e.Recent.Add(cost, at); e.lastNeeded != 0 {
		e.chance.sent(max(cost[recent.Requests], 0))
	}
	if e.hits != 0 && e.hits == other.hits && e.hits == base.hits {
		e.correctPace(other.accepted.Minus(base.accepted), at)
	}
}
