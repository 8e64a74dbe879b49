package engine

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/promptcache"
	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/tracing"
	"github.com/weir/weir/internal/watch"
)

// Call describes what a caller asks for.
type Call struct {
	Size policy.Size
	// Prompt identifies what a model is given to read.
	Prompt policy.Prompt
	// Tariff is how a model charges for it. A call with none has no cost, and draws on no budget.
	Tariff *spend.Tariff
	// Streamed says that the answer comes a little at a time.
	Streamed bool
	// ClientTimeout is how long the caller is expected to wait for an answer to begin,
	// if that is known.
	ClientTimeout time.Duration
	// Repeatable says that it may be sent again after an attempt that failed,
	// and so may have been carried out.
	Repeatable bool
	// Once says that it cannot be sent twice at all, like a streamed upload.
	Once bool
	// Waited is time that it has spent waiting already, which counts toward MaxWait.
	Waited time.Duration
	// Arrived, if set, is when the caller first made the call, and gives it that place
	// in the queue. It is for a call that weir has sent away to come again.
	Arrived time.Time
	// OnWait, if set, is told each time that the call begins to wait. It must
	// not block.
	OnWait func(Wait)

	// Group, if set, holds the limits that the dependency shares with others, as the
	// tools of one MCP server do. The call takes a turn there too, and its
	// throttles are counted there.
	Group *Dependency
	// Cap, if set, has configured limits that the call must also get under, such as
	// a limit on fallbacks. It is told of nothing but usage.
	Cap *Dependency
	// Upstream, if set, is a second cap, with the limits of the dependency's whole upstream.
	Upstream *Dependency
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
	err := r.loop(send)
	r.countEnd()
	r.countCaller(r.report)
	return r.report, err
}

// run is one call under way on one dependency.
type run struct {
	ctx    context.Context
	dep    *Dependency
	caller Caller
	call   policy.Call
	tariff *spend.Tariff
	onWait func(Wait)
	group  *run
	caps   []*run
	report Report
	// joined says that weir found the group, which is then not [Call.Group].
	joined   bool
	streamed bool // as in call, which needs the dependency's mutex

	conversation conversation
	followLeft   time.Duration // how much longer it may wait for a leader
	givesUp      time.Time     // when its caller is expected to stop waiting

	last    Reply          // of the last attempt
	resumes time.Time      // when its backoff is over
	slow    bool           // the last attempt took longer than fallbackAfter
	since   policy.Instant // the call's place in the queue
	arrived time.Time      // see [Call.Arrived]

	// moveOn says when the call would rather try another tier than wait, and
	// fallbackAfter is for how long in all it waits before that.
	moveOn        moveOn
	fallbackAfter time.Duration
	// betterElsewhere is set for a call to a member of a pool. It reports whether the call
	// should leave for another member, and not go on waiting for this one.
	betterElsewhere func() bool

	begun  bool
	ending state.Counter // the counter that the call ends in
	err    error         // what ended it, if that was not a reply
	// asTier says that the call belongs to another dependency, which counts it whatever
	// happens. This one counts it only if it answers.
	asTier bool
	share  *watch.SampledSet // see [run.callerRow]

	// mu guards the time spent waiting, which the queue reads.
	mu        sync.Mutex
	budget    time.Duration // left for waiting, before the present wait
	waiting   bool
	waitBegan time.Duration // by the awakeClock
}

func (d *Dependency) newRun(ctx context.Context, c *Call) *run {
	caller := CallerFrom(ctx)
	caller.Agent = cmp.Or(caller.Agent, d.engine.agent)
	caller.Priority = min(max(caller.Priority, policy.Low), policy.High)
	r := &run{
		ctx: ctx, dep: d, caller: caller, tariff: c.Tariff, streamed: c.Streamed, onWait: c.OnWait, arrived: c.Arrived,
		call: policy.Call{
			ID: newID(), Agent: xxhash.Sum64String(caller.Agent) | 1,
			Size: c.Size, Streamed: c.Streamed, Repeatable: c.Repeatable, Once: c.Once,
		},
		budget: d.policy.MaxWait - c.Waited,
	}
	if len(c.Prompt) > 0 {
		var askedAgo time.Duration
		if r.conversation, askedAgo = d.newConversation(c.Prompt); askedAgo > 0 && r.arrived.IsZero() {
			r.arrived = time.Now().Add(-askedAgo) // A client's own retry keeps its place.
		}
		r.followLeft = promptcache.LongestFollow
		r.givesUp = time.Now().Add(cmp.Or(c.ClientTimeout, usualClientTimeout))
		if deadline, ok := ctx.Deadline(); ok && deadline.Before(r.givesUp) {
			r.givesUp = deadline
		}
	}
	if c.Group != nil {
		r.group = r.runAt(c.Group)
	}
	for _, limits := range [...]*Dependency{c.Cap, c.Upstream} {
		if limits != nil {
			r.caps = append(r.caps, r.runAt(limits))
		}
	}
	return r
}

// joinGroup has the call follow its dependency into or out of a group.
func (r *run) joinGroup() {
	if r.dep.id.URL == "" {
		return
	}
	switch group := r.dep.sharedLimits(); {
	case group == nil && r.joined:
		r.group, r.joined = nil, false
	case group != nil && (r.group == nil || r.joined && r.group.dep != group):
		r.group, r.joined = r.runAt(group), true
	}
}

// runAt returns the call as it is at its group or at one of its caps.
func (r *run) runAt(d *Dependency) *run {
	return d.newRun(r.ctx, &Call{Size: r.call.Size, OnWait: r.onWait, Arrived: r.arrived})
}

// loop sends the call until it is answered or refused, or moves on to another tier.
func (r *run) loop(send Sender) error {
	r.countStart()
	for {
		err := context.Cause(r.ctx)
		if err == nil {
			err = r.backOff()
		}
		var a *Attempt
		if err == nil {
			a, err = r.admitWithFunds()
		}
		if err != nil {
			return r.fail(err)
		}
		if done, err := r.conclude(r.send(a, send)); done {
			return err
		}
	}
}

// send makes the attempt a, and leaves its reply in r.last. It returns the attempt that
// the reply belongs to, which may be a hedge.
func (r *run) send(a *Attempt, send Sender) *Attempt {
	r.report.Attempts++
	a.canary = a.ticket.Canary
	a.left, a.span = time.Now(), r.traceAttempt(tracing.Send{Canary: a.canary})
	if r.last = a.send(send); a.replacement == nil {
		return a
	}
	r.report.Attempts++
	return a.replacement
}

// admit returns the next attempt, once it has had its turn everywhere.
func (r *run) admit() (*Attempt, error) {
	if a, err := r.admitAtCapsFirst(); a != nil || err != nil {
		return a, err
	}
	for {
		a, err := r.dep.turn(r)
		if err != nil {
			return nil, err
		}
		waited := r.report.Waited
		r.joinGroup()
		if a.group, err = r.turnAt(r.group); err == nil {
			err = a.takeCaps()
		}
		// The circuit may have opened while the call waited at its group or its caps.
		if err == nil && (r.report.Waited == waited || a.ticket.Canary || !r.dep.circuitOpen(r)) {
			return a, nil
		}
		if a.refund(); err != nil {
			return nil, err
		}
	}
}

// turnAt takes a turn at r's group or at one of its caps, unless other is nil. The wait
// counts as r's own.
func (r *run) turnAt(other *run) (*Attempt, error) {
	if other == nil {
		return nil, nil
	}
	other.budget, other.moveOn, other.fallbackAfter, other.report = r.budget, r.moveOn, r.fallbackAfter, r.report
	other.last.Outcome, other.call.HasTier, other.betterElsewhere = r.last.Outcome, r.call.HasTier, r.betterElsewhere
	other.conversation, other.givesUp = r.conversation, r.givesUp
	a, err := other.dep.turn(other)
	r.budget, r.report = other.budget, other.report
	return a, err
}

// conclude settles an attempt whose reply is r.last, and either ends the call or
// sets its backoff.
func (r *run) conclude(a *Attempt) (done bool, err error) {
	d, reply := r.dep, &r.last
	if reply.Outcome == policy.OK && reply.Open {
		r.ending = ongoing
		a.firstContent(reply)
		return true, nil
	}
	if reply.Unreached && !d.everAnswered() {
		// Most likely the URL is wrong, which says nothing about any circuit.
		a.span.End(&reply.Result)
		a.release()
		r.counters().Add(state.Attempts(reply.Outcome), 1)
		return true, r.fail(&Refusal{Code: Unreachable, Dependency: d.name, Message: reply.Message})
	}

	a.settle(reply)
	r.ending = state.Calls(reply.Outcome)
	if reply.Outcome == policy.OK {
		return true, nil
	}
	if err := context.Cause(r.ctx); err != nil {
		return true, err
	}
	backoff, again := r.call.Retry(d.policy, &reply.Result, rand.Float64())
	if !again || reply.Outcome == policy.Spent && reply.Hint > r.waitLeft() {
		return true, nil
	}
	r.resumes, r.slow = time.Now().Add(backoff), !a.left.IsZero() && time.Since(a.left) > r.fallbackAfter
	return false, nil
}

// ongoing is the ending of a call that its open attempt will count.
const ongoing = ^state.Counter(0)

// fail notes how a call that err ends is to be counted.
func (r *run) fail(err error) error {
	r.ending, r.err = state.Refused, err
	r.conversation.unanswered()
	// An entry point may end a wait with a refusal of its own, as the context's cause.
	if _, refused := errors.AsType[*Refusal](err); !refused && r.ctx.Err() != nil {
		r.ending = state.Calls(policy.CallersFault)
	}
	return err
}
