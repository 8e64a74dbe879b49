package swarm

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/internal/allowance"
)

// A limiter is a limit in force.
type limiter struct {
	Limit
	allowance allowance.Limit
	phase     time.Duration    // how far into a fixed window the run starts
	answered  []allowance.Call // the calls that made good use of the allowance
}

func newLimiter(l Limit, phase time.Duration) *limiter {
	lim := &limiter{Limit: l, phase: phase}
	lim.allowance = lim.unused()
	return lim
}

// unused returns the allowance as it is at the start of a run.
func (l *limiter) unused() allowance.Limit {
	switch n := float64(l.N); {
	case l.Unit == InFlight:
		return allowance.NewInFlight(n)
	case l.Shape == FixedWindow:
		return allowance.NewFixedWindow(n, time.Minute, l.phase)
	case l.Shape == SlidingWindow:
		return allowance.NewSlidingWindow(n, time.Minute)
	default:
		return allowance.NewBucket(n/time.Minute.Seconds(), n, n)
	}
}

// cost is what the limit charges for a call with that many tokens. A call larger
// than the whole limit takes all of it, so that every scenario can be finished.
func (l *limiter) cost(tokens int) float64 {
	if l.Unit == Tokens {
		return float64(min(tokens, l.N))
	}
	return 1
}

// wait is the time until a call fits. Nobody knows when a call in flight will
// end, so for those it is a second.
func (l *limiter) wait(now time.Duration, tokens int) time.Duration {
	if wait := l.allowance.Wait(now, l.cost(tokens)); wait != allowance.Never {
		return wait
	}
	return time.Second
}

// shortest is the least time in which the limit allows the calls that were answered.
func (l *limiter) shortest() time.Duration { return l.unused().Shortest(allowance.Work{l.answered}) }

// announce writes the limit's headers. Anthropic rounds tokens to the nearest
// thousand, and gives the time at which the limit is full to the second.
func (l *limiter) announce(h http.Header, api API, now time.Duration) {
	if !l.Announced || l.Unit == InFlight {
		return
	}
	unit, remaining, untilFull := string(l.Unit), l.allowance.Remaining(now), l.allowance.UntilFull(now)
	if api == Chat {
		h.Set("X-Ratelimit-Limit-"+unit, strconv.Itoa(l.N))
		h.Set("X-Ratelimit-Remaining-"+unit, strconv.Itoa(int(remaining)))
		h.Set("X-Ratelimit-Reset-"+unit, untilFull.Truncate(time.Millisecond).String())
		return
	}
	if l.Unit == Tokens {
		unit, remaining = "input-tokens", math.Round(remaining/1000)*1000
	}
	h.Set("Anthropic-Ratelimit-"+unit+"-Limit", strconv.Itoa(l.N))
	h.Set("Anthropic-Ratelimit-"+unit+"-Remaining", strconv.Itoa(int(remaining)))
	h.Set("Anthropic-Ratelimit-"+unit+"-Reset", time.Now().Add(untilFull).UTC().Format(time.RFC3339))
}
