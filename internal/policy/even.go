package policy

import "time"

// A full bucket lets up to twice its limit through in one window: what it holds,
// and what flows in meanwhile. A service that counts in windows refuses that, so
// its first throttle has a short configured limit spread its calls evenly.
const (
	// longestEven is the longest window whose bursts are worth giving up.
	longestEven = 10 * time.Second
	// evenSlack is the share of an even limit that is left for calls that arrive
	// closer together than they left.
	evenSlack = 0.04
)

// evenOut ends the bursts of the short limits on requests that are configured.
func (ms *meters) evenOut(now Instant) {
	for i := range ms.n {
		if m := &ms.all[i]; m.configured && !m.even && m.unit == Requests && m.window <= longestEven {
			m.advance(now)
			m.even, m.leak = true, m.rate*evenSlack
		}
	}
}

// ceiling returns the most that m holds.
func (m *meter) ceiling() float64 {
	if m.even {
		return max(1, m.limit*evenSlack)
	}
	return m.limit
}
