package circuit

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// A hint, such as Retry-After, comes to one attempt. It usually holds for all, so it
// pauses every call. But some providers send one with each random failure, or to one
// request that they will never serve, and pausing everyone for those would stop most
// of the work. So a pause is tested, by letting another call go now and then, if it
// follows soon after another, or if it is long and attempts that left after the refused
// one were served. If a test is served, hints are private for a while: each holds back
// only the call that got it.

const (
	// firstTest is how far into a pause the first test comes. The gaps then double, up
	// to QuotaProbe.
	firstTest = 250 * time.Millisecond
	// shortPause is the longest first pause that is always obeyed, and laterServed how many
	// later attempts cast doubt on a longer one. One may just have overtaken it.
	shortPause, laterServed = 5 * time.Second, 2
	// longPause is the length past which any pause is tested, as a spent quota is.
	longPause = 10 * time.Minute
	// hintMemory is how long evidence about hints is acted on.
	hintMemory = 10 * time.Minute
	// hintRounding is how far apart two hints may end that mean the same moment.
	hintRounding = time.Second
)

// Hints is what a circuit has learned of whom hints are meant for.
type Hints struct {
	// The latest run of hints began with one that came at from, and lasts until until.
	from, until policy.Instant
	// seq numbers the attempt that it came to, and later counts those after it that were served.
	seq, later uint64
	// nextTest is when a call may test the present pause, or zero for never, and gap
	// the time from then to the test after.
	nextTest policy.Instant
	gap      time.Duration
	// Hints are private until privateUntil. Until trustedUntil they are expected to hold
	// for all, and a pause is tested only late enough for one test to confirm that.
	privateUntil, trustedUntil policy.Instant
}

// Fields encodes or decodes h.
func (h *Hints) Fields(c *stored.Codec) {
	for _, t := range [...]*policy.Instant{&h.from, &h.until, &h.nextTest, &h.privateUntil, &h.trustedUntil} {
		stored.Int(c, t)
	}
	stored.Int(c, &h.gap)
	stored.Int(c, &h.seq)
	stored.Int(c, &h.later)
}

// Private reports whether hints have lately been shown not to hold for all.
func (h *Hints) Private(now policy.Instant) bool { return now < h.privateUntil }

// doubts reports whether hints are open to doubt under p. A textbook breaker, and one
// whose calls do not wait, take them at their word.
func doubts(p *policy.Policy) bool { return p.WhenOpen == policy.Wait && p.Breaker.On.IsZero() }

// Hint notes a hint that has come to t, and reports whether that lengthens the pause.
func (c *Circuit) Hint(p *policy.Policy, t *policy.Ticket, hint time.Duration, now policy.Instant) bool {
	h, ends := &c.Hints, now.Add(hint)
	again := t.At > h.from && now < h.until.Add(hintMemory) // It left after the last one had come.
	switch {
	case now >= h.until:
		h.from, h.until, h.seq, h.later = now, ends, t.Seq, 0
	case now.Sub(h.from) > 2*hintRounding && ends.Sub(h.until).Abs() <= hintRounding:
		// Hints that count down to one moment show a limit that holds for all.
		h.privateUntil, h.trustedUntil, h.nextTest = 0, now.Add(hintMemory), 0
		again, h.later = false, laterServed
	}
	if doubts(p) && !c.Open && h.Private(now) || ends <= c.PausedUntil {
		return false
	}

	switch tested := now < c.PausedUntil && h.nextTest != 0; {
	case hint > longPause && !tested:
		h.nextTest, h.gap = now.Add(QuotaProbe), QuotaProbe
	case again && doubts(p) && !tested:
		h.beginTests(now)
	case !tested:
		h.nextTest = 0
	}
	c.countHalfOpen(now)
	c.PausedUntil = ends
	return true
}

func (h *Hints) beginTests(now policy.Instant) {
	first := firstTest
	if now < h.trustedUntil {
		first = 3 * hintRounding
	}
	h.nextTest, h.gap = now.Add(first), 2*first
}

// testsPause reports whether a call under p may leave now, to test a pause.
func (c *Circuit) testsPause(p *policy.Policy, now policy.Instant) bool {
	h := &c.Hints
	return h.nextTest != 0 && now >= h.nextTest && (doubts(p) && !c.Open || c.PausedUntil.Sub(h.from) > longPause)
}

// Send notes that an attempt leaves, which is a test if there is a pause.
func (c *Circuit) Send(now policy.Instant) {
	if h := &c.Hints; now < c.PausedUntil && h.nextTest != 0 {
		h.nextTest, h.gap = now.Add(h.gap), min(2*h.gap, QuotaProbe)
	}
}

// RefuteHint notes that t has been served. If it left while a hint said to wait, that
// hint was not meant for all. It reports whether a pause has been lifted.
func (c *Circuit) RefuteHint(t *policy.Ticket, now policy.Instant) (lifted bool) {
	h := &c.Hints
	if now < c.PausedUntil && h.nextTest == 0 && t.Seq > h.seq && h.until.Sub(h.from) > shortPause && h.later < laterServed {
		if h.later++; h.later == laterServed {
			h.beginTests(now)
		}
	}
	// A hint may have been rounded up, so its last quarter proves nothing.
	if !t.TestsPause && (t.At < h.from.Add(firstTest) || t.At >= h.until.Add(-h.until.Sub(h.from)/4)) {
		return false
	}
	// Renewing this at every success would make every success a change to agree on.
	if h.privateUntil.Sub(now) < hintMemory/2 {
		h.privateUntil, h.trustedUntil = now.Add(hintMemory), 0
	}
	if lifted = now < c.PausedUntil; lifted {
		c.countHalfOpen(now)
		c.PausedUntil, h.nextTest, h.until = now, 0, now
	}
	return lifted
}
