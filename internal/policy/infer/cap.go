package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

const (
	// capStep is how long a raised cap must go unrefused before it is raised again.
	capStep = 500 * time.Millisecond
	// youngCap, times four for each test that it has passed, is the longest that
	// a cap waits for its next until it has passed grownCap of them.
	youngCap = 3 * time.Second
	grownCap = 3
)

// silentCap is an inferred cap on attempts in flight. It is tested by letting
// one more through: soon at first, and more rarely each time that it holds.
type silentCap struct {
	known     int64 // the cap that throttles have shown
	allowed   int64 // that, or more while it is tested
	confirmed int64 // how many times

	// The last throttle came at since, with hint. The next test waits for due
	// more attempts, and a further step of one for raised.
	since  policy.Instant
	hint   time.Duration
	due    int64
	raised policy.Instant
}

// confirm notes a throttle that came with inFlight others in flight.
func (c *silentCap) confirm(inFlight int, e *throttle) {
	n := int64(max(inFlight, 1))
	switch {
	case n > c.known+c.known/4:
		c.confirmed = 0
	case e.n == 0: // Any limit would have refused again, so the cap stays young.
		c.confirmed = min(c.confirmed, grownCap-1)
	}
	if c.confirmed > 0 {
		n = max(n, c.known)
	}
	*c = silentCap{
		known: n, allowed: n, confirmed: c.confirmed + 1, since: e.at, hint: e.hint,
		due: [...]int64{0, 50, 150, 300}[min(c.confirmed, grownCap)],
	}
}

// correct mends a first guess that counted an attempt since refused, or missed
// those of other processes. Any others that are gone from inFlight were served.
func (c *silentCap) correct(inFlight int) {
	if c.confirmed == 1 {
		c.known = max(int64(inFlight), c.known-1, 1)
		c.allowed = c.known
	}
}

// slots returns how many attempts may be in flight, where they take latency
// and the last left lull ago.
func (c *silentCap) slots(latency, lull time.Duration, now policy.Instant) int {
	// A failed test leaves slots empty for its hint, but only those that come
	// free meanwhile.
	var lost time.Duration
	if latency > 0 {
		lost = policy.Scale(c.hint, min(1, c.hint.Seconds()/latency.Seconds()))
	}
	// Where calls are slow, a young guess must not stand for as many of them.
	tooFew := c.due > 0 && (c.confirmed > grownCap || now.Sub(c.since) < youngCap<<max(2*c.confirmed-2, 0))
	if tooFew || now.Sub(c.since) < c.hint+max(time.Second, policy.Scale(lost, 1/testCost)) || now.Sub(c.raised) < capStep {
		return int(c.allowed)
	}
	// A test that left on another attempt's heels could be refused by a rate.
	if lull < latency/time.Duration(2*c.allowed) {
		return int(c.allowed)
	}
	return int(c.more())
}

func (c *silentCap) more() int64 { return min(c.allowed+max(1, (c.allowed-c.known)/2), policy.Off) }

// take notes an attempt, and reports whether it took the last slot.
func (c *silentCap) take(others int, now policy.Instant) bool {
	c.due = max(c.due-1, 0)
	if int64(others) >= c.allowed {
		c.allowed, c.raised = c.more(), now
	}
	return int64(others)+1 >= c.allowed
}
