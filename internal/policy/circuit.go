package policy

import "time"

const (
	// leaseTime is the longest that a canary keeps others from trying.
	leaseTime = 30 * time.Second
	// canaryPoll is how often a call behind another process's canary looks again.
	canaryPoll = 20 * time.Millisecond
	// quotaProbe is the time between canaries while a quota is spent.
	quotaProbe = time.Minute
	// relapseWithin is how soon after closing a trip continues the same outage.
	relapseWithin = 10 * time.Second
	// A cooldown is jittered by a factor between these. A late canary costs every
	// waiting call, and an early one only itself.
	leastJitter, mostJitter = 0.85, 1.05
)

// circuit says whether calls may leave at all. Once open, it is half-open from
// until on.
type circuit struct {
	open    bool
	billing bool    // open for the whole account's credit
	cause   Outcome // of the last trip
	status  uint16
	epoch   uint64

	// culprit is the one call whose throttles opened the circuit, until another
	// confirms them. The circuit is open for that call alone.
	culprit uint64

	until  Instant // the end of the cooldown
	paused Instant // the end of the latest hint, which holds even when closed
	held   Instant // the end of a trip by hand
	resets Instant // when a spent quota returns, if known

	changed Instant       // when it last opened or closed
	down    time.Duration // how long the outage had lasted by then
	openFor time.Duration // in total, up to then
	trips   uint64

	halfOpenFor time.Duration // in total, up to accrued
	accrued     Instant

	leases  [MaxProbes]lease
	breaker breaker
}

// lease is a canary's claim on a half-open circuit.
type lease struct {
	process uint64
	seq     uint64
	until   Instant
}

func (l *lease) live(in *line, now Instant) bool {
	return now < l.until && in.present(l.process, now)
}

// current reports whether t left since the circuit last opened or closed.
func (c *circuit) current(t *Ticket) bool { return t.seq > c.epoch }

func (c *circuit) quiet(now Instant) bool {
	return !c.open && now >= c.paused && c.breaker.quiet()
}

// admit decides whether the circuit lets a call by, and whether as a canary.
// fresh says that some call which has not failed is waiting.
func (c *circuit) admit(p *Policy, call *Call, in *line, fresh bool, now Instant) (canary bool, v Verdict) {
	if v = c.verdict(now); v.Reason == Admitted || v.Reason == Hinted {
		return false, v
	}
	if v.Reason == Outage && c.culprit != 0 && c.culprit != call.ID && now >= c.paused {
		return false, Verdict{}
	}
	if v.Wait > 0 {
		return false, v
	}
	canaries := 0
	for i := range c.leases {
		if c.leases[i].live(in, now) {
			canaries++
		}
	}
	if canaries < p.Breaker.Probes && (call.Fresh() || !fresh) {
		return true, Verdict{}
	}
	v.Wait, v.AtLeast = canaryPoll, 0
	return false, v
}

// verdict is what the circuit says to any call. Half-open, it has a Reason but
// no Wait.
func (c *circuit) verdict(now Instant) Verdict {
	wait := max(c.paused.Sub(now), 0)
	if !c.open {
		if wait == 0 {
			return Verdict{}
		}
		return Verdict{Reason: Hinted, Wait: wait, AtLeast: wait}
	}
	wait = max(wait, c.until.Sub(now), c.held.Sub(now))
	v := Verdict{Reason: Outage, Wait: wait, AtLeast: wait, Status: int(c.status)}
	switch {
	case now < c.held:
		if v.Reason = Held; wait > Forever/2 {
			v.AtLeast = 0 // It lasts until someone resets it, which may be at any time.
		}
	case c.cause == Spent:
		v.Reason, v.Futile = Quota, c.resets == 0
		v.AtLeast = max(wait, c.resets.Sub(now))
	}
	return v
}

func (c *circuit) lease(process, seq uint64, in *line, now Instant) {
	for i := range c.leases {
		if !c.leases[i].live(in, now) {
			c.leases[i] = lease{process, seq, now.Add(leaseTime)}
			return
		}
	}
}

func (c *circuit) release(t *Ticket) {
	for i := range c.leases {
		if t.canary && c.leases[i].seq == t.seq {
			c.leases[i] = lease{}
		}
	}
}

// pass counts a success, and reports whether it closed the circuit.
func (c *circuit) pass(t *Ticket, sent uint64, now Instant) bool {
	if !c.current(t) {
		return false
	}
	if c.open && now >= c.held && (t.canary || c.culprit != 0) {
		c.close(sent, now)
		return true
	}
	c.breaker.served(t.seq)
	return false
}

// judge counts anything but a success, and reports whether it opens the circuit
// or keeps it open for another cooldown.
func (c *circuit) judge(p *Policy, t *Ticket, e *evidence, current bool, now Instant) bool {
	c.release(t)
	switch {
	case e.res.Outcome == Spent:
		return current || c.open && c.cause != Spent
	case !current:
		return false
	case c.open:
		return (t.canary || c.culprit != 0) && counts(&p.Breaker, e.res)
	}
	return c.breaker.count(p, e, now)
}

// trip opens the circuit, or starts a new epoch of one that is open.
func (c *circuit) trip(sent uint64, cause Outcome, status int, now Instant) {
	if c.accrue(now); !c.open {
		if now.Sub(c.changed) > relapseWithin || cause == Throttled {
			c.down = 0
		}
		if since := c.breaker.since(cause); since != 0 {
			c.down += now.Sub(since)
		}
		c.open, c.changed = true, now
		c.trips++
	}
	c.epoch, c.cause, c.status = sent, cause, uint16(clamp(status, 0, 999))
	c.leases = [MaxProbes]lease{}
}

// cool sets the time of the next canary, after e has tripped the circuit.
func (c *circuit) cool(p *Policy, e *evidence, wasOpen bool, chance float64, now Instant) {
	if !wasOpen && c.cause == Throttled && p.Breaker.On.IsZero() {
		c.culprit = c.breaker.throttles.only
	}
	if c.culprit != e.call.ID || c.cause != Throttled {
		c.culprit = 0
	}
	c.billing, c.resets = e.res.Billing, 0

	b := &p.Breaker
	third := clamp((c.down+now.Sub(c.changed))/3, b.Cooldown, b.MaxCooldown)
	cooldown := clamp(scale(third, leastJitter+chance*(mostJitter-leastJitter)), b.Cooldown, b.MaxCooldown)
	if c.cause == Spent {
		cooldown = quotaProbe
		if e.res.Hint > 0 {
			cooldown, c.resets = min(cooldown, e.res.Hint), now.Add(min(e.res.Hint, Forever))
		}
	}
	c.until = max(c.until, now.Add(cooldown))
}

func (c *circuit) hold(sent uint64, d time.Duration, now Instant) {
	if c.open {
		c.trip(sent, c.cause, int(c.status), now)
	} else {
		c.trip(sent, OK, 0, now)
	}
	c.held, c.culprit = now.Add(min(d, Forever)), 0
}

// halfOpen returns all the time for which a canary could have left.
func (c *circuit) halfOpen(now Instant) time.Duration {
	if !c.open {
		return c.halfOpenFor
	}
	return c.halfOpenFor + max(now.Sub(max(c.until, c.paused, c.held, c.accrued)), 0)
}

// accrue must come before whatever ends a half-open spell.
func (c *circuit) accrue(now Instant) { c.halfOpenFor, c.accrued = c.halfOpen(now), now }

func (c *circuit) close(sent uint64, now Instant) {
	if c.accrue(now); c.open {
		lasted := now.Sub(c.changed)
		c.down, c.openFor, c.changed = c.down+lasted, c.openFor+lasted, now
	}
	*c = circuit{
		epoch: sent, paused: c.paused, changed: c.changed,
		down: c.down, openFor: c.openFor, trips: c.trips, halfOpenFor: c.halfOpenFor,
	}
}
