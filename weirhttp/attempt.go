package weirhttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/timer"
)

// errClosed is the cause of a context that ends although nothing went wrong.
var errClosed = errors.New("weirhttp: the reply was closed")

// attempt is one exchange with an upstream. It owns the connection, the timeouts
// and the memory that the reply takes up, and shares nothing with other attempts.
// As an io.Reader, it is the reply's body under the idle timeout.
type attempt struct {
	target *target
	turn   *engine.Attempt

	ctx         context.Context
	watchdog    watchdog
	idleTimeout time.Duration
	memory      memory.Reservation

	// resp is the upstream's response, once its headers have come. wire is its body
	// as it arrives, since resp.Body is replaced by what the caller is to read.
	resp *http.Response
	wire io.ReadCloser

	connecting atomic.Bool // net/http has asked for a connection and has none yet
	open       atomic.Bool // the engine is waiting to hear how the body ends
}

// attempt sends t once, and reads as much of the reply as it takes to judge it.
func (t *target) attempt(ctx context.Context, turn *engine.Attempt, p *progress) reply {
	a := &attempt{target: t, turn: turn, idleTimeout: t.route.upstream.Timeouts.Idle, memory: t.route.transport.memory.Reserve()}
	a.ctx, a.watchdog.cancel = context.WithCancelCause(ctx)
	a.watchdog.timer.Run = a.watchdog.check
	if t.Events != nil {
		a.watchdog.onStall = turn.Stalled
	}

	a.watchdog.start(t.route.upstream.Timeouts.FirstByte)
	resp, err := t.route.transport.base.RoundTrip(a.newRequest())
	a.watchdog.pause()
	if err != nil {
		return a.failedToSend(err)
	}
	a.resp, a.wire = resp, resp.Body
	turn.Progress()
	if t.primary == nil && t.Events != nil && resp.StatusCode == http.StatusOK {
		p.streamAccepted(resp.Header)
	}

	r := a.readReply()
	if t.primary != nil && r.Outcome == policy.OK {
		r = t.adaptTierReply(r)
	}
	a.open.Store(r.Open)
	return r
}

// newRequest returns a copy of the target's request, with a body of its own.
func (a *attempt) newRequest() *http.Request {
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
	if len(req.Trailer) == 0 || len(t.body) == 0 { // A body with trailers must stay chunked.
		req.ContentLength, req.TransferEncoding = int64(len(t.body)), nil
	}
	if len(t.body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(t.body))
		// GetBody lets net/http resend a request that it knows was never received.
		// But if there is an idempotency key, net/http would also resend one that
		// was received, without the engine pacing or counting it.
		if !hasIdempotencyKey(req.Header) {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(t.body)), nil }
		}
	}
	return req
}

// Read implements io.Reader.
func (a *attempt) Read(p []byte) (int, error) {
	a.watchdog.start(a.idleTimeout)
	n, err := a.wire.Read(p)
	a.watchdog.pause()
	if n > 0 {
		a.turn.Progress()
	}
	return n, err
}

// classify returns the result of an attempt that was broken off by err. It also
// returns the real cause, since err may say no more than "context canceled".
func (a *attempt) classify(err error) (policy.Result, error) {
	switch cause := context.Cause(a.ctx); {
	case cause == nil, errors.Is(err, dialect.ErrCut):
		return policy.Result{Outcome: policy.Failed, Final: errors.Is(err, dialect.ErrEventTooLarge)}, err
	case errors.As(cause, new(timeoutError)):
		return policy.Result{Outcome: policy.Failed, Timeout: true}, cause
	default:
		return policy.Result{Outcome: policy.CallersFault}, cause
	}
}

// failed closes the attempt, and returns a reply that has nothing to pass on.
func (a *attempt) failed(result policy.Result, cause error) reply {
	a.close()
	return reply{attempt: a, verdict: verdict{Reply: engine.Reply{Result: result, Message: a.target.redact(cause.Error())}, err: cause}}
}

// failedToSend is failed for an attempt that got no headers. One that never had a
// connection cannot have been carried out, so even a write may be sent again.
func (a *attempt) failedToSend(err error) reply {
	result, cause := a.classify(err)
	op, isNet := errors.AsType[*net.OpError](err)
	if result.Outcome == policy.Failed && (a.connecting.Load() || isNet && op.Op == "dial") {
		result = policy.Result{Outcome: policy.Unavailable, Unreached: true}
	}
	return a.failed(result, cause)
}

// finish tells the engine how a body ended, if it is still waiting to hear. Any
// goroutine may call it.
func (a *attempt) finish(result policy.Result) {
	if a.open.Swap(false) {
		a.turn.Finish(result)
	}
}

// disconnect ends the exchange with the upstream. Any goroutine may call it.
func (a *attempt) disconnect() {
	a.watchdog.cancel(errClosed)
	a.watchdog.stop()
	if a.wire != nil {
		_ = a.wire.Close() // Nothing more is wanted from it.
	}
}

// close frees all that the attempt holds. If the body was still arriving, that does
// not count against the upstream.
func (a *attempt) close() {
	a.finish(policy.Result{Outcome: policy.CallersFault})
	a.disconnect()
	a.memory.Release()
}

// stallRepeat is how often a stall is reported again. The engine counts a stall only
// once all of a dependency's attempts are silent, which may not be so the first time.
const stallRepeat = 5 * time.Second

// timeoutError is the cause with which a watchdog ends an attempt.
type timeoutError struct{ limit time.Duration }

func (e timeoutError) Error() string { return fmt.Sprintf("it sent nothing for %v", e.limit) }

// watchdog ends an attempt whose upstream falls silent. It runs only while weir is
// waiting for the upstream, so neither a long answer nor a slow caller sets it off.
type watchdog struct {
	cancel context.CancelCauseFunc
	// onStall is called once a silence has lasted for policy.StallAfter. It is nil
	// where a long silence is normal, as it is before an answer that is not streamed.
	onStall func()

	mu    sync.Mutex
	since time.Time     // when the silence began
	limit time.Duration // zero while paused
	// timer runs check. It is not stopped by pause, because a stream has thousands
	// of reads and resetting a timer for each would cost too much.
	timer timer.Earliest
}

// start begins to time a silence, which may last for up to limit.
func (w *watchdog) start(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.limit = time.Now(), limit
	w.timer.Within(w.nextCheck(0))
}

func (w *watchdog) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limit = 0
}

// restart times the current silence from now.
func (w *watchdog) restart() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
}

// stop frees the timer, which would otherwise keep the attempt in memory.
func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
}

// check measures the silence itself, since the timer may have been set for an
// earlier one.
func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	silent := time.Since(w.since)
	switch {
	case w.limit == 0:
		return
	case silent >= w.limit+engine.SuspendedAfter:
		// This process was suspended, and the reply may be waiting to be read.
		w.since, silent = time.Now(), 0
	case silent >= w.limit:
		w.cancel(timeoutError{w.limit})
		return
	case w.onStall != nil && silent >= policy.StallAfter:
		w.onStall()
	}
	w.timer.Within(w.nextCheck(silent))
}

// nextCheck returns how soon there will be something to do, if a silence that has
// already lasted so long goes on.
func (w *watchdog) nextCheck(silent time.Duration) time.Duration {
	if w.onStall == nil {
		return w.limit - silent
	}
	return min(w.limit, max(policy.StallAfter, silent+stallRepeat)) - silent
}

// upload is a request body that streams through to the upstream. Each read restarts
// the watchdog, so that the wait for a reply counts from the end of the upload.
type upload struct {
	io.ReadCloser
	watchdog *watchdog
	ended    bool
}

func (u *upload) Read(p []byte) (int, error) {
	// net/http reads once more after the last byte. By then the reply may have begun,
	// and the server that gave us this body may have closed it.
	if u.ended {
		return 0, io.EOF
	}
	n, err := u.ReadCloser.Read(p)
	u.ended = err == io.EOF
	u.watchdog.restart()
	if err != nil && err != io.EOF {
		u.watchdog.cancel(fmt.Errorf("weirhttp: reading the request: %w", err))
	}
	return n, err
}
