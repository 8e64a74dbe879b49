package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
)

// Throttle is a refusal that no announced limit accounts for, and how the dependency's
// attempts stood when it came.
type Throttle struct {
	// Call is the id of the call, and Ticket its refused attempt.
	Call   uint64
	Ticket *policy.Ticket
	Hint   time.Duration

	// Sent counts attempts over all time, and InFlight those now.
	Sent     uint64
	InFlight int
	// Announced is the refill per second of an announced limit on requests, if the attempts of
	// the last second came near it. Otherwise it is zero.
	Announced float64
}

// Throttled learns from a throttle, whose cost has been taken back already with
// [Estimator.Correct]. It reports whether the hint should pause every call. It should not if
// pacing already waits as long.
func (e *Estimator) Throttled(th *Throttle, now policy.Instant) (pauseAll bool) {
	seq, accepted := th.Ticket.Seq, e.Recent.Held(time.Minute, now)[recent.Requests]
	if e.Expire(now); e.lastNeeded == 0 {
		e.chance = chance{accepted: min(accepted, chanceMemory), latest: seq, sinceLast: chanceWatched}
	}
	if e.lastNeeded = now; e.hits == 0 && e.chance.sinceLast >= chanceWatched {
		e.onlyCall = th.Call
	} else if th.Call != e.onlyCall {
		e.onlyCall = 0
	}
	if accepted < 1 && e.hits <= 1 { // With nothing to measure, it is the circuit's business.
		e.forgetLimit()
		e.chance = chance{latest: seq}
		return true
	}

	paced, echo := e.Limits(), e.hits > 0 && seq <= e.last.seq
	if e.chance.throttled(th.Ticket, echo); echo {
		e.echo(th)
		return e.hits == 1 || th.Hint > RoundedHint
	}
	e.awaitRetest(th, now)
	if evidence := e.chance.evidence(); evidence >= hitEvidence || evidence >= expectedEvidence && e.expected(th, now) {
		e.chance.hit(th)
		e.hit(th, now)
	}
	// Under a cap, the slots that come free can be used whatever the hint.
	capped := e.mostTrusted() == inFlightCap && e.candidates[inFlightCap].trust > 0 && th.Hint <= longestCapHint
	return !paced || th.Hint > RoundedHint && !capped
}

// echo corrects the guesses that were made while attempts were in flight which have since been
// refused too.
func (e *Estimator) echo(th *Throttle) {
	if c := &e.candidates[inFlightCap]; c.trust == 0 {
		c.ceiling.size = max(float64(th.InFlight), c.ceiling.size-1, 1)
	}
	if e.candidates[requestRate].rate.guessed {
		e.tryAnnounced(th)
	}
}

// expected reports whether there is a sign of a limit besides the throttle itself: it goes on
// from a hit, or its attempt went just past a limit. So is a short hint while no limit is in
// force, since the pause for that would hide the throttles that confirm it.
func (e *Estimator) expected(th *Throttle, now policy.Instant) bool {
	for i := range kinds {
		if c, s := e.situationAt(i, th, now); c.justPassed(&s) {
			return true
		}
	}
	return e.dry() || th.Hint > 0 && th.Hint <= longestCapHint && !e.Limits()
}

// situationAt is [Estimator.situation] at a throttle.
func (e *Estimator) situationAt(i int, th *Throttle, now policy.Instant) (*candidate, situation) {
	c, s := e.situation(i, now)
	before := policy.Clamp(c.ceiling.size, th.Ticket.LastMinute[s.unit], th.Ticket.LastMinuteAtMost[s.unit])
	if s.shape == inFlight {
		before = float64(th.Ticket.Others)
	}
	// The ticket's count has the attempts that were about to be refused too, and the present
	// count has later ones.
	s.cost, s.load = recent.AmountOf(&th.Ticket.Cost)[s.unit], min(before, e.load(s.kind, th.InFlight, th.Ticket.At))
	s.noisy = e.RandomShare() > noisyShare
	return c, s
}
