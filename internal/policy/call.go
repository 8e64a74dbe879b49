package policy

import (
	"math"
	"time"
)

// Call is what a caller asked of one dependency, over all its attempts.
type Call struct {
	// ID tells the call from any other, in any process. It is not zero.
	ID   uint64
	Size Size
	// Agent stands for the agent that made it.
	Agent uint64
	// Reuse is how much of its prompt has been sent before. SharedPrefix is the hash of a
	// long prefix that is new, and that other calls may be about to send too, or zero.
	Reuse        Reuse
	SharedPrefix uint64
	// Streamed says that its answer comes a little at a time.
	Streamed bool
	// HasTier says that it could go to another tier instead.
	HasTier bool

	// Repeatable says that the call may be sent again even if an earlier attempt
	// may have been carried out.
	Repeatable bool
	// Once says that the call cannot be sent twice at all.
	Once bool

	// LastFailed is when an attempt last ended in Unavailable or Failed, if one has.
	LastFailed Instant
	// Throttles counts the attempts that were throttled, and PassedOver how many
	// of them in a row came while other calls were being accepted. That points to
	// a fault of this call, and not to a limit.
	Throttles, PassedOver int

	acceptedBefore uint64 // the dependency's accepted attempts at the last throttle
	unsuccessful   int    // attempts that did not succeed
	counted        int    // those of them that count toward Retry.Attempts

	// A send that timed out may have been billed, so only one more may follow.
	timedOut, sentAgain bool
}

// Fresh reports whether the call has had no unsuccessful attempt.
func (c *Call) Fresh() bool { return c.unsuccessful == 0 }

// Patient reports whether the call would wait out an open circuit. Opening one then
// spares the dependency, but can only delay the call.
func (c *Call) Patient(p *Policy) bool { return p.WhenOpen == Wait && !c.HasTier }

// NoteThrottle counts a throttled attempt. accepted is how many attempts of all
// calls the dependency has accepted so far.
func (c *Call) NoteThrottle(accepted uint64) {
	if c.Throttles > 0 && accepted > c.acceptedBefore {
		c.PassedOver++
	} else {
		c.PassedOver = 0
	}
	c.Throttles++
	c.acceptedBefore = accepted
}

// Follow carries over what the same call has been through on another tier, and
// reports whether it may be sent any more.
func (c *Call) Follow(other *Call) bool {
	c.timedOut, c.sentAgain = c.timedOut || other.timedOut, c.sentAgain || other.sentAgain
	return !c.sentAgain
}

// Retry decides whether a call whose attempt ended in res is sent again, and
// after what backoff, which is never less than the hint.
// chance is uniform in [0, 1).
func (c *Call) Retry(p *Policy, res *Result, chance float64) (backoff time.Duration, again bool) {
	c.unsuccessful++
	// A refusal did no work, so a call that waits may be refused any number of
	// times. MaxWait bounds that.
	refusal := res.Outcome == Throttled || res.Outcome == Unavailable || res.Outcome == Spent
	if !refusal || p.WhenOpen != Wait {
		c.counted++
	}
	c.sentAgain = c.sentAgain || c.timedOut && !refusal
	c.timedOut = c.timedOut || res.Timeout

	switch {
	case c.Once, !refusal && !c.Repeatable, c.sentAgain, c.counted >= p.Retry.Attempts, !worthRetrying(p, res):
		return 0, false
	// At an open circuit the cooldown takes the place of the backoff. The call goes
	// back to the queue, which holds it or turns it away as the policy says.
	case res.CircuitOpen && (res.Outcome == Spent || p.WhenOpen == Fail):
		return 0, true
	case res.CircuitOpen:
		return res.Hint, true
	}
	// Waiting longer does not help against failures that come at random, so the backoff
	// stays at half its base until there have been more than chance would often give.
	byChance := RunByChance(min(res.RandomShare, mostRandomShare), usualRunOdds)
	return max(p.Backoff(max(c.unsuccessful-max(byChance-1, 0), 0), chance), res.Hint), true
}

const (
	// usualRunOdds is how rare a call's run of failures must be to be more than bad luck.
	usualRunOdds = 0.05
	// mostRandomShare bounds the share of failures that is put down to chance.
	mostRandomShare = 0.75
)

// RunByChance returns how many failures in a row it takes for their odds to be as low as
// those given, where each attempt fails at random with the probability share. For
// example, with a share of 0.3 it takes 10 to reach odds of one in 100,000.
func RunByChance(share, odds float64) int {
	return int(math.Ceil(math.Log(odds) / math.Log(Clamp(share, 0, 0.99))))
}

// Backoff returns the wait after n failures in a row: Retry.Base, doubled for each
// failure after the first up to Breaker.MaxCooldown, plus jitter. chance is uniform
// in [0, 1), and zero adds no jitter.
func (p *Policy) Backoff(n int, chance float64) time.Duration {
	doubled := Scale(p.Retry.Base, math.Ldexp(1, min(n-1, 62)))
	return Scale(min(doubled, max(p.Breaker.MaxCooldown, p.Retry.Base)), 1+p.Retry.Jitter*chance)
}

func worthRetrying(p *Policy, res *Result) bool {
	if res.Outcome == OK {
		return false
	}
	if !p.Retry.On.IsZero() {
		return p.Retry.On.Has(res)
	}
	if res.Outcome == Spent {
		return res.Hint > 0
	}
	return !res.Final && (res.Outcome == Throttled || res.Outcome == Unavailable || res.Outcome == Failed)
}
