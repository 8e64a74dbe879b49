package policy

import "fmt"

// Grounds says why a result has just opened the circuit, under p.
func (r *Record) Grounds(p *Policy, clock Instant) string {
	c, set := &r.circuit, &p.Breaker
	last := ""
	if c.status != 0 {
		last = fmt.Sprintf(" (the last with status %d)", c.status)
	}
	good, bad := c.breaker.results.within(r.time(clock), set.Window)
	switch {
	case c.billing:
		return "the account has no credit left" + last
	case c.cause == Spent:
		return "its quota is spent" + last
	case !set.On.IsZero():
		return fmt.Sprintf("%d attempts within %gs matched breaker.on%s", set.Failures, set.Window.Seconds(), last)
	case c.cause == Throttled:
		return fmt.Sprintf("%d attempts in a row were throttled%s", set.Throttles, last)
	case good+bad >= leastForRatio && float64(bad) >= set.Ratio*float64(good+bad):
		return fmt.Sprintf("%d of %d attempts within %gs failed%s", bad, good+bad, set.Window.Seconds(), last)
	}
	return fmt.Sprintf("%d attempts in a row failed%s", set.Failures, last)
}
