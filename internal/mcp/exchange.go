package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// exchange is one send of a request, and the wait for its response.
type exchange struct {
	*jsonrpc.Request
	timeouts Timeouts

	// sent, if set, is called once no later message could overtake the request.
	sent func()
	// handled, if set, holds back what the server says after its response until
	// it is closed.
	handled <-chan struct{}
	// meter, if set, is shared by the sends of one call.
	meter *meter

	token    gjson.Result // the request's progress token
	response chan *jsonrpc.Response
	alive    chan struct{}
	pauses   atomic.Int32
}

// cancelledError is the client's cancellation of a request, with its params.
type cancelledError struct{ params json.RawMessage }

func (*cancelledError) Error() string { return "the client cancelled the request" }

// do carries x out. With a nil error, the response is the server's own.
func (l *link) do(ctx context.Context, x *exchange) (*jsonrpc.Response, error) {
	if ctx.Err() != nil || l.ctx.Err() != nil {
		return nil, &unsentError{cause: errConnectionLost}
	}
	x.token = gjson.GetBytes(x.Params, "_meta.progressToken")
	x.response, x.alive = make(chan *jsonrpc.Response, 1), make(chan struct{}, 1)
	l.mu.Lock()
	l.pending[x.ID] = x
	l.mu.Unlock()
	defer l.take(x.ID)

	// A server that has stopped reading must not stop the clock.
	sending, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	written := make(chan error, 1)
	go func() {
		defer close(written)
		written <- l.send(sending, x)
	}()

	resp, err := l.await(ctx, x, written)
	_, silent := errors.AsType[timeoutError](err)
	switch {
	case err == nil && l.remote != nil:
		time.AfterFunc(grace, hangUp) // A stream read to its end leaves its connection for the next.
	case err != nil && (silent || ctx.Err() != nil):
		go l.abandon(x, err, written, hangUp)
	default:
		hangUp()
	}
	return resp, err
}

func (l *link) send(ctx context.Context, x *exchange) error {
	switch {
	case x.sent == nil:
	case l.remote != nil: // Posts have no order, and one may last until its result.
		x.sent()
	default:
		defer x.sent()
	}
	return l.write(ctx, x.Request)
}

func (l *link) await(ctx context.Context, x *exchange, written <-chan error) (*jsonrpc.Response, error) {
	patience := x.timeouts.FirstByte
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for {
		select {
		case resp := <-x.response:
			return fromServer(resp)
		case err := <-written:
			if written = nil; err != nil {
				return refused(x.ID, err)
			}
		case <-x.alive:
			patience = x.timeouts.Idle
			timer.Reset(patience)
		case due := <-timer.C:
			if time.Since(due) >= engine.Overslept {
				timer.Reset(patience)
			} else if x.pauses.Load() == 0 && len(x.alive) == 0 {
				return nil, timeoutError(patience)
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-l.ctx.Done():
			return l.lastWord(x, written)
		}
	}
}

// lastWord returns what became of x on a link that has ended.
func (l *link) lastWord(x *exchange, written <-chan error) (*jsonrpc.Response, error) {
	if len(x.response) > 0 {
		return fromServer(<-x.response)
	}
	if written != nil {
		select {
		case err := <-written:
			if _, unsent := errors.AsType[*unsentError](err); unsent {
				return nil, &unsentError{cause: context.Cause(l.ctx)}
			}
		case <-time.After(grace):
		}
	}
	return nil, context.Cause(l.ctx)
}

// fromServer tells a response from the one that the SDK makes up for a stream
// that ends early.
func fromServer(resp *jsonrpc.Response) (*jsonrpc.Response, error) {
	if _, own := errors.AsType[*jsonrpc.Error](resp.Error); resp.Error != nil && !own {
		return nil, errConnectionLost
	}
	return resp, nil
}

// refused returns the response that an HTTP error carried, if it is the caller's
// business, and otherwise err.
func refused(id jsonrpc.ID, err error) (*jsonrpc.Response, error) {
	if status, ok := errors.AsType[*statusError](err); ok && status.body != nil && status.Outcome == policy.CallersFault {
		return &jsonrpc.Response{ID: id, Error: status.body}, nil
	}
	return nil, err
}

// abandon tells the server that nobody waits for x any longer, because of why.
func (l *link) abandon(x *exchange, why error, written <-chan error, hangUp func()) {
	if l.remote != nil {
		if hangUp(); statelessVersion(x.Params) != "" {
			return // Hanging up is all that there is to it.
		}
	}
	err := <-written
	hangUp()
	if _, unsent := errors.AsType[*unsentError](err); unsent && l.remote == nil {
		return
	}
	params := set(nil, "reason", why.Error())
	if cancelled, ok := errors.AsType[*cancelledError](why); ok {
		params = cancelled.params
	}
	l.tell(cancellation(x.ID, params))
}

// touch restarts x's clock.
func (x *exchange) touch() {
	select {
	case x.alive <- struct{}{}:
	default:
	}
}

// meter keeps a call's progress rising, as the protocol demands, though each
// send of it starts again from nothing.
type meter struct {
	mu      sync.Mutex
	leader  *exchange // the send that has got furthest
	reached float64
}

// advance reports whether the client is to hear that x has come to progress.
func (m *meter) advance(x *exchange, progress float64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leader != nil && m.leader != x && progress <= m.reached {
		return false
	}
	m.leader, m.reached = x, progress
	return true
}
