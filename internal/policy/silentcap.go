package policy

import "time"

// capStep is how long a raised cap must go unrefused before it is raised again.
const capStep = 500 * time.Millisecond

// silentCap is an inferred cap on attempts in flight. It is tested by letting
// one more through: soon at first, and more rarely each time that it holds.
type silentCap struct {
	known     int64 // the cap that throttles have shown
	allowed   int64 // that, or more while it is tested
	confirmed int64 // how many times
	since     Instant

	// The next test waits for testAt, and for due more attempts.
	testAt Instant
	due    int64
}

// confirm notes a throttle that came with inFlight others in flight.
func (c *silentCap) confirm(inFlight int, hint time.Duration, now Instant) {
	n := int64(max(inFlight, 1))
	if n > c.known+c.known/4 {
		c.confirmed = 0
	}
	if c.confirmed > 0 {
		n = max(n, c.known)
	}
	// A failed test stops everyone for its hint, so a longer hint makes it rarer.
	rest := max(time.Second, 12*hint) << min(c.confirmed, 2)
	*c = silentCap{
		known: n, allowed: n, confirmed: c.confirmed + 1, since: now,
		testAt: now.Add(rest), due: [...]int64{0, 25, 100, 200}[min(c.confirmed, 3)],
	}
}

// lower corrects a first guess that counted attempts since refused.
func (c *silentCap) lower(inFlight int) {
	if c.confirmed == 1 {
		c.known = min(c.known, int64(max(inFlight, 1)))
		c.allowed = c.known
	}
}

func (c *silentCap) slots(now Instant) int {
	if c.due > 0 || now < c.testAt {
		return int(c.allowed)
	}
	return int(min(c.allowed+max(1, (c.allowed-c.known)/2), Off))
}

// take notes an attempt, and reports whether it took the last slot.
func (c *silentCap) take(others int, now Instant) bool {
	c.due = max(c.due-1, 0)
	if int64(others) >= c.allowed {
		c.allowed, c.testAt = int64(c.slots(now)), now.Add(capStep)
	}
	return int64(others)+1 >= c.allowed
}
