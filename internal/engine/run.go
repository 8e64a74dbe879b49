package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// Call describes what a caller asks for.
type Call struct {
	Size policy.Size
	// Repeatable says that it may be sent again after an attempt that failed,
	// and so may have been carried out.
	Repeatable bool
	// Once says that it cannot be sent twice at all, like a streamed upload.
	Once bool
	// Waited is time that it has spent waiting already, which counts toward MaxWait.
	Waited time.Duration
	// OnWait, if set, is told each time that the call begins to wait. It must
	// not block.
	OnWait func(Wait)
}

// Reply is what came of one attempt.
type Reply struct {
	policy.Result
	// Message is the dependency's own words, free of secrets, for refusals to
	// quote. It never reaches the state.
	Message string
	// Open marks a success that is still arriving. Its first content has come,
	// and the sender owes a call of [Attempt.Finish].
	Open bool
}

// Sender makes one attempt.
type Sender func(ctx context.Context, a *Attempt) Reply

// Report is what a call cost.
type Report struct {
	Attempts int
	Waited   time.Duration
}

// Run makes a call through send, as often and as soon as the policy allows. A
// nil error means that the last attempt's reply, whatever its outcome, is the
// call's answer. Any other is a [*Refusal], [ErrClosed] or the context's.
func (d *Dependency) Run(ctx context.Context, c Call, send Sender) (Report, error) {
	r := d.newRun(ctx, &c)
	defer r.end()
	err := r.loop(send)
	return r.report, err
}

// run is one call under way.
type run struct {
	ctx    context.Context
	dep    *Dependency
	caller Caller
	call   policy.Call
	onWait func(Wait)
	report Report

	since     policy.Instant // its place in line
	throttled bool           // whether the last attempt was, so that it keeps that place
	spent     bool           // whether it is waiting for a quota's reset

	ending  state.Counter // the counter that the call ends in
	ongoing bool          // an open attempt will count it instead

	// mu guards the time spent waiting, which the queue reads.
	mu        sync.Mutex
	budget    time.Duration // left for waiting, before the present wait
	waitBegan time.Time     // zero between waits
}

func (d *Dependency) newRun(ctx context.Context, c *Call) *run {
	caller := CallerFrom(ctx)
	caller.Agent = cmp.Or(caller.Agent, d.engine.agent)
	caller.Priority = min(max(caller.Priority, policy.Low), policy.High)
	return &run{
		ctx: ctx, dep: d, caller: caller, onWait: c.OnWait,
		call:   policy.Call{ID: newID(), Size: c.Size, Repeatable: c.Repeatable, Once: c.Once},
		budget: d.policy.MaxWait - c.Waited,
		ending: state.Calls(policy.CallersFault),
	}
}

func (r *run) loop(send Sender) error {
	for {
		if err := context.Cause(r.ctx); err != nil {
			return r.fail(err)
		}
		ticket, err := r.dep.turn(r)
		if err != nil {
			return r.fail(err)
		}
		r.report.Attempts++
		a := &Attempt{run: r, ticket: ticket}
		reply := a.send(send)
		if done, err := r.conclude(a, &reply); done {
			return err
		}
	}
}

// conclude settles an attempt, and either ends the call or waits out its backoff.
func (r *run) conclude(a *Attempt, reply *Reply) (done bool, err error) {
	d := r.dep
	if reply.Outcome == policy.OK && reply.Open {
		r.ongoing = true
		a.open(reply)
		return true, nil
	}
	if reply.Unreached && !d.everAnswered() {
		// Most likely the URL is wrong, which says nothing about any circuit.
		a.settle(&Reply{Result: policy.Result{Outcome: policy.CallersFault}})
		return true, r.fail(&Refusal{Code: Unreachable, Dependency: d.name, Message: reply.Message})
	}

	_, shut := a.settle(reply)
	r.ending = state.Calls(reply.Outcome)
	if reply.Outcome == policy.OK {
		return true, nil
	}
	if err := context.Cause(r.ctx); err != nil {
		return true, err
	}
	backoff, again := r.call.Retry(d.policy, &reply.Result, rand.Float64())
	r.throttled, r.spent = reply.Outcome == policy.Throttled, reply.Outcome == policy.Spent
	if !again || r.spent && reply.Hint > r.patience() {
		return true, nil
	}
	if shut {
		// The cooldown is the backoff, and the queue knows what to do about it.
		if backoff = reply.Hint; r.spent || d.policy.WhenOpen == policy.Fail {
			backoff = 0
		}
	}
	if err := r.backOff(backoff, reply); err != nil {
		return true, r.fail(err)
	}
	return false, nil
}

// backOff waits for backoff after reply, if the call has the patience.
func (r *run) backOff(backoff time.Duration, reply *Reply) error {
	if backoff == 0 {
		return nil
	}
	reason := policy.Backoff
	if reply.Hint >= backoff {
		reason = policy.Hinted
	}
	if backoff > r.patience() {
		return &Refusal{
			Code: WaitExceeded, Dependency: r.dep.name, Reason: reason,
			RetryAfter: backoff, Status: reply.Status, Message: reply.Message,
		}
	}
	defer r.wait(reason, time.Now().Add(backoff))()
	timer := time.NewTimer(backoff)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-r.dep.engine.done:
		return ErrClosed
	}
}

// patience returns how much longer the call may wait.
func (r *run) patience() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	left := r.budget
	if !r.waitBegan.IsZero() {
		left -= time.Since(r.waitBegan)
	}
	if deadline, ok := r.ctx.Deadline(); ok {
		// Just past the deadline, so that a wait which reaches it ends in the
		// context's own error.
		left = min(left, time.Until(deadline)+time.Millisecond)
	}
	return left
}

// wait marks the beginning of a wait, and returns the function that ends it. A
// wait for a turn is for whatever holds the queue up at the time.
func (r *run) wait(reason policy.Reason, until time.Time) (end func()) {
	w := &pending{r.dep, Wait{r.caller.Agent, r.dep.name, reason, time.Now(), until}}
	r.mu.Lock()
	r.waitBegan = w.Since
	r.mu.Unlock()
	w.Since = w.Since.Add(-r.report.Waited)
	r.dep.engine.waits.add(w)
	if r.onWait != nil {
		r.onWait(w.now())
	}
	return func() {
		r.dep.engine.waits.remove(w)
		r.mu.Lock()
		defer r.mu.Unlock()
		waited := time.Since(r.waitBegan)
		r.budget, r.waitBegan = r.budget-waited, time.Time{}
		r.report.Waited += waited
	}
}

// fail notes how a call that err ends is to be counted.
func (r *run) fail(err error) error {
	r.ending = state.Refused
	if r.ctx.Err() != nil {
		r.ending = state.Calls(policy.CallersFault)
	}
	return err
}

// end counts the call.
func (r *run) end() {
	d, e := r.dep, r.dep.engine
	e.calls.Add(1)
	if !r.ongoing {
		d.countCall(r.ending)
	}
	if retries := uint64(max(r.report.Attempts-1, 0)); retries > 0 {
		d.count(state.Retries, retries)
		e.retries.Add(retries)
	}
	if waited := r.report.Waited; waited > 0 {
		d.count(state.Waits, 1)
		d.count(state.WaitedMicroseconds, uint64(waited.Microseconds()))
		e.waited.Add(1)
		e.waitedFor.Add(uint64(waited))
	}
}

func (d *Dependency) countCall(ending state.Counter) {
	d.count(ending, 1)
	if ending != state.Calls(policy.OK) && ending != state.Calls(policy.CallersFault) {
		d.engine.errors.Add(1)
	}
}
