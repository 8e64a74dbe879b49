package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

// shape is the way in which a limit counts.
type shape uint8

const (
	perSecond shape = iota
	inFlight
	slidingMinute
	fixedMinute
)

// kind is a shape of limit, and what it counts.
type kind struct {
	shape shape
	unit  recent.Unit
}

func (k kind) isRate() bool   { return k.shape == perSecond }
func (k kind) isMinute() bool { return k.shape == slidingMinute || k.shape == fixedMinute }

// There is a candidate of each kind. Where nothing tells two apart, the first is preferred.
const (
	inFlightCap = iota
	tokenRate
	requestRate
	slidingRequests
	slidingTokens
	fixedRequests
	fixedTokens
)

var kinds = [...]kind{
	inFlightCap:     {inFlight, recent.Requests},
	tokenRate:       {perSecond, recent.Tokens},
	requestRate:     {perSecond, recent.Requests},
	slidingRequests: {slidingMinute, recent.Requests},
	slidingTokens:   {slidingMinute, recent.Tokens},
	fixedRequests:   {fixedMinute, recent.Requests},
	fixedTokens:     {fixedMinute, recent.Tokens},
}

// candidate is what has been learned of one kind of limit.
type candidate struct {
	// inForce says that calls wait for it.
	inForce bool
	trust   float64
	// since is when its last test ended, and calls how many have been accepted since then.
	since policy.Instant
	calls float64

	rate    rate    // if it is a rate
	ceiling ceiling // otherwise
}

func (c *candidate) fields(k kind, s *stored.Codec) {
	s.Bool(&c.inForce)
	s.Float(&c.trust)
	s.Require(c.trust >= 0 && c.trust <= mostTrust)
	stored.Int(s, &c.since)
	if s.Float(&c.calls); k.isRate() {
		c.rate.fields(s)
	} else {
		c.ceiling.fields(s)
	}
}

// situation is how things stand for one candidate. Amounts are in its unit.
type situation struct {
	kind
	now policy.Instant
	// It stands for a cycle of calls, of which the share progress has gone by. overdue says
	// that it has stood for too long a time. Each step of a test lasts for step.
	cycle, progress float64
	overdue         bool
	step            time.Duration
	// shallow says that the provider seems to save nothing up, so that every pause is lost, and
	// that a rate rests on few enough calls for that to matter.
	shallow bool
	// call is what a usual call takes.
	call float64
	// accepted is what has been accepted in the time elapsed since the last hit.
	accepted float64
	elapsed  time.Duration

	// At a throttle, cost is the refused attempt's, and load what a ceiling counted before it.
	// noisy says that a good many throttles seem to come at random.
	cost, load float64
	noisy      bool
}

// situation returns the candidate with that index, and how things stand for it.
func (e *Estimator) situation(i int, now policy.Instant) (*candidate, situation) {
	k, c := kinds[i], &e.candidates[i]
	s := situation{
		kind: k, now: now, step: max(leastStep, roundTripsPerStep*e.last.roundTrip),
		call: e.usualCall(k.unit), accepted: e.accepted[k.unit], elapsed: now.Sub(e.last.at),
	}
	first, stands := float64(firstCycle), longestStand
	if k.isRate() {
		first = firstCycleOf(c.rate.perSecond(s.call) / s.call)
		stands = min(policy.Scale(firstRateStand, math.Exp2(c.trust)), stands)
	} else {
		stands = min(policy.Scale(firstStand, math.Exp2(2*c.trust)), stands)
	}
	// Where throttles come at random, a test may be refused by chance, and one more costs little.
	rarity := leastShare / max(e.RandomShare(), leastShare)
	longest := longestCycle * max(rarity, leastShare/noisyShare)
	s.cycle = min(first*(math.Exp2(c.trust)-1), max(longest, 4*first))
	s.overdue = now.Sub(c.since) >= min(stands, policy.Scale(longestStand, rarity))
	s.shallow = e.opening <= shallowOpening && s.cycle < longest
	switch {
	case k.isMinute(): // Its calls come in bursts, so it goes by time alone.
	case s.cycle > 0:
		s.progress = max(c.calls, 0) / s.cycle
	default:
		s.progress = 1
	}
	return c, s
}

// firstCycleOf returns the first cycle of a rate of so many calls a second. A window takes a
// while to push back, however many calls that is.
func firstCycleOf(perSecond float64) float64 { return max(firstCycle, perSecond/2) }

// underTest reports whether attempts have been allowed past c.
func (c *candidate) underTest(s *situation) bool {
	if s.isRate() {
		return c.rate.gentle || c.rate.bold(s)
	}
	return c.ceiling.extra > 0
}

// justPassed reports whether a throttle has come just as a test went past c.
func (c *candidate) justPassed(s *situation) bool {
	if !c.inForce || !c.underTest(s) {
		return false
	}
	if s.isRate() {
		ahead := c.rate.excess(s) / s.call
		return ahead >= -1-restCalls && ahead <= rateSlack
	}
	return agrees(c.misfit(s))
}

// misfit returns how far a hit is from where c would put it, in multiples of what can be put
// down to error. It is negative if the hit has come before c was used up.
func (c *candidate) misfit(s *situation) float64 {
	if s.isRate() {
		return c.rate.misfit(s)
	}
	return c.ceiling.misfit(s)
}

func agrees(misfit float64) bool { return math.Abs(misfit) <= 1 }

// confirm is told of a hit that c agrees with. That improves its measure, and if it was a test,
// its trust too.
func (c *candidate) confirm(s *situation) {
	tested, gain := !c.inForce || c.underTest(s), 1.0
	switch {
	case s.isRate() && c.rate.early(s):
		c.rate.carry(s)
		return
	case s.isRate(): // Any rate agrees with a hit that comes soon after the last.
		c.rate.refine(s)
		if gain = min(max(c.calls, 0)/max(s.cycle, rateSlack), 1); !c.rate.bold(s) && s.noisy {
			gain = 0 // Over so long a test, chance would make a hit too.
		}
	case c.ceiling.refine(s): // It had to be moved, so the hit did not quite bear it out.
		c.trust *= keptTrust
		c.endTest(s.now)
		return
	case s.isMinute() && !c.inForce: // So does any minute.
		gain = min(s.accepted/max(c.ceiling.size, 1), 1)
	}
	if tested {
		c.trust, c.rate.gentle = min(c.trust+gain, mostTrust), s.isRate() && (c.rate.announced || c.rate.bold(s))
		c.endTest(s.now)
	}
}

// refute measures c afresh, at a hit that it disagrees with. One that was nearly right keeps some
// trust, and a rate the more, the more calls it was nearly right for.
func (c *candidate) refute(s *situation, calls float64) {
	switch {
	case s.isRate():
		callsPerSlack := calls / math.Abs(c.misfit(s))
		c.trust = policy.Clamp(math.Log2(callsPerSlack/firstCycle/2), 0, max(c.trust-1, 0))
		c.rate.replace(s)
	case math.Abs(c.misfit(s)) < 2:
		c.trust, c.ceiling.size = c.trust/2, s.load
	default:
		c.trust, c.ceiling.size = 0, s.load
	}
	c.endTest(s.now)
}

// persist notes that a ceiling has refused a test during a drought. The time until the next
// test doubles, as a backoff's would.
func (c *candidate) persist(now policy.Instant) {
	c.trust = max(c.trust, min(c.trust+0.5, persistedTrust()))
	c.endTest(now)
}

// persistedTrust returns the most trust that a drought gives. A ceiling then stands for longestRest.
func persistedTrust() float64 { return math.Log2(float64(longestRest/firstStand)) / 2 }

func (c *candidate) endTest(now policy.Instant) {
	c.since, c.calls, c.ceiling.extra, c.ceiling.passed = now, 0, 0, 0
}
