package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

// Throttle is a refusal that no announced limit accounts for, and how the
// dependency's attempts stood when it came.
type Throttle struct {
	// Call is the id of the call, and Ticket its refused attempt.
	Call   uint64
	Ticket *policy.Ticket
	Hint   time.Duration

	// Sent counts attempts over all time, and InFlight those now.
	Sent     uint64
	InFlight int
	// Later is the cost of those that left after the refused one.
	Later policy.Cost
	// Announced is the refill per second of an announced limit on requests, if the
	// attempts of the last second came near it. Otherwise it is zero.
	Announced float64
}

// Throttled learns from a throttle, whose cost has been taken back already with
// [Estimator.Correct]. It reports whether the hint should pause every call. It
// should not if pacing already waits as long.
func (e *Estimator) Throttled(th *Throttle, now policy.Instant) (pauseAll bool) {
	t, accepted := th.Ticket, e.window.held(now)[requests]
	if e.Expire(now); e.lastNeeded == 0 {
		e.chance = chance{attempts: min(accepted, chanceMemory)}
	}
	e.lastNeeded = now
	if e.hits == 0 && (e.chance.ignored == 0 || e.chance.sinceLast >= cleanRun) {
		e.onlyCall = th.Call
	} else if th.Call != e.onlyCall {
		e.onlyCall = 0
	}
	if e.hits > 0 && t.Seq <= e.last.sent {
		return e.echo(th, accepted)
	}

	dry := e.hits > 0 && e.rate.dry()
	e.score(t, dry)
	e.chance.throttled(t.Seq)
	e.reviseTrust(accepted, now)
	switch {
	case e.hits == 0 && accepted < 1: // With nothing to measure, it is the circuit's business.
		e.chance = chance{ignored: 1}
		return true
	case e.foreseen(t, dry) || e.surprising():
		e.noteStart()
		if e.chance.explained(); !dry {
			e.chance.unproven++
		}
		return e.hit(th, now)
	case e.worthATrial(th) && e.chance.beginTrial():
		e.noteStart()
		return e.trial(th, now)
	case e.hits == 0:
		return true
	}

	// It is put down to chance. If attempts have been accepted between such throttles, a
	// limit that is in doubt is not helping.
	if e.rate.refused(amountOf(&t.Cost), false); e.doubted() && !e.proven() && e.chance.ignored > e.chance.pending {
		e.rate.release()
	}
	return th.Hint > roundedHint
}

// echo is [Estimator.Throttled] for an attempt that left before the last hit was known.
func (e *Estimator) echo(th *Throttle, accepted float64) (pauseAll bool) {
	if e.hits == 1 && th.Ticket.Seq+cleanRun < e.last.seq { // The run before the hit was not clean.
		e.abrupt = false
	}
	if e.ceilings[inFlightCap].echo(th.InFlight); accepted < 1 && e.hits == 1 {
		e.Forget() // The whole burst has been refused.
		return true
	}
	return e.hits == 1 || th.Hint > roundedHint
}

// score counts the throttle of t against each candidate's prediction. dry says that
// nothing has been accepted since the last hit. The throttles of one such drought are
// not independent, so only the first few count.
func (e *Estimator) score(t *policy.Ticket, dry bool) {
	if t.Predictions&predicted == 0 || dry && e.rate.dryHits >= scoredInDrought {
		return
	}
	for c := range candidate(candidates) {
		e.scores[c].addRefused(c.expects(t))
	}
}

// reviseTrust drops the assumptions that the accepted attempts have disproved, and the
// doubts about a candidate that has proved itself.
func (e *Estimator) reviseTrust(accepted float64, now policy.Instant) {
	span := now.Sub(e.window.oldest(now)) + time.Second
	if e.rate.announced > 0 && accepted > 2*e.rate.announced*span.Seconds() {
		e.forgetLimit() // That is more than a limit by the second would have allowed.
		e.chance.trials += trustedTrials
	}
	if e.hits == 1 && e.rate.since[requests] > 2*cleanRun { // A new limit would have refused sooner.
		e.abrupt = false
	}
	if e.proven() {
		e.chance.unproven, e.chance.trials = 0, 0
	}
}

// noteStart notes, at the first hit, whether it came out of the blue.
func (e *Estimator) noteStart() { e.abrupt = e.abrupt || e.hits == 0 && e.chance.abrupt() }

// foreseen reports whether the throttle of t is one that the inferred limit accounts for.
// A limit is trusted once it is proved, or for a while if few throttles come at random.
func (e *Estimator) foreseen(t *policy.Ticket, dry bool) bool {
	trusted := e.proven() || e.chance.share() < tolerableShare && e.chance.unproven < probation
	if dry {
		return trusted || !e.last.trial
	}
	stillMeasuring := e.abrupt && e.hits < measuringHits
	return e.hits > 0 && trusted && (e.expected(t) || stillMeasuring)
}

// expected reports whether the governing candidate accounts for a throttle of t.
// While a ceiling is being tested, the test may overtake the attempt before it and
// get that refused instead.
func (e *Estimator) expected(t *policy.Ticket) bool {
	return e.governing.expects(t) || e.ceilings[e.governing].extra > 0
}

// surprising reports whether the latest throttles are more than chance would explain.
func (e *Estimator) surprising() bool {
	inARow := e.chance.inARow()
	return max(e.chance.surprise(), inARow) >= limitSurprise || e.Limits() && inARow >= runSurprise
}

// worthATrial reports whether there is enough sign of a limit to try pacing. A first
// throttle with a short hint is one, since its pause would hide those that confirm it.
func (e *Estimator) worthATrial(th *Throttle) bool {
	shortHint := th.Hint > 0 && th.Hint <= longestCapHint
	return e.hits > 0 || e.chance.share() >= tolerableShare || shortHint && e.chance.abrupt()
}

// trial takes th for a hit, and holds the pace for long enough to see whether that helps.
func (e *Estimator) trial(th *Throttle, now policy.Instant) (pauseAll bool) {
	e.rate.guessed = e.rate.guessed || !e.proven() && now.Sub(e.rate.hitAt) >= longestRest // Measure it afresh.
	pauseAll = e.hit(th, now)
	e.rate.hold(min(1.5*e.chance.callsToShowHelp(), longestTrial))
	e.last.trial = true
	return pauseAll
}
