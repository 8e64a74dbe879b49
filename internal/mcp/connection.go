package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

const (
	// shortTimeout bounds the steps that any working server does quickly, such as
	// reading a notification or listing its tools.
	shortTimeout = 5 * time.Second
	// gracePeriod bounds the wait for something that is about to happen, such as
	// the exit of a process whose input has closed.
	gracePeriod = time.Second
)

// connection is one run of a server: one process, or one HTTP session. It matches
// the server's responses to the exchanges that wait for them. It is safe for
// concurrent use.
type connection struct {
	transport sdk.Connection
	http      *httpTransport // the same as transport, or nil if that is a process
	// onMessage is given the server's requests and notifications, in order.
	onMessage func(*connection, *jsonrpc.Request)

	// ctx ends with the connection, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc

	// baseParams is the params that each request to a fallback server starts from.
	// It is set before the connection is shared.
	baseParams json.RawMessage

	answered       atomic.Bool // the server has responded to something
	initialized    atomic.Bool // it has accepted initialize
	wasWrittenTo   atomic.Bool // it has been sent a call that may have changed its state
	diedDuringCall atomic.Bool // it ended while a tool call was waiting

	// watchdog is nil over HTTP, where the transport notices a server that has vanished.
	watchdog *watchdog
	// renewSession replaces the connection if its server has lost its session, and
	// reports whether it has. It is set before the connection is shared.
	renewSession func() bool
	// copier is nil if this is itself a copy. It too is set before the connection is shared.
	copier copier

	mu        sync.Mutex
	pending   map[jsonrpc.ID]*exchange
	exchanges uint64 // how many there have been
}

// newConnection starts to read from transport. A server's process has patience in which to
// answer a ping.
func newConnection(ctx context.Context, transport sdk.Connection, patience time.Duration, onMessage func(*connection, *jsonrpc.Request)) *connection {
	c := &connection{transport: transport, onMessage: onMessage, pending: map[jsonrpc.ID]*exchange{}}
	c.http, _ = transport.(*httpTransport)
	c.ctx, c.end = context.WithCancelCause(ctx)
	if c.http == nil {
		c.watchdog = newWatchdog(c, patience)
		go c.watchdog.run()
	}
	go c.readLoop()
	return c
}

func (c *connection) readLoop() {
	for {
		msg, err := c.transport.Read(c.ctx)
		if err != nil {
			c.diedDuringCall.Store(slices.ContainsFunc(c.pendingExchanges(), func(x *exchange) bool { return x.Method == methodCallTool }))
			c.end(err)
			return
		}
		c.receive(msg)
	}
}

// receive dispatches one of the server's messages.
func (c *connection) receive(msg jsonrpc.Message) {
	if c.watchdog != nil {
		c.watchdog.heard(msg)
	}
	switch msg := msg.(type) {
	case *jsonrpc.Request:
		if msg.Method != notificationProgress || c.recordProgress(msg.Params) {
			c.onMessage(c, msg)
		}
	case *jsonrpc.Response:
		c.answered.Store(true)
		// The response to an attempt that has timed out or been cancelled is dropped.
		if x := c.takePending(msg.ID); x != nil {
			c.resetTimeoutsBehind(x)
			x.response <- msg
			if x.handled != nil {
				<-x.handled
			}
		}
	}
}

// recordProgress restarts the timeout of the exchange that a progress notification
// is about, and reports whether the notification should be passed on.
func (c *connection) recordProgress(params json.RawMessage) bool {
	token := gjson.GetBytes(params, "progressToken")
	for _, x := range c.pendingExchanges() {
		if x.progressToken.Exists() && x.progressToken.Type == token.Type && x.progressToken.String() == token.String() {
			x.progressed.Store(true)
			x.resetTimeout()
			c.resetTimeoutsBehind(x)
			return x.progress == nil || x.progress.allow(x, gjson.GetBytes(params, "progress").Num)
		}
	}
	return true
}

// resetTimeoutsBehind restarts the timeouts of the exchanges sent after the tool call x,
// which has just made progress or ended. A server that takes one call at a time will not
// have begun on them.
func (c *connection) resetTimeoutsBehind(x *exchange) {
	if x.tool == "" || time.Since(x.started) < gracePeriod { // A quick call has held nothing up.
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, later := range c.pending {
		if later.number > x.number {
			later.resetTimeout()
		}
	}
}

// pauseTimeouts keeps the pending exchanges from timing out until resume is called.
// It is used while the server waits for the client, which may be asking a person.
// The protocol does not say which exchange is held up, so all of them are paused.
func (c *connection) pauseTimeouts() (resume func()) {
	paused := c.pendingExchanges()
	for _, x := range paused {
		x.pauses.Add(1)
	}
	return func() {
		for _, x := range paused {
			x.resetTimeout()
			x.pauses.Add(-1)
		}
	}
}

func (c *connection) pendingExchanges() []*exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.pending))
}

func (c *connection) addPending(x *exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if x.tool != "" && x.effect != ReadOnly {
		c.wasWrittenTo.Store(true)
	}
	c.exchanges++
	x.number, x.started, c.pending[x.ID] = c.exchanges, time.Now(), x
}

func (c *connection) removePending(x *exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending[x.ID] == x { // The client may have used the id again already.
		delete(c.pending, x.ID)
	}
}

// takePending removes and returns the exchange that waits for the response to id, or
// nil if none does.
func (c *connection) takePending(id jsonrpc.ID) *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.pending[id]
	delete(c.pending, id)
	return x
}

// write sends msg, and ends the connection if that shows it to be broken.
func (c *connection) write(ctx context.Context, msg jsonrpc.Message) error {
	err := c.transport.Write(ctx, msg)
	if unsent, ok := errors.AsType[*unsentError](err); ok && unsent.broken && ctx.Err() == nil {
		// If a process has died, readLoop is about to end the connection with the
		// exit status, which is the better explanation. So give it a moment.
		if c.http != nil || sleep(c.ctx, gracePeriod) {
			c.end(unsent.cause)
		}
	}
	return err
}

// sendOneWay sends a notification or a response. Nothing waits for an answer to
// those, so a failure is not reported. It returns within shortTimeout even if the
// server has stopped reading.
func (c *connection) sendOneWay(msg jsonrpc.Message) {
	ctx, cancel := context.WithTimeout(c.ctx, shortTimeout)
	defer cancel()
	go func() {
		defer cancel()
		_ = c.write(ctx, msg)
	}()
	<-ctx.Done()
}

// query makes a request of weir's own, and returns its result. If the server
// responds with an error, that is a *jsonrpc.Error.
func (c *connection) query(ctx context.Context, method string, params json.RawMessage, limit timeout) (json.RawMessage, error) {
	resp, err := c.do(ctx, &exchange{
		Request:  &jsonrpc.Request{ID: newID(), Method: method, Params: params},
		timeouts: timeouts{limit, limit}, internal: true,
	})
	if err != nil {
		return nil, err
	}
	return resp.Result, resp.Error
}

// handshake does both steps of the handshake without the client.
func (c *connection) handshake(params json.RawMessage, limit timeout) error {
	result, err := c.query(c.ctx, methodInitialize, params, limit)
	if err != nil {
		return err
	}
	c.setInitialized(result)
	c.finishHandshake(&jsonrpc.Request{Method: notificationInitialized})
	return nil
}

// setInitialized records the result of initialize.
func (c *connection) setInitialized(result json.RawMessage) {
	if c.http != nil {
		c.http.version.Store(new(gjson.GetBytes(result, "protocolVersion").Str))
	}
	c.initialized.Store(true)
}

// finishHandshake sends the initialized notification. Over HTTP it first opens the
// server's event stream, since the server may start to send at once, and whatever
// it sends before the stream is open is lost.
func (c *connection) finishHandshake(notification *jsonrpc.Request) {
	if c.http != nil {
		opening, opened := context.WithTimeout(c.ctx, gracePeriod)
		go c.http.listen(c.ctx, opened, c.receive)
		<-opening.Done()
	}
	c.sendOneWay(notification)
}
