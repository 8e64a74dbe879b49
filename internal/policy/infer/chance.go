package infer

import (
	"math"
	"math/bits"

	"github.com/weir/weir/internal/policy/stored"
)

// chance tells the throttles that come at any pace, as from a provider that is short
// of capacity, from those that a limit causes. A limit that is used up refuses the next
// attempt too, so its throttles come closer together than chance would put them.
//
// A limit that is only mildly exceeded does look like chance. The difference is that
// slowing down helps. So every few throttles one is taken for a limit all the same, as a
// trial. If the throttles then stop, they were not random. If they go on, the next trial
// comes later.
type chance struct {
	// attempts and random are fading counts of attempts, and of the throttles among them
	// that have been put down to chance.
	attempts, random float64
	// pending is how many throttles have come with no accepted attempt in between, and
	// sinceLast how many attempts have left since the last of them and not been refused.
	pending, sinceLast float64
	// Bit i of throttles stands for the attempt numbered latest-i. It is set if that was
	// throttled, and has not been taken for a limit.
	throttles, latest uint64
	// ignored is how many throttles have not been taken for a limit since the last that
	// was, and trials how many trials in a row have not helped.
	ignored, trials float64
	// unproven is how many hits there have been since a candidate last proved itself.
	unproven float64
}

func (c *chance) fields(s *stored.Codec) {
	for _, n := range [...]*float64{&c.attempts, &c.random, &c.pending, &c.sinceLast, &c.ignored, &c.trials, &c.unproven} {
		s.Float(n)
		s.Require(*n >= 0)
	}
	stored.Int(s, &c.throttles)
	stored.Int(s, &c.latest)
}

// share returns the share of attempts that are refused at random.
func (c *chance) share() float64 { return min(c.random/(c.attempts+1), mostShare) }

// callsToShowHelp returns how many calls in a row must be accepted to show that the
// throttles before them were not random.
func (c *chance) callsToShowHelp() float64 {
	return helpedEvidence / -math.Log(1-max(c.share(), leastShare))
}

// sent counts an attempt, as accepted until it turns out otherwise.
func (c *chance) sent() {
	const kept = 1 - 1.0/chanceMemory
	c.attempts, c.random, c.sinceLast = c.attempts*kept+1, c.random*kept, c.sinceLast+1
}

// takeBack leaves out an attempt that says nothing about chance.
func (c *chance) takeBack() { c.attempts, c.sinceLast = max(c.attempts-1, 0), max(c.sinceLast-1, 0) }

// throttled counts the throttle of the attempt numbered seq, which has been taken back.
func (c *chance) throttled(seq uint64) {
	if c.ignored == 0 && c.sinceLast >= c.callsToShowHelp() {
		c.random, c.trials, c.unproven = c.random/4, c.trials/2, 0 // Chance would hardly have spared so many since the last hit.
	}
	if c.ignored++; c.sinceLast > 0 {
		c.attempts, c.random, c.pending = c.attempts+c.pending, c.random+c.pending, 0
	}
	c.pending, c.sinceLast = c.pending+1, 0
	if seq > c.latest {
		c.throttles, c.latest = c.throttles<<(seq-c.latest), seq
	}
	c.throttles |= 1 << (c.latest - seq)
}

// abrupt reports whether the first throttles came after a long run of accepted attempts.
func (c *chance) abrupt() bool {
	return c.random < 3 && c.attempts-float64(bits.Len64(c.throttles)) >= cleanRun
}

// explained notes that the latest throttles have been taken for a limit.
// Once a limit has had its chance to be proved, the first of them still counts as random.
func (c *chance) explained() {
	if c.unproven >= probation && c.pending > 1 {
		c.random++
	}
	c.pending, c.throttles, c.ignored = 0, 0, 0
}

// beginTrial reports whether a trial is due, and if so counts it.
func (c *chance) beginTrial() bool {
	if c.ignored < min(firstTrial*math.Pow(trialGrowth, c.trials), latestTrial) {
		return false
	}
	c.throttles, c.ignored, c.trials = 0, 0, c.trials+1
	return true
}

// surprise returns the evidence that a limit has been reached. It compares two accounts
// of the latest attempts: chance alone, and chance with a limit that refuses half of the
// rest. The result is the logarithm of the ratio of their likelihoods, over the number
// of attempts that makes it greatest, as in a CUSUM test.
//
// For example, where nothing is refused at random, two throttles in a row give 9.2.
// Where 30% are, they give 1.5.
func (c *chance) surprise() (most float64) {
	alone := max(c.share(), leastShare)
	throttled, sum := math.Log((1+alone)/2/alone), 0.0
	for rest := c.throttles; rest != 0; rest >>= 1 {
		if rest&1 == 1 {
			sum += throttled
		} else {
			sum -= math.Ln2
		}
		most = max(most, sum)
	}
	return most
}

// inARow returns the same kind of evidence against chance for the latest run of
// throttles alone. A limit that is used up refuses every attempt.
func (c *chance) inARow() float64 {
	return -float64(bits.TrailingZeros64(^c.throttles)) * math.Log(max(c.share(), tolerableShare))
}
