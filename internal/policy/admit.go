package policy

import (
	"math"
	"time"
)

// Reason is why a call may not leave yet.
type Reason uint8

// The reasons. From Outage on, the circuit is open.
const (
	Admitted Reason = iota // none: it may
	Turn                   // a limit, or calls that came first
	Backoff                // its own last attempt came to nothing
	Hinted                 // the dependency asked everyone to wait
	Outage                 // the dependency is down, or refuses everything
	Quota                  // credit or a long-term cap is spent
	Held                   // someone tripped the circuit by hand
)

// String completes the words "waiting for".
func (r Reason) String() string {
	return [...]string{
		"nothing", "a turn under the limit", "a retry", "the pause that the provider asked for",
		"an outage to end", "the quota to return", "a hold to be lifted",
	}[r]
}

// Open reports whether the reason is an open circuit.
func (r Reason) Open() bool { return r >= Outage }

// Verdict is the answer to a call that asks to leave.
type Verdict struct {
	Reason Reason
	// Wait is how long until asking again could help, unless the record changes.
	Wait time.Duration
	// AtLeast is how long the call will wait whatever others do.
	AtLeast time.Duration
	// Gap is the time from one turn to the next, where that is known.
	Gap time.Duration
	// Others is how many calls wait in other processes.
	Others int
	// Status is the HTTP status that opened the circuit, if one did.
	Status int
	// Futile says that the circuit is open for a spent quota whose reset is
	// unknown, so that waiting is not worth the caller's while.
	Futile bool
}

// Ticket is an attempt's leave to go, which it hands back with its result.
type Ticket struct {
	seq      uint64
	at       Instant
	others   int // attempts in flight as it left
	canary   bool
	bypassed bool // it left while the record was calm, and has no number of its own
	passed   bool // its first content has been counted
	stalled  bool // it has been counted as failed already
	blind    bool // it left before any limit had been announced
	oversize bool // it is far over an announced limit, and left for the dependency to judge
	cost     cost
	drawn    cost // by all attempts up to this one
	near     cost // by those that left just before it
}

// Canary reports whether the attempt tests an open circuit.
func (t *Ticket) Canary() bool { return t.canary }

// Fit is whether a request can ever get under the limits on tokens.
type Fit uint8

// The fits.
const (
	Fits Fit = iota
	// Doubtful is far over an announced limit. Most of it may be cached, which
	// only the dependency can tell, so it should be sent without queueing.
	Doubtful
	// Never is over a configured limit.
	Never
)

// Fit judges a request of size s.
func (r *Record) Fit(p *Policy, s Size) Fit {
	c := r.tokens.estimate(s)
	if limit := p.Limits.Tokens.N; limit > 0 && c[usedTokens] > float64(limit) {
		return Never
	}
	if r.meters.oversize(&c) {
		return Doubtful
	}
	return Fits
}

// Admit lets c leave if it may at clock, taking its turn and its tokens. me is
// the asking process as it stands before c leaves, with c as its best waiter.
// A Verdict other than Admitted changes nothing that matters.
func (r *Record) Admit(p *Policy, c *Call, me *Presence, clock Instant) (Ticket, Verdict) {
	now := r.time(clock)
	t := Ticket{seq: r.sent + 1, at: now, cost: r.tokens.estimate(c.Size)}
	crowd := r.line.crowd(me, r.sent, now)
	t.others = crowd.inFlight
	var v Verdict
	if t.canary, v = r.circuit.admit(p, c, &r.line, crowd.fresh, now); v.Reason != Admitted {
		return t, v
	}
	if t.canary {
		crowd.ahead, crowd.tokens = 0, 0 // Any call will do, and nobody else can leave.
	}
	r.meters.prepare(&p.Limits, now)
	r.silent.fade(now)
	t.blind = !r.meters.anyAnnounced()
	if t.oversize = r.meters.oversize(&t.cost); t.oversize {
		t.cost = cost{Requests: 1, usedTokens: t.cost[usedTokens]}
	}
	if v = r.pace(p, &t, &crowd, now); v.Reason != Admitted {
		v.Others = crowd.waiting - int(me.Waiting)
		return t, v
	}

	r.touched = now
	r.sent++
	r.recent = r.recent*math.Exp(-now.Sub(r.lastSent).Seconds()) + 1
	drawn := t.cost.times(r.share())
	r.tokens.draw(&t, &drawn, now.Sub(r.lastSent))
	r.freeSlots = uint32(max(r.slots(p, now)-crowd.inFlight-1, 0))
	r.lastSent = now
	r.trail.add(int(r.share()), now)
	if t.canary {
		r.circuit.lease(me.Process, t.seq, &r.line, now)
	}
	r.meters.take(&p.Limits, &drawn, now)
	r.silent.take(&r.trail, &crowd, !c.Fresh(), now)
	r.ramp.take(now)
	return t, Verdict{}
}

// pace holds a call back until there is allowance for it and for every waiter
// ahead of it. So a waiter is never overtaken at its own cost, yet nobody has to
// wait for it to wake.
func (r *Record) pace(p *Policy, t *Ticket, crowd *crowd, now Instant) Verdict {
	own, v := &t.cost, Verdict{Reason: Turn}
	for i := range r.meters.n {
		m := &r.meters.all[i]
		if !m.binds(&p.Limits) || own[m.counts()] == 0 {
			continue
		}
		need, before := own[m.counts()], crowd.tokens
		if m.unit == Requests || m.unit == OutputTokens {
			before = float64(crowd.ahead) * need
		}
		alone := m.wait(need, 0, now)
		if alone > longWait && !m.configured && now.Sub(r.lastSent) >= quotaProbe {
			continue // An allowance can return early, and only a reply would tell.
		}
		v.Wait = max(v.Wait, m.wait(need, before, now))
		v.Gap = max(v.Gap, m.gap(need))
		if crowd.inFlight == 0 { // Otherwise a reply may yet correct the level.
			v.AtLeast = max(v.AtLeast, alone)
		}
	}
	v.Wait = max(v.Wait, r.silent.wait(&r.trail, crowd.ahead, now), r.ramp.wait(crowd.ahead, now))
	v.Gap = max(v.Gap, r.silent.gap())

	if slots := r.slots(p, now); crowd.inFlight+crowd.ahead >= slots {
		// No time is known at which a slot comes free, so look often, next to
		// the time that calls take or that the slots have been full, and less often
		// from further back.
		poll := clamp(max(r.latency, now.Sub(r.lastSent))/200, time.Millisecond, 20*time.Millisecond)
		v.Wait = max(v.Wait, poll*time.Duration(max(crowd.ahead, 1)))
		v.Gap = max(v.Gap, r.latency/time.Duration(slots))
	}
	if v.Wait <= 0 {
		return Verdict{}
	}
	return v
}

// slots returns how many attempts may be in flight.
func (r *Record) slots(p *Policy, now Instant) int {
	slots := min(r.meters.slots(), r.silent.slots(r.latency, now.Sub(r.lastSent), now))
	if p.Limits.Concurrency > 0 {
		slots = min(slots, p.Limits.Concurrency)
	}
	return max(slots/(int(r.others)+1), 1)
}

// longWait is the wait for an announced allowance past which it is treated like
// a spent quota, and tested now and then.
const longWait = 10 * time.Minute
