package weirhttp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
)

// call is one request of a caller, from its arrival to its answer.
type call struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	start  time.Time

	target  target             // the primary, which the caller addressed
	primary sender             // makes the attempts at target
	memory  memory.Reservation // covers the request's body and its translations

	// parsed is nil until [call.generation] needs it.
	parsed *translate.Call

	client client

	// progress is all that the call shares with its timers.
	progress progress
}

// result is how a call ended.
type result struct {
	// err is a refusal, or the reason why the context ended. If it is nil, reply
	// is the call's answer, whether that is a success or not.
	err    error
	reply  reply
	report engine.Report

	// reasons says why each tier that was tried did not answer. It is nil unless
	// the call went past its primary.
	reasons []string
	// degraded is set if the answer came from a tier.
	degraded *Degradation
}

// source returns the target whose reply is the answer, or nil if there is none.
func (r *result) source() *target {
	if r.err != nil || r.reply.attempt == nil {
		return nil
	}
	return r.reply.attempt.target
}

// isComposed reports whether the answer was written by weir, and so is whole and in memory
// unless it is a stream of events.
func (r *result) isComposed() bool {
	return r.degraded != nil || r.source() != nil && r.source().translation != nil && r.reply.Outcome == policy.OK
}

// newCall reads req, whose fields it may change, and closes its body. An error
// should be passed to [Route.reject].
func (r *Route) newCall(req *http.Request, conn *connection) (*call, error) {
	c := new(call)
	c.start, c.memory, c.progress.caller = time.Now(), r.transport.memory.Reserve(), conn
	ctx, err := takeCaller(req.Context(), req.Header)
	if err == nil {
		err = r.readRequest(req, &c.memory, &c.target)
	}
	if req.Body != nil {
		_ = req.Body.Close() // All that is wanted has been read.
	}
	if err != nil {
		c.memory.Release()
		return nil, err
	}
	if r.isModel() {
		c.inlineStoredAnswers()
		c.client = newClient(req.Header, r.transport.clientTimeout)
		c.target.timeouts = c.target.timeouts.atLeast(c.client.announced)
	}
	if c.target.signedUntil = signedUntil(req.Header, c.start); !c.target.signedUntil.IsZero() {
		c.client.noPings = true // Once a stream is open, its client cannot be asked to sign again.
	}
	c.ctx, c.cancel = context.WithCancelCause(c.target.startSpan(ctx))
	c.primary = sender{target: &c.target, progress: &c.progress}
	c.progress.waitingSince = c.start
	return c, nil
}

// takeCaller removes the Weir-* headers from h, and returns a context that carries
// the agent and the priority that they name.
func takeCaller(ctx context.Context, h http.Header) (context.Context, error) {
	agent, priority := h.Get("Weir-Agent"), h.Get("Weir-Priority")
	for name := range h {
		if hasPrefixFold(name, "Weir-") {
			delete(h, name)
		}
	}
	if agent == "" && priority == "" {
		return ctx, nil
	}
	caller := engine.CallerFrom(ctx)
	caller.Agent = cmp.Or(printable(agent, maxName), caller.Agent)
	if priority != "" {
		if err := caller.Priority.UnmarshalText([]byte(printable(priority, maxName))); err != nil {
			// This is not a 400, because Claude Code would answer that by turning
			// features off and trying older models.
			return ctx, &rejection{Status: http.StatusUnprocessableEntity, Code: codeBadHeader, Message: "Weir-Priority: " + err.Error()}
		}
	}
	return engine.WithCaller(ctx, caller), nil
}

// wantsStream reports whether the caller asked for its answer as a stream of events.
func (c *call) wantsStream() bool { return c.target.Events != nil }

// run has the engine pace, send and retry the call, on its primary and then on any
// tiers. The result must be passed to [call.respond], or else its reply closed.
//
// A call may wait here for hours, along with thousands of others, and each holds a stack
// whose size is a power of two. So the functions on the way to the engine's queue keep
// large values out of their frames, and pass them by pointer.
func (c *call) run() (res *result) {
	defer func() { c.endSpan(res) }()
	var primary engine.Target
	c.describePrimary(&primary)
	res, tiers := c.runWithOthers(&primary)
	if res == nil {
		report, err := primary.Dep.Run(c.ctx, primary.Call, primary.Send)
		res = &result{err: err, report: report}
		res.reply = c.primary.last
	}
	c.conclude(res, tiers, primary.Call.Arrived)
	return res
}

// runWithOthers runs a call that has a pool or tiers, and also returns the tiers. For any
// other call it does nothing, and returns nil.
func (c *call) runWithOthers(primary *engine.Target) (*result, []tier) {
	pool, tiers := c.pool(), c.target.tiers()
	if pool == nil && len(tiers) == 0 {
		return nil, nil
	}
	return new(c.runChain(*primary, pool, tiers)), tiers
}

// describePrimary sets primary to the call as its caller addressed it.
func (c *call) describePrimary(primary *engine.Target) {
	t := &c.target
	failed, arrived := c.history()
	primary.Dep, primary.Send, primary.Call = t.dependency(), c.primary.send, t.engineCall(c.onWait)
	primary.Call.ClientTimeout, primary.Call.Arrived = c.client.timeout, arrived
	primary.Call.Repeatable, primary.Call.Once = t.repeatable && !failed, t.upload != nil
	if p := t.route.policy; t.kind == dialect.Count && t.route.hasChain {
		// Counting tokens has no tiers, but must not hold up an agent that is
		// working on one. So it may wait only for as long as FallbackAfter.
		primary.Call.Waited = max(p.MaxWait-p.FallbackAfter, 0)
	}
}

// conclude stops the call's timers, and remembers what later calls need to know of res.
// arrived is as [call.history] gave it.
func (c *call) conclude(res *result, tiers []tier, arrived time.Time) {
	t, transport := &c.target, c.target.route.transport
	c.progress.finish()
	if errors.Is(res.reply.err, errStaleSignature) {
		res.err = c.sentAway(errStaleSignature)
	}
	if _, sentAway := errors.AsType[*sentAwayError](res.err); sentAway {
		transport.places.put(t.hash(), cmp.Or(arrived, c.start), retryWindow)
	}

	switch {
	case res.degraded != nil:
		// A tier's answer is never cached, since it would displace a better one.
	case res.reply.attempt == nil:
		if t.upload != nil {
			_ = t.upload.Close() // It was never sent, so net/http has not closed it.
		}
	case res.reply.Outcome == policy.Failed && t.repeatable:
		transport.failures.put(t.hash(), struct{}{}, retryWindow)
	case res.err == nil && res.reply.attempt.target.translation == nil:
		t.cacheAnswer(&res.reply, tiers)
	}
}

// sender makes a call's attempts at one target, each when the engine allows it.
type sender struct {
	target   *target
	progress *progress
	// last is the reply to the latest attempt. It stays open until the next one,
	// since it is the call's answer if there is no next one.
	last reply
}

// send is an [engine.Sender].
func (s *sender) send(ctx context.Context, turn *engine.Attempt) engine.Reply {
	s.last.close()
	s.progress.attemptStarted(s.target)
	s.last = s.target.hedgedAttempt(ctx, turn, s.progress)
	if s.last.Outcome != policy.OK {
		s.progress.attemptFailed(s.last.Message)
	}
	return s.last.Reply
}

// retryWindow is longer than any client pauses before its next retry.
const retryWindow = 2 * time.Minute

// history returns what has lately become of the same request. Requests are recognised by
// their bytes, because the clients that retry most do not mark their retries.
//
// If weir has just given up on it, the retry gets a single attempt, so that the client's
// retries add to weir's and do not multiply them. If weir sent it away while it was waiting,
// it keeps the place that it got when it first arrived.
func (c *call) history() (failed bool, arrived time.Time) {
	transport := c.target.route.transport
	if transport.failures.isEmpty(c.start) && transport.places.isEmpty(c.start) {
		return false, time.Time{}
	}
	key := c.target.hash()
	_, failed = transport.failures.take(key)
	arrived, _ = transport.places.take(key)
	return failed, arrived
}
