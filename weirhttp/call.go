package weirhttp

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
)

// call is one request of a caller, from its arrival to its answer.
type call struct {
	target target // the primary
	tiers  []tier
	parsed *translate.Call // see generation
	memory lease           // the request's body
	client client
	served *served // nil unless the caller is across a connection

	ctx    context.Context
	cancel context.CancelCauseFunc
	start  time.Time

	// Once the call has run, its answer is stored if that is set, and else last.
	last     *attempt
	stored   *http.Response
	report   engine.Report
	setbacks []engine.Setback
	degraded *Degradation

	mu sync.Mutex // guards standing, which timers read
	standing
}

// standing is how a call that has no answer yet is getting on.
type standing struct {
	attempts int
	waited   time.Duration // before the latest attempt
	idleFrom time.Time     // when the last attempt ended; zero during one
	wait     engine.Wait   // the latest
	heard    string        // the provider's last words
	header   http.Header   // of the current attempt's reply, if that is a success
	current  *target       // of the attempt in flight
	timer    *time.Timer   // see keepWaiting
	over     bool
}

// send carries out req, whose fields it may change, and closes its body.
func (r *Route) send(req *http.Request, from *served) (*http.Response, error) {
	d, kind := r.recognise(req)
	c := &call{target: target{route: r, dialect: d, kind: kind, req: req}, served: from, start: time.Now()}
	c.memory.budget, c.idleFrom = &r.transport.memory, c.start

	ctx, err := takeCaller(req.Context(), req.Header)
	if err == nil {
		err = c.target.prepare(&c.memory)
	}
	if req.Body != nil {
		_ = req.Body.Close() // all that is wanted has been read
	}
	if err != nil {
		defer c.memory.resize(0)
		return c.answer(err)
	}
	if r.upstream.API.IsModel() {
		c.client = judgeClient(req.Header, r.transport.patience)
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	var resp *http.Response
	switch {
	case c.target.Events == nil:
		resp, err = c.answer(c.run())
		c.memory.resize(0)
	case from != nil:
		out := newBatcher(from)
		resp, err = c.stream(out)
		out.close()
	default:
		return c.streamByPipe()
	}
	return c.lastingBody(resp), err
}

// lastingBody ends the call's context, at once or, if resp's body is still
// arriving, when that is closed.
func (c *call) lastingBody(resp *http.Response) *http.Response {
	if resp == nil || c.last == nil || c.last.wire == nil || c.last.ctx.Err() != nil {
		c.cancel(nil)
	} else {
		resp.Body = readCloser{resp.Body, closers{resp.Body, c.cancel}}
	}
	return resp
}

// closers closes a body, and then ends the context that it was read under.
type closers struct {
	body   io.Closer
	cancel context.CancelCauseFunc
}

func (c closers) Close() error {
	defer c.cancel(nil)
	return c.body.Close()
}

// run makes the call's attempts. If it returns nil, the call has its answer.
func (c *call) run() (err error) {
	t := &c.target
	exhausted := &t.route.transport.exhausted
	first := engine.Target{Dep: t.dependency(), Send: c.sender(t), Call: engine.Call{
		Size:       t.Size,
		Repeatable: t.repeatable && !exhausted.take(t, c.start),
		Once:       t.upload != nil,
		OnWait:     c.noteWait,
	}}
	if p := t.route.policy; t.kind == dialect.Count && t.route.hasFallbacks() {
		// An agent that is working on a fallback must not hang on counting tokens.
		first.Call.Waited = max(p.MaxWait-p.FallbackAfter, 0)
	}
	if c.tiers = t.findTiers(); len(c.tiers) > 0 {
		err = c.descend(first)
	} else {
		c.report, err = first.Dep.Run(c.ctx, first.Call, first.Send)
		c.last = t.last
	}

	c.mu.Lock()
	if c.over = true; c.timer != nil {
		c.timer.Stop()
	}
	c.mu.Unlock()

	switch {
	case t.last == nil && t.upload != nil:
		_ = t.upload.Close() // it was never sent
	case t.last == nil || c.degraded != nil:
	case t.last.Outcome == policy.Failed && t.repeatable:
		exhausted.add(t, time.Now())
	case err == nil:
		c.record(t.last)
	}
	return err
}

func (c *call) sender(t *target) engine.Sender {
	return func(ctx context.Context, turn *engine.Attempt) engine.Reply { return c.attempt(ctx, t, turn) }
}

// attempt sends the call to t once.
func (c *call) attempt(ctx context.Context, t *target, turn *engine.Attempt) engine.Reply {
	t.closeLast()
	c.mu.Lock()
	c.current = t
	c.attempts, c.waited, c.idleFrom = c.attempts+1, c.waitedSoFar(), time.Time{}
	c.mu.Unlock()

	a := t.newAttempt(ctx, turn)
	t.last = a
	if a.send() {
		if t.primary == nil && t.Events != nil && a.resp.StatusCode == http.StatusOK {
			c.mu.Lock()
			c.header = a.resp.Header
			c.mu.Unlock()
		}
		a.receive()
	}
	if a.Outcome == policy.OK && t.primary != nil {
		a.adapt()
	}
	if a.Outcome != policy.OK {
		c.mu.Lock()
		c.idleFrom, c.current, c.header = time.Now(), nil, nil
		if t.primary == nil {
			c.heard = a.Message
		}
		c.mu.Unlock()
	}
	return a.Reply
}

func (s *standing) waitedSoFar() time.Duration {
	if s.idleFrom.IsZero() {
		return s.waited
	}
	return s.waited + time.Since(s.idleFrom)
}
