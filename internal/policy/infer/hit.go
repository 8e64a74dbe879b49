package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

// lastHit is what is kept of the latest hit.
type lastHit struct {
	at policy.Instant
	// seq is how many attempts had left by then. The throttles of those are echoes of the hit,
	// since they left before anything could be learned from it.
	seq       uint64
	roundTrip time.Duration
	// run is how many attempts in a row were throttled, with those of the hits just before.
	run float64
	// Nothing leaves before restUntil.
	restUntil policy.Instant
}

func (h *lastHit) fields(c *stored.Codec) {
	stored.Int(c, &h.at)
	stored.Int(c, &h.seq)
	stored.Int(c, &h.roundTrip)
	stored.Int(c, &h.restUntil)
	c.Float(&h.run)
}

// hit measures the candidates at th, and decides which are in force.
func (e *Estimator) hit(th *Throttle, now policy.Instant) {
	first, dry, capped := e.hits == 0, e.dry(), false
	switch {
	case first:
		e.begin(th, now)
	case dry:
		capped = e.lengthenDrought(th, now)
	default:
		capped = e.weigh(th, now) == inFlightCap
	}
	if e.drought.hit(th, dry, e.accepted[recent.Tokens], now) && (!capped || th.Hint > longestCapHint) {
		e.believeMinute(th, now)
	}

	roundTrip := min(now.Sub(th.Ticket.At), longestRoundTrip)
	e.last = lastHit{at: now, seq: th.Sent, roundTrip: roundTrip, run: e.chance.run()}
	if dry && !capped && !e.AwaitsWindow(now) {
		least := max(2*roundTrip, min(policy.Seconds(2/e.callsPerSecond()), RoundedHint))
		e.last.restUntil = now.Add(e.drought.rest(least, now))
	} else if first || dry || th.Sent > th.Ticket.Seq { // Wait for the echoes.
		e.last.restUntil = now.Add(2 * roundTrip)
	}
	e.hits, e.accepted = e.hits+1, recent.Amount{}
	for _, i := range [...]int{tokenRate, requestRate} {
		if c, s := e.situation(i, now); !c.inForce || !capped {
			c.rate.restart(&s, e.last.restUntil)
		}
	}
}

// begin makes the first guesses, from the traffic of the last minute.
func (e *Estimator) begin(th *Throttle, now policy.Instant) {
	held, seconds := e.Recent.Held(time.Minute, now), now.Sub(e.Recent.Oldest(now)).Seconds()
	e.usual, e.opening, e.openingSeconds = held, held[recent.Requests], seconds
	for i, k := range kinds {
		c, s := e.situationAt(i, th, now)
		switch c.since = now; k.shape {
		case perSecond:
			c.rate = rate{accepted: held[k.unit], seconds: seconds, guessed: true, burst: held[k.unit] / 4}
			c.inForce = i == requestRate
		case inFlight: // A burst arrives in any order, so the echoes will tell.
			c.ceiling.size, c.inForce = max(float64(th.InFlight), 1), th.InFlight > 0 && th.Hint <= longestCapHint
		default:
			c.ceiling.size = s.load
		}
	}
	e.tryAnnounced(th)
}

// tryAnnounced sets the rate of requests to one that is announced by the minute, if the measure
// fits that being enforced by the second. That is no coincidence, so it is trusted for a while.
func (e *Estimator) tryAnnounced(th *Throttle) {
	c := &e.candidates[requestRate]
	excess, slack := c.rate.accepted-th.Announced*c.rate.seconds, th.Announced+rateSlack
	if c.rate.guessed { // A first burst may have met two seconds' allowance.
		excess -= th.Announced
	}
	if th.Announced > 0 && th.Hint <= longestCapHint && math.Abs(excess) <= slack {
		c.rate = rate{accepted: announcedShare * th.Announced * 60, seconds: 60, announced: true, gentle: true, usedUntil: c.rate.usedUntil, aheadAt: c.rate.aheadAt}
		c.trust = max(c.trust, min(math.Log2(1+th.Announced*announcedStand.Seconds()/firstCycleOf(th.Announced)), mostTrust))
	}
}

// misfits holds each candidate's [candidate.misfit] at one hit.
type misfits [len(kinds)]float64

// weigh is told of a hit that follows accepted attempts. It moves trust to the candidates that
// agree with it, and measures afresh those that it refutes. It returns the one that accounts for
// the hit, or -1.
func (e *Estimator) weigh(th *Throttle, now policy.Instant) (best int) {
	if i := e.mostTrusted(); e.Proven() && kinds[i].isRate() {
		if c, s := e.situation(i, now); c.rate.lostInLull(&s) { // The burst after the lull drew the hit, and not the pace.
			c.trust, c.since, c.rate.burst = c.trust*keptTrust, now, min(c.rate.burst, c.rate.ahead)/2
			return i
		}
	}
	var off misfits
	for i := range kinds {
		c, s := e.situationAt(i, th, now)
		off[i] = c.misfit(&s)
	}
	// Under any steady pace a minute's count stays the same, so it takes a drought to suggest one.
	best = e.choose(&off, func(k kind, c *candidate) bool {
		return !k.isMinute() || c.inForce || e.drought.opened != 0 && c.trust >= 1
	})
	nearestRate := requestRate
	if e.usualCall(recent.Tokens) > 1 && math.Abs(off[tokenRate]) <= math.Abs(off[requestRate]) {
		nearestRate = tokenRate
	}

	for i, k := range kinds {
		c, s := e.situationAt(i, th, now)
		switch {
		case agrees(off[i]) && i != best && c.inForce: // Its own test is yet to end.
			if k.isRate() {
				c.rate.carry(&s)
				c.trust *= keptTrust
			}
			continue
		case agrees(off[i]):
			c.confirm(&s)
			c.inForce = i == best
		case off[i] < -1 && best >= 0 && c.trust >= 1: // Another limit was reached first.
			c.trust *= keptTrust
		default:
			c.refute(&s, e.accepted[recent.Requests])
			// A lull, or a wait for a window, has made the mean too low.
			if k.isRate() && (c.rate.unused > 0 && s.elapsed > time.Minute || e.drought.opened != 0) {
				c.rate.raiseTo(e.Recent.Held(time.Minute, now)[k.unit] / max(now.Sub(e.Recent.Oldest(now)), time.Second).Seconds())
			}
			// With nothing to go by, a cap and a rate are both tried, as they are quick to refute.
			tried := best < 0 && (i == inFlightCap && c.ceiling.size > 0 || i == nearestRate)
			c.inForce = tried || c.inForce && off[i] > 1 && !k.isRate()
			if i == requestRate {
				e.tryAnnounced(th)
			}
		}
	}
	return best
}

// choose returns the best of the eligible candidates that agree with a hit, or -1.
func (e *Estimator) choose(off *misfits, eligible func(kind, *candidate) bool) int {
	best, bestScore := -1, math.Inf(-1)
	for i, k := range kinds {
		c := &e.candidates[i]
		score := c.trust - math.Abs(off[i])*incumbency
		if c.inForce {
			score += incumbency
		}
		// A test of any other limit would run into a cap, or into a minute's count of requests, and
		// seem to be borne out. Those two are exact, so they do not fit a hit by accident.
		switch {
		case i == tokenRate:
			score += tokensFirst
		case i == inFlightCap && (c.inForce || c.trust >= 1):
			score += mostTrust
		case k.isMinute() && k.unit == recent.Requests && c.inForce:
			score += mostTrust / 2
		}
		if agrees(off[i]) && score > bestScore && e.measurable(k, c) && eligible(k, c) {
			best, bestScore = i, score
		}
	}
	return best
}

// measurable reports whether enough is known for a candidate to mean anything.
func (e *Estimator) measurable(k kind, c *candidate) bool {
	switch {
	case k.unit == recent.Tokens && e.usualCall(k.unit) <= 1: // These calls use none.
		return false
	case k.shape == inFlight:
		return c.ceiling.size >= 1
	}
	return k.shape != fixedMinute || e.drought.opened != 0
}
