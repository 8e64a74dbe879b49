package engine

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/tracing"
	"github.com/weir/weir/internal/watch"
)

// Attempt is one send. Through it a [Sender] tells how a reply that takes time to
// arrive is getting on. Its methods are safe for concurrent use.
type Attempt struct {
	run    *run
	left   time.Time
	canary bool // as in ticket, which needs the dependency's mutex
	span   *tracing.Attempt
	// group and caps are the turns that it also took at its call's group and caps.
	group *Attempt
	caps  []*Attempt
	// overdueAfter is [record.Streams.OverdueAfter], as it was when the call asked for this turn.
	overdueAfter time.Duration
	// replacement is the hedge whose reply stands for this attempt's. See [Hedged].
	replacement *Attempt
	// isOpen says that its answer was passed on while it was still arriving.
	isOpen bool
	funds  funds

	answered atomic.Bool   // its reply's headers have come
	scope    atomic.Uint64 // see [Attempt.Answered]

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

// Answered tells that the reply's headers have come. scope stands for the organisation
// and project that they name as the owner of the limits, and is zero if they name none.
func (a *Attempt) Answered(scope uint64) {
	a.answered.Store(true)
	a.scope.Store(scope)
	a.Progress()
}

// Accept tells of headers that look like a success, so that the limits in them
// are followed without waiting for the body.
func (a *Attempt) Accept(limits []policy.LimitHeaders) {
	cmp.Or(a.group, a).tell(func(r *record.Record, t *policy.Ticket, _ *policy.Call, _ *queue.Entry, now policy.Instant) record.Change {
		r.Headers(t, limits, now)
		return record.Unchanged
	})
}

// Progress tells that bytes have arrived. It is cheap.
func (a *Attempt) Progress() {
	if received := &a.run.dep.received; !received.Load() {
		received.Store(true)
	}
}

// Stalled tells that nothing has arrived for [policy.StallAfter].
func (a *Attempt) Stalled() {
	a.tell(func(r *record.Record, t *policy.Ticket, c *policy.Call, _ *queue.Entry, now policy.Instant) record.Change {
		return r.Stall(a.run.dep.policy, c, t, a.answered.Load() && !t.GaveContent, rand.Float64(), now)
	})
}

// firstContent tells of the first content of a reply that is still arriving.
func (a *Attempt) firstContent(reply *Reply) {
	a.isOpen = true
	a.span.Answering()
	a.notePrompt()
	for _, turn := range [...]*Attempt{a, a.group} {
		if turn == nil {
			continue
		}
		turn.tell(func(r *record.Record, t *policy.Ticket, c *policy.Call, _ *queue.Entry, now policy.Instant) record.Change {
			if turn == cmp.Or(a.group, a) {
				r.Headers(t, reply.Limits, now)
			}
			return r.FirstContent(turn.run.dep.policy, c, t, now)
		})
	}
}

// notePrompt adds the prompt of an attempt that is being served to the process's history.
func (a *Attempt) notePrompt() {
	if c := &a.run.conversation; c.history != nil {
		c.accepted(a.run.dep.engine.store.Now().Add(-time.Since(a.left)))
	}
}

// Finish ends an attempt whose Reply was Open, and its call. Only the first
// call has any effect.
func (a *Attempt) Finish(res policy.Result) {
	if reply := (Reply{Result: res}); a.settle(&reply) {
		a.run.countEnding(state.Calls(reply.Outcome), &reply.Result)
		if reply.Outcome.IsError() {
			a.run.dep.engine.activity.errors.Add(1)
		}
	}
}

// neutralReply returns a reply that says nothing about its dependency.
func neutralReply() *Reply { return &Reply{Result: policy.Result{Outcome: policy.CallersFault}} }

// release gives back the turns of an attempt that has nothing to tell.
func (a *Attempt) release() {
	a.span.End(&neutralReply().Result)
	a.funds.release()
	for turn := range a.turns {
		turn.settleOwn(neutralReply())
	}
}

// refund is release for an attempt that was never sent, and so has used nothing of
// any limit.
func (a *Attempt) refund() {
	for turn := range a.turns {
		turn.refundOwn()
	}
	a.release()
}

// refundOwn gives back what the attempt took from its own dependency's limits.
func (a *Attempt) refundOwn() {
	a.tell(func(r *record.Record, t *policy.Ticket, _ *policy.Call, _ *queue.Entry, now policy.Instant) record.Change {
		r.Refund(t, now)
		return record.Unchanged
	})
}

// settle ends the attempt with reply, on each dependency where it took a turn. The
// records may correct the outcome, and they set reply.CircuitOpen. It reports false
// if the attempt had ended already.
func (a *Attempt) settle(reply *Reply) bool {
	own, shared := *reply, *reply
	theirs := a.group != nil && (reply.Outcome == policy.Throttled || reply.Outcome == policy.Spent && !a.run.joined)
	// Under a group, announced limits and refusals for going over them are the group's
	// business, and any other failure is the dependency's own.
	if theirs {
		own = *neutralReply()
	} else if a.group != nil {
		if own.Limits = nil; reply.Outcome != policy.OK {
			shared = Reply{Result: policy.Result{Outcome: policy.CallersFault, Limits: reply.Limits}}
		}
	}
	if reply.Outcome == policy.OK && !a.isOpen {
		a.notePrompt()
	}
	bill := a.billFor(&reply.Result) // The record has yet to learn from this reply.
	if !a.settleOwn(&own) {
		return false
	}
	a.funds.settle(&bill)
	judged := own.Result
	if a.group != nil {
		if a.run.joined && !theirs && reply.Unserved() && !a.isOpen && len(reply.Limits) == 0 {
			a.group.refundOwn() // It has seldom reached the provider's limits.
		}
		if a.group.settleOwn(&shared); theirs {
			judged = shared.Result
		}
		judged.Usage.Free = max(judged.Usage.Free, shared.Usage.Free)
		// A circuit stands in for the backoff only if it has counted this result.
		judged.CircuitOpen = shared.CircuitOpen || own.CircuitOpen && !theirs
	}
	reply.Result = judged
	a.settleCaps(reply)
	a.countAttempt(reply, &bill)
	a.span.Billed(&bill)
	a.span.End(&reply.Result)
	return true
}

// settleOwn is settle for the attempt's own dependency alone.
func (a *Attempt) settleOwn(reply *Reply) bool {
	d, res := a.run.dep, reply.Result
	d.sample()
	d.mu.Lock()
	if a.settled {
		d.mu.Unlock()
		return false
	}
	if !a.ticket.FastPath { // Those are never counted as in flight.
		d.inFlight--
	}
	if reply.Message != "" && reply.Outcome.IsError() {
		d.lastMessage = quote{reply.Message, a.run.caller.Tenant}
	}
	effects := a.apply(func(r *record.Record, t *policy.Ticket, c *policy.Call, me *queue.Entry, now policy.Instant) record.Change {
		reply.Result = res // This function may run again, and Settle changes the result.
		return r.Settle(d.policy, c, t, &reply.Result, me, rand.Float64(), now)
	})
	a.settled = true
	d.mu.Unlock()

	effects.billing = effects.billing || reply.Billing && reply.CircuitOpen
	a.announce(effects)
	return true
}

// progress applies something that has happened to an attempt to the record. It may
// be run again, if another process changes the record first.
type progress func(*record.Record, *policy.Ticket, *policy.Call, *queue.Entry, policy.Instant) record.Change

// tell applies p, unless the attempt has ended.
func (a *Attempt) tell(p progress) {
	d := a.run.dep
	d.sample()
	var effects sideEffects
	if d.mu.Lock(); !a.settled {
		effects = a.apply(p)
	}
	d.mu.Unlock()
	a.announce(effects)
}

// sideEffects is what remains to be done once a change to a record has been stored
// and the dependency's mutex released.
type sideEffects struct {
	billing bool // what is known of the account's credit has changed
	// newScope says that replies name another owner of the limits, and contended that
	// someone else seems to be using them.
	newScope, contended bool
	kind                watch.Kind
	event               string // empty unless the circuit has opened or closed
}

// apply runs p on the record. The dependency's mutex must be held.
func (a *Attempt) apply(p progress) (effects sideEffects) {
	// p works on copies, so that it starts afresh if it is run again.
	var (
		ticket policy.Ticket
		call   policy.Call
	)
	d := a.run.dep
	d.update(func(r *record.Record, me *queue.Entry, now policy.Instant) {
		ticket, call = a.ticket, a.run.call
		billing, refused := r.Circuit.Billing, r.Refused
		scope := a.scope.Load()
		if effects.newScope = scope != 0 && scope != r.Sharing.Scope; effects.newScope {
			r.SetScope(scope, now)
		}
		effects.kind, effects.event = describeChange(p(r, &ticket, &call, me, now), d.policy, r, now)
		effects.billing = billing != r.Circuit.Billing
		effects.contended = r.Group(now) == record.Group{} && (r.Refused > refused || r.Buckets.Leak() >= ownLeak)
	})
	a.ticket, a.run.call = ticket, call
	return effects
}

// announce carries out effects. The dependency's mutex must not be held.
func (a *Attempt) announce(effects sideEffects) {
	d := a.run.dep
	if effects.kind == watch.Trip {
		d.engine.activity.trips.Add(1)
	}
	if effects.event != "" {
		event := watch.NewEvent(d.cell.Label(), effects.kind, effects.event)
		event.Agent = a.run.caller.Agent
		d.engine.monitor.Load().Record(event)
	}
	if effects.billing {
		d.shareBilling()
	}
	if effects.newScope || effects.contended {
		d.findGroup(effects.newScope)
	}
}
