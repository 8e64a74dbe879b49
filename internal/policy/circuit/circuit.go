// Package circuit is the circuit breaker that all processes share. It decides
// whether calls may leave at all.
//
// A closed circuit gathers [Evidence], and opens when there is enough. An open one
// lets nothing through until its cooldown ends. It is then half-open: one call, the
// canary, may leave. If that succeeds the circuit closes, and a [SlowStart] lets
// the waiting calls go a few at a time. If it fails, a longer cooldown begins.
package circuit

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/stored"
)

const (
	// canaryTimeout is the longest that a canary keeps others from trying.
	canaryTimeout = 30 * time.Second
	// canaryPoll is how often a call behind another process's canary looks again.
	canaryPoll = 20 * time.Millisecond
	// QuotaProbe is the time between canaries while a quota is spent.
	QuotaProbe = time.Minute
	// lately is how long a success stands as evidence that the dependency is working.
	lately = 10 * time.Second
	// relapseWithin is how soon after closing a trip continues the same outage.
	relapseWithin = 10 * time.Second
	// A cooldown is jittered by a factor between these. It leans early, because a
	// late canary delays every waiting call and an early one costs only itself.
	leastJitter, mostJitter = 0.85, 1.05
)

// Circuit is the state of a circuit breaker. The zero Circuit is closed.
type Circuit struct {
	Open bool
	// Billing says that it is open because the whole account has no credit.
	Billing bool
	// Partial says that the failures which opened it could have come by chance. Patient
	// calls then go on.
	Partial bool
	// Cause and Status are those of the result that last tripped it. The Cause of
	// a trip by hand is OK.
	Cause  policy.Outcome
	Status uint16

	// Epoch is how many attempts had left when it last opened or closed. The
	// results of those attempts say nothing of what has happened since.
	Epoch uint64
	// Culprit is the ID of the one call whose refusals opened the circuit, until
	// another call is refused too. Meanwhile it is open for that call alone.
	Culprit uint64

	// CooldownEnds is when an open circuit becomes half-open.
	CooldownEnds policy.Instant
	// PausedUntil is the end of the latest hint. It stops calls even while the
	// circuit is closed.
	PausedUntil policy.Instant
	// HeldUntil is the end of a trip by hand.
	HeldUntil policy.Instant
	// QuotaResets is when a spent quota returns, or zero if that is unknown.
	QuotaResets policy.Instant

	History  History
	canaries [policy.MaxProbes]canary
	Evidence Evidence
	Hints    Hints
}

// History is what a circuit remembers when it closes.
type History struct {
	Trips uint64
	// Changed is when the circuit last opened or closed. Outage is how long the
	// latest outage had lasted by then, and OpenFor all the time spent open.
	Changed         policy.Instant
	Outage, OpenFor time.Duration
	// HalfOpenFor is all the time spent half-open, up to HalfOpenAsOf.
	HalfOpenFor  time.Duration
	HalfOpenAsOf policy.Instant
}

// canary is one attempt's claim on a half-open circuit.
type canary struct {
	process uint64
	seq     uint64
	until   policy.Instant
}

func (k *canary) inFlight(q queue.Shared, now policy.Instant) bool {
	return now < k.until && q.Sending(k.process, now)
}

// Fields encodes or decodes c, without its Evidence and Hints.
func (c *Circuit) Fields(s *stored.Codec) {
	s.Bool(&c.Open)
	s.Bool(&c.Billing)
	stored.Byte(s, &c.Cause)
	s.Require(c.Cause < policy.Outcomes)
	s.Short(&c.Status)
	stored.Int(s, &c.Epoch)
	stored.Int(s, &c.Culprit)
	stored.Int(s, &c.CooldownEnds)
	stored.Int(s, &c.PausedUntil)
	stored.Int(s, &c.HeldUntil)
	stored.Int(s, &c.QuotaResets)

	stored.Int(s, &c.History.Trips)
	stored.Int(s, &c.History.Changed)
	stored.Int(s, &c.History.Outage)
	stored.Int(s, &c.History.OpenFor)
	stored.Int(s, &c.History.HalfOpenFor)
	stored.Int(s, &c.History.HalfOpenAsOf)

	n := len(c.canaries)
	for n > 0 && c.canaries[n-1] == (canary{}) {
		n--
	}
	s.Len(&n, len(c.canaries))
	for i := range n {
		stored.Int(s, &c.canaries[i].process)
		stored.Int(s, &c.canaries[i].seq)
		stored.Int(s, &c.canaries[i].until)
	}
	s.Bool(&c.Partial)
}

// Current reports whether t left since the circuit last opened or closed.
func (c *Circuit) Current(t *policy.Ticket) bool { return t.Seq > c.Epoch }

// Healthy reports whether the circuit is closed, with no pause in force and no
// failure that a later success has yet to outweigh.
func (c *Circuit) Healthy(now policy.Instant) bool {
	return !c.Open && now >= c.PausedUntil && c.Evidence.clear()
}

// Verdict is what the circuit says to any call. When it is half-open, the verdict
// has a Reason but no Wait.
func (c *Circuit) Verdict(now policy.Instant) policy.Verdict { return c.verdict(c.PausedUntil, now) }

func (c *Circuit) verdict(pausedUntil, now policy.Instant) policy.Verdict {
	wait := max(pausedUntil.Sub(now), 0)
	if !c.Open {
		if wait == 0 {
			return policy.Verdict{}
		}
		return policy.Verdict{Reason: policy.Hinted, Wait: wait, AtLeast: wait}
	}
	wait = max(wait, c.CooldownEnds.Sub(now), c.HeldUntil.Sub(now))
	v := policy.Verdict{Reason: policy.Outage, Wait: wait, AtLeast: wait, Status: int(c.Status)}
	switch {
	case now < c.HeldUntil:
		if v.Reason = policy.Held; wait > policy.Forever/2 {
			v.AtLeast = 0 // It lasts until someone resets it, which may be at any time.
		}
	case c.Cause == policy.Spent:
		v.Reason, v.Futile = policy.Quota, c.QuotaResets == 0
		v.Reset, v.Billing = max(c.QuotaResets.Sub(now), 0), c.Billing
		v.AtLeast = max(wait, v.Reset)
	}
	return v
}

// Admit decides whether the circuit lets a call by, and whether as a canary.
// anyFresh says that some waiting call has had no unsuccessful attempt. Such a
// call makes the better canary, since it cannot be what caused the failures.
func (c *Circuit) Admit(p *policy.Policy, call *policy.Call, q queue.Shared, anyFresh bool, now policy.Instant) (asCanary bool, v policy.Verdict) {
	pausedUntil := c.PausedUntil
	if c.testsPause(p, now) {
		pausedUntil = 0
	}
	if v = c.verdict(pausedUntil, now); !v.Reason.Open() {
		return false, v
	}
	exempt := !c.OpenTo(p, call, now) && now >= pausedUntil
	if exempt && (v.Wait > 0 || !c.Partial) {
		return false, policy.Verdict{}
	}
	if v.Wait > 0 {
		return false, v
	}
	inFlight := 0
	for i := range c.canaries {
		if c.canaries[i].inFlight(q, now) {
			inFlight++
		}
	}
	if inFlight < p.Breaker.Probes && (call.Fresh() || !anyFresh) {
		return true, policy.Verdict{}
	}
	if exempt {
		return false, policy.Verdict{}
	}
	v.Wait, v.AtLeast = canaryPoll, 0
	return false, v
}

// OpenTo reports whether the circuit is open, and call is among those that it stops.
func (c *Circuit) OpenTo(p *policy.Policy, call *policy.Call, now policy.Instant) bool {
	exempt := c.Culprit != 0 && c.Culprit != call.ID || c.Partial && call.Patient(p)
	return c.Open && (now < c.HeldUntil || !exempt)
}

// SendCanary notes that a process is sending the attempt numbered seq as a canary.
func (c *Circuit) SendCanary(process, seq uint64, q queue.Shared, now policy.Instant) {
	for i := range c.canaries {
		if !c.canaries[i].inFlight(q, now) {
			c.canaries[i] = canary{process, seq, now.Add(canaryTimeout)}
			return
		}
	}
}

// Succeed counts a success, and reports whether it closed the circuit. sent is
// how many attempts have left so far.
func (c *Circuit) Succeed(t *policy.Ticket, sent uint64, now policy.Instant) (closed bool) {
	// Silence that ends in an answer was no failure after all.
	refutes := t.Stalled && c.Cause == policy.Failed && c.Status == 0
	if c.Open && now >= c.HeldUntil && (refutes || c.Current(t) && (t.Canary || c.Culprit != 0)) {
		c.Close(sent, now)
		return true
	}
	if c.Current(t) {
		c.Evidence.succeeded(t.Seq)
	}
	return false
}

// Failure is an attempt that did not succeed, whatever its outcome, along with
// the dependency's counts at that moment.
type Failure struct {
	Call   *policy.Call
	Ticket *policy.Ticket
	Result *policy.Result
	// Seq is the attempt's place in the order of sending. It is the ticket's,
	// unless that is shared with another attempt.
	Seq uint64

	// Sent and Accepted count attempts over all time, and InFlight those now.
	Sent, Accepted uint64
	InFlight       int
	// LastServed is when an attempt last began to give an answer, and OthersServed the
	// same for the attempts of other agents than the call's.
	LastServed, OthersServed policy.Instant
	// RandomThrottles is the share of attempts that are throttled at any pace.
	RandomThrottles float64
}

// Fail counts f. That may open the circuit, or keep it open for another cooldown.
// chance is uniform in [0, 1).
func (c *Circuit) Fail(p *policy.Policy, f *Failure, chance float64, now policy.Instant) {
	for i := range c.canaries {
		if f.Ticket.Canary && c.canaries[i].seq == f.Ticket.Seq {
			c.canaries[i] = canary{}
		}
	}
	found := c.judge(p, f, now)
	if found == nothing || found == partialFailure && f.Call.Patient(p) && !f.Ticket.Canary {
		return
	}
	res, culprit := f.Result, c.Culprit
	switch {
	case c.Open:
	case res.Outcome == policy.Throttled && p.Breaker.On.IsZero():
		culprit = c.Evidence.throttles.onlyCall
	case res.Outcome == policy.Spent && res.Hint == 0 && f.Call.Size.Text > 0 && now.Sub(f.LastServed) < lately:
		culprit = f.Call.ID // It may be only this request that the credit does not cover.
	}
	c.Trip(f.Sent, res.Outcome, res.Status, now)
	// The canary of a spent quota confirms it, whoever sends it.
	if culprit == f.Call.ID && (res.Outcome == policy.Throttled || res.Outcome == policy.Spent && !f.Ticket.Canary) {
		c.Culprit = culprit
	}
	c.Billing, c.Partial = res.Billing && c.Culprit == 0, found == partialFailure
	c.startCooldown(&p.Breaker, res.Hint, chance, now)
}

// judge says what f shows: whether it opens a closed circuit, or fails the test of an
// open one.
func (c *Circuit) judge(p *policy.Policy, f *Failure, now policy.Instant) finding {
	current := c.Current(f.Ticket)
	switch {
	case f.Result.Outcome == policy.Spent && (current || c.Open && (c.Cause != policy.Spent || c.Culprit != 0)):
		return outage
	case f.Result.Outcome == policy.Spent, !current:
		return nothing
	case !c.Open:
		return c.Evidence.add(p, f, now)
	case !blamesDependency(&p.Breaker, f.Result):
		return nothing
	case c.Partial:
		if found := c.Evidence.add(p, f, now); found == outage {
			return outage
		} else if f.Ticket.Canary {
			return partialFailure
		}
	case f.Ticket.Canary || c.Culprit != 0:
		return outage
	}
	return nothing
}

// blamesDependency reports whether res says that the dependency is unwell.
func blamesDependency(b *policy.Breaker, res *policy.Result) bool {
	return b.On.Has(res) || res.Outcome == policy.Throttled || res.Outcome == policy.Unavailable || res.Outcome == policy.Failed
}

// startCooldown sets the time of the next canary: after a third of the outage so
// far, so that recovery is noticed within a third of the outage's length.
func (c *Circuit) startCooldown(b *policy.Breaker, hint time.Duration, chance float64, now policy.Instant) {
	third := policy.Clamp((c.History.Outage+now.Sub(c.History.Changed))/3, b.Cooldown, b.MaxCooldown)
	cooldown := policy.Clamp(policy.Scale(third, leastJitter+chance*(mostJitter-leastJitter)), b.Cooldown, b.MaxCooldown)
	if c.QuotaResets = 0; c.Cause == policy.Spent {
		cooldown = QuotaProbe
		if hint > 0 {
			cooldown, c.QuotaResets = min(cooldown, hint), now.Add(min(hint, policy.Forever))
		}
	}
	c.CooldownEnds = max(c.CooldownEnds, now.Add(cooldown))
}

// Trip opens the circuit, or starts a new epoch of one that is open.
func (c *Circuit) Trip(sent uint64, cause policy.Outcome, status int, now policy.Instant) {
	c.countHalfOpen(now)
	if h := &c.History; !c.Open {
		if now.Sub(h.Changed) > relapseWithin || cause == policy.Throttled {
			h.Outage = 0
		}
		// The outage began with the first of the failures that led to the trip.
		if began := c.Evidence.failures.began; began != 0 && (cause == policy.Unavailable || cause == policy.Failed) {
			h.Outage += now.Sub(began)
		}
		c.Open, h.Changed = true, now
		h.Trips++
	}
	c.Epoch, c.Cause, c.Status = sent, cause, uint16(policy.Clamp(status, 0, 999))
	c.canaries, c.Culprit, c.Partial = [policy.MaxProbes]canary{}, 0, false
}

// Hold keeps the circuit open for d, with no canary.
func (c *Circuit) Hold(sent uint64, d time.Duration, now policy.Instant) {
	if c.Open {
		c.Trip(sent, c.Cause, int(c.Status), now)
	} else {
		c.Trip(sent, policy.OK, 0, now)
	}
	c.HeldUntil = now.Add(min(d, policy.Forever))
}

// Close closes the circuit, and forgets all but its History, any pause, and what it
// has learned of hints and of the usual share of failures.
func (c *Circuit) Close(sent uint64, now policy.Instant) {
	c.countHalfOpen(now)
	h := c.History
	if c.Open {
		lasted := now.Sub(h.Changed)
		h.Outage, h.OpenFor, h.Changed = h.Outage+lasted, h.OpenFor+lasted, now
	}
	*c = Circuit{Epoch: sent, PausedUntil: c.PausedUntil, History: h, Hints: c.Hints, Evidence: c.Evidence.background(sent)}
}

// halfOpenFor returns all the time in which a canary could have left.
func (c *Circuit) halfOpenFor(now policy.Instant) time.Duration {
	if !c.Open {
		return c.History.HalfOpenFor
	}
	since := max(c.CooldownEnds, c.PausedUntil, c.HeldUntil, c.History.HalfOpenAsOf)
	return c.History.HalfOpenFor + max(now.Sub(since), 0)
}

// countHalfOpen brings History.HalfOpenFor up to date. It must come before any
// change that can end a half-open period.
func (c *Circuit) countHalfOpen(now policy.Instant) {
	c.History.HalfOpenFor, c.History.HalfOpenAsOf = c.halfOpenFor(now), now
}

// View returns the circuit's part of a record's view.
func (c *Circuit) View(now policy.Instant) policy.View {
	h := &c.History
	v := policy.View{
		Verdict: c.Verdict(now), Trips: h.Trips, OpenFor: h.OpenFor, HalfOpenFor: c.halfOpenFor(now),
		Cause: c.Cause, Lasted: h.Outage,
	}
	if c.Open {
		v.State, v.Lasted = policy.Open, now.Sub(h.Changed)
		v.OpenFor += v.Lasted
		if v.Verdict.Wait == 0 {
			v.State = policy.HalfOpen
		}
	}
	return v
}
