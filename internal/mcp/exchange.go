package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

// exchange is one request on a connection, and the wait for its response. Each
// attempt of a call is an exchange, and so is each request of weir's own.
type exchange struct {
	*jsonrpc.Request
	timeouts timeouts

	// onSent, if set, is called once no later message could overtake the request.
	onSent func()
	// handled, if set, blocks the server's messages after the response until it is
	// closed. See [request].
	handled <-chan struct{}
	// progress, if set, is shared by the attempts of one call.
	progress *progressFilter
	// tool is the tool that it calls, if any, and effect what that does.
	tool   string
	effect Effect
	// internal marks a request of weir's own.
	internal bool

	// The rest is set by [connection.do].
	number        uint64 // its place among the connection's exchanges
	started       time.Time
	progressToken gjson.Result
	response      chan *jsonrpc.Response
	activity      chan struct{} // a signal here restarts the timeout
	progressed    atomic.Bool   // it has had a progress notification
	pauses        atomic.Int32  // it cannot time out while this is above zero
}

// do sends x and waits for the response. It returns either the server's response,
// which may hold a JSON-RPC error, or the reason why there was none.
func (c *connection) do(ctx context.Context, x *exchange) (*jsonrpc.Response, error) {
	if ctx.Err() != nil || c.ctx.Err() != nil {
		return nil, &unsentError{cause: errConnectionLost}
	}
	x.progressToken = gjson.GetBytes(x.Params, "_meta.progressToken")
	x.response, x.activity = make(chan *jsonrpc.Response, 1), make(chan struct{}, 1)
	c.addPending(x)

	// The write has its own goroutine, so that x times out even if the server has
	// stopped reading. Over HTTP, its context also governs the response's stream.
	writeCtx, cancelWrite := context.WithCancel(context.WithoutCancel(ctx))
	written := make(chan error, 1)
	go func() {
		defer close(written)
		written <- c.writeRequest(writeCtx, x)
	}()

	resp, err := c.awaitResponse(ctx, x, written)
	c.removePending(x)
	_, timedOut := errors.AsType[timeoutError](err)
	switch {
	case err == nil && c.http != nil:
		// Let the stream be read to its end, so that its TCP connection can be reused.
		time.AfterFunc(gracePeriod, cancelWrite)
	case err != nil && (timedOut || ctx.Err() != nil):
		if c.watchdog != nil && x.tool != "" {
			c.watchdog.abandoned(x, timedOut)
		}
		go c.cancelOnServer(x, err, written, cancelWrite)
	default:
		cancelWrite()
	}
	return resp, err
}

func (c *connection) writeRequest(ctx context.Context, x *exchange) error {
	switch {
	case x.onSent == nil:
	case c.http != nil:
		// POSTs have no order to keep, and this one may last until the result is ready.
		x.onSent()
	default:
		defer x.onSent()
	}
	err := c.write(ctx, x.Request)
	// An error status may be the server's way of saying that it has lost the session.
	if status, ok := errors.AsType[*statusError](err); ok && !x.internal && status.Status != http.StatusTooManyRequests &&
		c.renewSession() && status.Outcome != policy.Failed {
		return &unsentError{cause: errSessionEnded}
	}
	return err
}

// awaitResponse waits until x is answered, fails, times out or is cancelled.
// written gives the result of writing the request.
func (c *connection) awaitResponse(ctx context.Context, x *exchange, written <-chan error) (*jsonrpc.Response, error) {
	timeout := x.timeouts.first
	timer := time.NewTimer(timeout.after)
	defer timer.Stop()
	for {
		select {
		case resp := <-x.response:
			return checkResponse(resp)
		case err := <-written:
			if written = nil; err != nil && x.internal {
				return nil, err
			} else if err != nil {
				return responseFromHTTPError(x.ID, err)
			}
		case <-x.activity:
			if x.progressed.Load() {
				timeout = x.timeouts.idle
			}
			timer.Reset(timeout.after)
		case due := <-timer.C:
			if time.Since(due) >= engine.SuspendedAfter {
				// This process was suspended, and the response may be waiting to be read.
				timer.Reset(timeout.after)
			} else if x.pauses.Load() == 0 && len(x.activity) == 0 {
				return nil, timeoutError(timeout)
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-c.ctx.Done():
			return c.resultAfterEnd(x, written)
		}
	}
}

// resultAfterEnd returns what became of x on a connection that has ended. Its
// response may have come just in time, or its request may never have been sent.
func (c *connection) resultAfterEnd(x *exchange, written <-chan error) (*jsonrpc.Response, error) {
	if len(x.response) > 0 {
		return checkResponse(<-x.response)
	}
	if written != nil {
		select {
		case err := <-written:
			if _, unsent := errors.AsType[*unsentError](err); unsent {
				return nil, &unsentError{cause: context.Cause(c.ctx)}
			}
		case <-time.After(gracePeriod):
		}
	}
	return nil, context.Cause(c.ctx)
}

// checkResponse returns resp if it came from the server. When an HTTP stream ends
// early, the SDK makes up a response, whose error is not a JSON-RPC error.
func checkResponse(resp *jsonrpc.Response) (*jsonrpc.Response, error) {
	if resp.Error != nil && !isRPCError(resp.Error) {
		return nil, errConnectionLost
	}
	return resp, nil
}

// responseFromHTTPError returns the JSON-RPC error in the body of an HTTP error as
// the response, if the status blames the caller. It returns any other err as it is.
func responseFromHTTPError(id jsonrpc.ID, err error) (*jsonrpc.Response, error) {
	if body, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return &jsonrpc.Response{ID: id, Error: body}, nil
	}
	return nil, err
}

// cancelOnServer tells the server to stop working on x, which timed out or was
// cancelled with cause.
func (c *connection) cancelOnServer(x *exchange, cause error, written <-chan error, cancelWrite func()) {
	if c.http != nil {
		if cancelWrite(); statelessVersion(x.Params) != "" {
			return // In the stateless revisions, closing the stream is the cancellation.
		}
	}
	err := <-written // The cancellation must not overtake the request.
	cancelWrite()
	if _, unsent := errors.AsType[*unsentError](err); unsent && c.http == nil {
		return
	}
	params := setField(nil, "reason", cause.Error())
	if cancelled, ok := errors.AsType[*cancelledError](cause); ok {
		params = cancelled.params
	}
	c.sendOneWay(cancellation(x.ID, params))
}

// resetTimeout gives x its timeout afresh.
func (x *exchange) resetTimeout() {
	select {
	case x.activity <- struct{}{}:
	default:
	}
}

// progressFilter keeps the progress that the client sees of one call rising, as
// the protocol requires. Each attempt counts from zero again, so a retry's progress
// is hidden until it passes that of the earlier attempts.
type progressFilter struct {
	mu       sync.Mutex
	furthest *exchange // the attempt whose progress the client saw last
	reached  float64
	closed   bool // the call has been answered
}

// close hides all further progress.
func (f *progressFilter) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
}

// allow reports whether the client should be told that x has reached progress.
func (f *progressFilter) allow(x *exchange, progress float64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed || f.furthest != nil && f.furthest != x && progress <= f.reached {
		return false
	}
	f.furthest, f.reached = x, progress
	return true
}

// The errors of an exchange follow. They are safe to show, as none quotes a
// command, a URL or the server's words. After an unsentError the request surely
// did not run, and after a statusError the status decides. After any other error
// the request may have been carried out.

var errConnectionLost = errors.New("the connection to its server was lost")

// unsentError is why a request never reached its server.
type unsentError struct {
	cause error
	// broken says that the connection is of no further use.
	broken bool
	// retryAt is when the server will next be started, if that is known.
	retryAt time.Time
}

func (e *unsentError) Error() string { return e.cause.Error() }

// statusError is an HTTP error status, with what it means for the engine.
type statusError struct {
	policy.Result
	// body is the JSON-RPC error that came with it, if one did.
	body *jsonrpc.Error
	// advice, if not empty, is a sentence on what the user can do about it.
	advice string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("its server answered HTTP %d %s", e.Status, http.StatusText(e.Status))
	if e.advice != "" {
		text += ". " + e.advice
	}
	return text
}

// Unwrap returns the JSON-RPC error that came with a status that blames the request.
func (e *statusError) Unwrap() error {
	if e.body == nil || e.Outcome != policy.CallersFault {
		return nil
	}
	return e.body
}

// timeoutError is the timeout that an exchange exceeded.
type timeoutError timeout

func (e timeoutError) Error() string {
	text := "it was silent for " + words.Duration(e.after)
	if e.setting != "" {
		text += ", the most that weir's " + e.setting + " allows"
	}
	return text
}

// cancelledError is the client's cancellation of a request. Its params are passed
// on to the server.
type cancelledError struct{ params json.RawMessage }

func (*cancelledError) Error() string { return "the client cancelled the request" }

// rootCause returns err without the wrappers that name a path or an address, either
// of which could hold a secret.
func rootCause(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(lookup.Err)
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause
	}
	return err
}
