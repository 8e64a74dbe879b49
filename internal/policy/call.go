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

	// Repeatable says that the call may be sent again even if an earlier attempt
	// may have been carried out.
	Repeatable bool
	// Once says that the call cannot be sent twice at all.
	Once bool

	attempts int // that count toward Retry.Attempts
	setbacks int // attempts that came to nothing
	failed   bool

	// A send that timed out may have been billed, so only one more may follow.
	timedOut, sentAgain bool

	refusals   int
	acceptedAt uint64 // the record's accepted, at the last refusal
	passedOver int    // refusals in a row while other calls got through
}

// Fresh reports whether no attempt of the call has come to nothing.
func (c *Call) Fresh() bool { return c.setbacks == 0 }

// Follow carries over what the same call has been through on another tier, and
// reports whether it may be sent any more.
func (c *Call) Follow(other *Call) bool {
	c.timedOut, c.sentAgain = c.timedOut || other.timedOut, c.sentAgain || other.sentAgain
	return !c.sentAgain
}

// Retry decides whether a call whose attempt ended in res is sent again, and
// after what backoff. The hint is included in it. chance is uniform in [0, 1).
func (c *Call) Retry(p *Policy, res *Result, chance float64) (backoff time.Duration, again bool) {
	c.setbacks++
	// A refusal did no work, and waiting one out is bounded by time.
	refusal := res.Outcome == Throttled || res.Outcome == Unavailable || res.Outcome == Spent
	if !refusal || p.WhenOpen != Wait {
		c.attempts++
	}
	c.sentAgain = c.sentAgain || c.timedOut && !refusal
	c.timedOut = c.timedOut || res.Timeout
	if c.Once || !refusal && !c.Repeatable || c.sentAgain ||
		c.attempts >= p.Retry.Attempts || !worthRetrying(p, res) {
		return 0, false
	}
	return max(p.Backoff(c.setbacks, chance), res.Hint), true
}

// Backoff returns the wait after n failures in a row: Retry.Base, doubled for each
// failure after the first up to Breaker.MaxCooldown, plus jitter. chance is uniform
// in [0, 1), and zero adds no jitter.
func (p *Policy) Backoff(n int, chance float64) time.Duration {
	doubled := scale(p.Retry.Base, math.Ldexp(1, min(n-1, 62)))
	return scale(min(doubled, max(p.Breaker.MaxCooldown, p.Retry.Base)), 1+p.Retry.Jitter*chance)
}

func worthRetrying(p *Policy, res *Result) bool {
	if res.Outcome == OK {
		return false
	}
	if !p.Retry.On.IsZero() {
		return p.Retry.On.has(res)
	}
	if res.Outcome == Spent {
		return res.Hint > 0
	}
	return !res.Final && (res.Outcome == Throttled || res.Outcome == Unavailable || res.Outcome == Failed)
}
