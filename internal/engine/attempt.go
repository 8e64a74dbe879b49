package engine

import (
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// Attempt is one send, through which a Sender tells of a reply that takes time
// to arrive. Its methods are safe for concurrent use.
type Attempt struct {
	run      *run
	left     time.Time
	bypassed bool // it left on a Pass, and is not counted as in flight
	// pool and cap are the turns that it took at the call's gates, if any.
	pool, cap *Attempt

	// The dependency's mutex guards these.
	ticket  policy.Ticket
	settled bool
}

// send runs sender, and gives the attempt's slot back if that panics.
func (a *Attempt) send(sender Sender) Reply {
	returned := false
	defer func() {
		if !returned {
			a.release()
		}
	}()
	reply := sender(a.run.ctx, a)
	returned = true
	return reply
}

// Accept tells of headers that look like a success, so that the limits in them
// are followed without waiting for the body.
func (a *Attempt) Accept(readings []policy.Reading) {
	a.tell(func(r *policy.Record, t *policy.Ticket, _ *policy.Call, _ *policy.Presence, now policy.Instant) policy.Change {
		r.Accept(t, readings, now)
		return policy.Unchanged
	})
}

// Progress tells that bytes have arrived. It is cheap.
func (a *Attempt) Progress() {
	if heard := &a.run.dep.heard; !heard.Load() {
		heard.Store(true)
	}
}

// Stalled tells that nothing has arrived for [policy.StallAfter].
func (a *Attempt) Stalled() {
	a.tell(func(r *policy.Record, t *policy.Ticket, c *policy.Call, _ *policy.Presence, now policy.Instant) policy.Change {
		return r.Stall(a.run.dep.policy, c, t, rand.Float64(), now)
	})
}

// open tells of the first content of a reply that is still arriving.
func (a *Attempt) open(reply *Reply) {
	a.tell(func(r *policy.Record, t *policy.Ticket, _ *policy.Call, _ *policy.Presence, now policy.Instant) policy.Change {
		r.Accept(t, reply.Readings, now)
		return r.Pass(a.run.dep.policy, t, now)
	})
}

// Finish ends an attempt whose Reply was Open, and its call. Only the first
// call has any effect.
func (a *Attempt) Finish(res policy.Result) {
	reply, d := Reply{Result: res}, a.run.dep
	if first, _ := a.settle(&reply); first {
		a.run.over(state.Calls(reply.Outcome))
		if reply.Outcome.IsError() {
			d.engine.activity.errors.Add(1)
		}
	}
}

// nothing is a reply that says nothing about its dependency.
func nothing() *Reply { return &Reply{Result: policy.Result{Outcome: policy.CallersFault}} }

// release gives back the turns of an attempt that has nothing to tell.
func (a *Attempt) release() {
	for _, turn := range [...]*Attempt{a, a.pool, a.cap} {
		if turn != nil {
			turn.record(nothing())
		}
	}
}

// settle ends the attempt with reply, whose outcome the record may correct. It
// reports whether it was the first to, and whether a circuit is then open.
func (a *Attempt) settle(reply *Reply) (first, shut bool) {
	own, pooled := reply, reply
	if a.pool != nil && (reply.Outcome == policy.Throttled || reply.Outcome == policy.Spent) {
		own = nothing()
	} else if a.pool != nil && reply.Outcome != policy.OK {
		pooled = nothing()
	}
	if first, shut = a.record(own); !first {
		return false, false
	}
	if a.pool != nil {
		_, poolShut := a.pool.record(pooled)
		shut = shut || poolShut
	}
	if a.cap != nil {
		used := nothing()
		if reply.Outcome == policy.OK || reply.Outcome == policy.Failed {
			used.Outcome, used.Usage = policy.OK, reply.Usage
		}
		a.cap.record(used)
	}
	a.countAttempt(reply)
	return true, shut
}

// record is settle for the attempt's own dependency alone.
func (a *Attempt) record(reply *Reply) (first, shut bool) {
	d, res := a.run.dep, reply.Result
	d.mark()
	d.mu.Lock()
	if a.settled {
		d.mu.Unlock()
		return false, false
	}
	if !a.bypassed {
		d.inFlight--
	}
	if reply.Message != "" && reply.Outcome.IsError() {
		d.words = reply.Message
	}
	after := a.apply(func(r *policy.Record, t *policy.Ticket, c *policy.Call, me *policy.Presence, now policy.Instant) policy.Change {
		reply.Result = res
		change := r.Settle(d.policy, c, t, &reply.Result, me, rand.Float64(), now)
		shut = r.Circuit(now).Reason.Open()
		return change
	})
	a.settled = true
	d.mu.Unlock()

	after.billing = after.billing || reply.Billing
	a.spread(after)
	return true, shut
}

// news is something that an attempt tells the record.
type news func(*policy.Record, *policy.Ticket, *policy.Call, *policy.Presence, policy.Instant) policy.Change

func (a *Attempt) tell(n news) {
	d := a.run.dep
	d.mark()
	var after aftermath
	if d.mu.Lock(); !a.settled {
		after = a.apply(n)
	}
	d.mu.Unlock()
	a.spread(after)
}

// aftermath is what others must be told once news has changed a record.
type aftermath struct {
	billing bool // what is known of the account's credit has changed
	kind    watch.Kind
	event   string // empty unless the circuit has opened or closed
}

// apply puts n to the record. The dependency's mutex must be held.
func (a *Attempt) apply(n news) (after aftermath) {
	var (
		ticket policy.Ticket
		call   policy.Call
	)
	d := a.run.dep
	d.update(func(r *policy.Record, me *policy.Presence, now policy.Instant) {
		ticket, call = a.ticket, a.run.call
		billing := r.Billing()
		after.kind, after.event = explain(n(r, &ticket, &call, me, now), d.policy, r, now)
		after.billing = billing != r.Billing()
	})
	a.ticket, a.run.call = ticket, call
	return after
}

// spread passes after on. The dependency's mutex must not be held.
func (a *Attempt) spread(after aftermath) {
	d := a.run.dep
	if after.kind == watch.Trip {
		d.engine.activity.trips.Add(1)
	}
	if after.event != "" {
		event := watch.About(d.cell.Label(), after.kind, after.event)
		event.Agent = a.run.caller.Agent
		d.engine.sentry.Load().Record(event)
	}
	if after.billing {
		d.shareBilling()
	}
}
