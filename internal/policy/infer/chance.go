package infer

import (
	"math"
	"math/bits"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// chance tells the throttles that a limit causes from those that come at any pace, as from
// a provider that is short of capacity. A limit that is used up refuses the next attempt
// too, so its throttles come closer together than chance would put them.
//
// The share of random refusals is measured as how often an accepted attempt is followed by a
// throttle. A run of throttles therefore counts once, however long a limit makes it. The runs
// that a limit has begun are then left out, which retests help to tell (retest.go).
type chance struct {
	// These are fading counts of accepted attempts, of runs of throttles, and of the runs that
	// have been taken for hits.
	accepted, runs, hitRuns float64
	// Bit i of throttles stands for the attempt numbered latest-i, and is set if that was
	// throttled. fresh has the bits of those that have come since the last hit.
	throttles, fresh, latest uint64
	// sinceLast is how many attempts have been accepted since the last throttle.
	sinceLast float64
	retests   retests
}

func (c *chance) fields(s *stored.Codec) {
	for _, n := range [...]*float64{&c.accepted, &c.runs, &c.hitRuns, &c.sinceLast} {
		s.Float(n)
		s.Require(*n >= 0)
	}
	for _, n := range [...]*uint64{&c.throttles, &c.fresh, &c.latest} {
		stored.Int(s, n)
	}
	c.retests.fields(s)
}

// runsIn counts the runs of set bits in mask.
func runsIn(mask uint64) float64 { return float64(bits.OnesCount64(mask &^ (mask << 1))) }

// share returns the share of attempts that are refused at random, judging by all but the
// latest n.
func (c *chance) share(n int) float64 {
	latest := c.fresh & (1<<n - 1)
	accepted := c.accepted - float64(n-bits.OnesCount64(latest))
	runs := c.runs - runsIn(latest)
	if runs <= 0 {
		return 0
	}
	// Pacing under a real limit makes runs rare. So the more common they stay, the less their
	// having been taken for hits means. Otherwise false hits would hide the chance that made them.
	common := runs / (max(accepted, 0) + presumedClean)
	fromLimits := min(c.hitRuns/runs, 1) * max(1-common/hopelessShare, 0)
	return min(common*c.retests.byChance(1-fromLimits), mostShare)
}

// sent counts so many attempts, as accepted until it turns out otherwise.
func (c *chance) sent(n float64) {
	kept := math.Exp(-n / chanceMemory)
	c.accepted, c.runs, c.hitRuns, c.sinceLast = c.accepted*kept+n, c.runs*kept, c.hitRuns*kept, c.sinceLast+n
}

// refused takes back an attempt that was turned away, for whatever reason.
func (c *chance) refused(t *policy.Ticket) {
	c.accepted, c.sinceLast = max(c.accepted-1, 0), max(c.sinceLast-1, 0)
	c.retests.refused(t)
}

// throttled counts the throttle of t. echo says that it left before the last hit was known, and
// so is no news.
func (c *chance) throttled(t *policy.Ticket, echo bool) {
	seq := t.Seq
	if seq > c.latest {
		// If chance would hardly have spared so many, even once, the earlier throttles were a limit's.
		// The attempts that left just before t may yet be refused.
		if spared := min(float64(seq-c.latest-1), c.sinceLast) - 4*t.Near[policy.Requests]; -spared*math.Log(1-c.share(0)) > cleanRunEvidence+math.Log1p(c.runs) {
			c.runs = min(c.runs, c.hitRuns+c.accepted/spared)
		}
		c.throttles, c.fresh, c.latest = c.throttles<<(seq-c.latest), c.fresh<<(seq-c.latest), seq
	}
	before, bit := runsIn(c.throttles), uint64(1)<<(c.latest-seq)
	c.throttles, c.sinceLast = c.throttles|bit, 0
	// Throttles arrive in any order, so this one may join two runs.
	more := runsIn(c.throttles) - before
	if echo {
		more = min(more, 0)
	} else {
		c.fresh |= bit
	}
	c.runs = max(c.runs+more, 0)
}

// evidence returns how strongly the latest attempts suggest that a limit has been reached. It
// compares chance alone with a limit that refuses half of what chance spares, or all of it. The
// result is the logarithm of the ratio of the likelihoods, over the number of attempts that
// makes it greatest, as in a CUSUM test.
//
// For example, where nothing is refused at random, two throttles in a row give 9.2. Where
// 30% are, they give 2.4.
func (c *chance) evidence() (most float64) {
	for refused, rest := 1.0, c.fresh; rest != 0; refused, rest = refused+1, rest&(rest-1) {
		attempts := bits.TrailingZeros64(rest) + 1
		alone := max(c.share(attempts), leastShare)
		sum := -refused * math.Log(alone)
		if accepted := float64(attempts) - refused; accepted > 0 {
			sum += refused*math.Log((1+alone)/2) - accepted*math.Ln2
		}
		most = max(most, sum)
	}
	return most
}

// run returns how many of the latest attempts in a row have been throttled.
func (c *chance) run() float64 { return float64(bits.TrailingZeros64(^c.throttles)) }

// hit notes that the latest throttles, up to th, have been taken for a limit.
func (c *chance) hit(th *Throttle) {
	// The throttles of the attempts around it are echoes, and will not be counted. So neither
	// are those of them that turn out to have been accepted.
	around := float64(th.Sent-min(th.Ticket.Seq, th.Sent)) + th.Ticket.Near[policy.Requests]
	c.accepted, c.retests.pending = max(c.accepted-around, 0), pendingRetest{}
	// A run that goes on from the last hit has been counted already.
	if n := bits.TrailingZeros64(^c.fresh); c.throttles>>n&1 == 0 {
		c.hitRuns++
	}
	c.fresh = 0
}
