package weirhttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// errClosed is why an attempt ends when nothing went wrong.
var errClosed = errors.New("weirhttp: the reply was closed")

// attempt is one send to one target, and its reply. As an io.Reader it is the
// reply's body under the idle timeout.
type attempt struct {
	target *target
	turn   *engine.Attempt

	ctx        context.Context
	watchdog   watchdog
	idle       time.Duration
	connecting atomic.Bool // net/http has asked for a connection and has none yet
	memory     lease       // what is held of the reply

	// resp is the reply, with the body that the caller would be given. It is nil
	// if none came that can be passed on, and then err says why.
	resp *http.Response
	err  error
	wire io.ReadCloser // the body as it arrives
	// events is set if resp is a stream of events, and then stands for its body.
	events *eventStream
	// translated heads that stream in the caller's dialect, if it is a fallback's.
	translated *http.Response
	recording  *recording // of that stream, if a cache wants it
	// whole is the body if it has all been read, and document the same
	// decompressed if it is a model's answer.
	whole, document []byte

	engine.Reply
	code string // the provider's own for an error
}

func (t *target) newAttempt(ctx context.Context, turn *engine.Attempt) *attempt {
	a := &attempt{target: t, turn: turn, idle: t.route.upstream.Timeouts.Idle}
	a.memory.budget = &t.route.transport.memory
	a.ctx, a.watchdog.cancel = context.WithCancelCause(ctx)
	a.watchdog.due.Run = a.watchdog.check
	if t.Events != nil {
		a.watchdog.stalled = turn.Stalled
	}
	return a
}

// send sends the request, and reports whether the headers of a reply came.
func (a *attempt) send() bool {
	route := a.target.route
	a.watchdog.start(route.upstream.Timeouts.FirstByte)
	resp, err := route.transport.base.RoundTrip(a.request())
	a.watchdog.pause()
	if err == nil {
		a.resp, a.wire = resp, resp.Body
		a.turn.Progress()
		return true
	}
	a.fail(err)
	var op *net.OpError
	if a.Outcome == policy.Failed && (a.connecting.Load() || errors.As(err, &op) && op.Op == "dial") {
		a.Result = policy.Result{Outcome: policy.Unavailable, Unreached: true}
	}
	return false
}

func (a *attempt) request() *http.Request {
	t := a.target
	req := t.req.WithContext(httptrace.WithClientTrace(a.ctx, &httptrace.ClientTrace{
		GetConn: func(string) { a.connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { a.connecting.Store(false) },
	}))
	req.Body, req.GetBody = nil, nil
	if t.upload != nil {
		req.Body = &upload{ReadCloser: t.upload, watchdog: &a.watchdog}
		return req
	}
	if len(req.Trailer) == 0 || len(t.body) == 0 { // only a chunked body can have trailers
		req.ContentLength, req.TransferEncoding = int64(len(t.body)), nil
	}
	if len(t.body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(t.body))
		// GetBody lets net/http resend what it knows was never received. With an
		// idempotency key it would also resend what was, unpaced and uncounted.
		if !hasIdempotencyKey(req.Header) {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(t.body)), nil }
		}
	}
	return req
}

// Read implements io.Reader.
func (a *attempt) Read(p []byte) (int, error) {
	a.watchdog.start(a.idle)
	n, err := a.wire.Read(p)
	a.watchdog.pause()
	if n > 0 {
		a.turn.Progress()
	}
	return n, err
}

// blame returns the result of an attempt that err broke off, and its true cause.
func (a *attempt) blame(err error) (policy.Result, error) {
	switch cause := context.Cause(a.ctx); {
	case cause == nil, errors.Is(err, errCut):
		return policy.Result{Outcome: policy.Failed, Final: errors.Is(err, errEventTooLarge)}, err
	case errors.As(cause, new(silenceError)):
		return policy.Result{Outcome: policy.Failed, Timeout: true}, cause
	default:
		return policy.Result{Outcome: policy.CallersFault}, cause
	}
}

// fail notes that err left nothing to pass on.
func (a *attempt) fail(err error) { a.discard(a.blame(err)) }

func (a *attempt) discard(result policy.Result, why error) {
	a.Result, a.err, a.Message = result, why, a.target.redact(why.Error())
	a.close()
	a.resp = nil
}

// adapt makes a fallback's success fit for the caller, or else discards it. That is
// not held against the tier, whose own callers could have used the reply.
func (a *attempt) adapt() {
	adapt := a.mirrorReply
	if a.target.translation != nil {
		adapt = a.translateReply
	}
	if err := adapt(); err != nil {
		a.discard(policy.Result{Outcome: policy.CallersFault}, err)
		a.Open = false
	}
}

// hangUp ends the exchange with the upstream. Any goroutine may call it.
func (a *attempt) hangUp() {
	a.watchdog.cancel(errClosed)
	a.watchdog.release()
	if a.wire != nil {
		_ = a.wire.Close() // nothing more is wanted from it
	}
}

// close frees all that the attempt holds.
func (a *attempt) close() {
	a.hangUp()
	a.memory.resize(0)
	a.whole, a.document = nil, nil
	if a.recording != nil {
		a.recording.end(errClosed)
	}
	if a.events != nil {
		a.events.close()
		a.events = nil
	}
}

// abandon closes an attempt that may still be open.
func (a *attempt) abandon() {
	if a.Open {
		a.turn.Finish(policy.Result{Outcome: policy.CallersFault})
	}
	a.close()
}
