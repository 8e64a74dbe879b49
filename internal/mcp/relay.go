package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir"
)

// Options configures [Serve]. Server, Weir, Logger, Stderr and StrayOutput are
// required.
type Options struct {
	// Server is the primary: the server that the client asked for.
	Server *Server
	// Fallbacks returns the tiers of one of Server's tools. Nil means that no tool
	// has any.
	Fallbacks func(tool string) []Tier
	// Weir holds the limits, circuits and cache that agents share.
	Weir *weir.Weir
	// Logger gets warnings, such as that a server is being restarted.
	Logger *slog.Logger
	// Stderr is the standard error of servers. StrayOutput gets the lines of their
	// standard output that are not messages, and must not block.
	Stderr, StrayOutput io.Writer
	// Environ is the environment that cached answers are kept apart by.
	Environ []string
	// GatewayVariables names the environment variables that weir run points at its
	// gateway. They hold a new port on every run, so cache keys leave them out.
	GatewayVariables []string
}

// relay is the state of one call to [Serve]: one client, its primary server, and
// any fallback servers that have been started for it.
type relay struct {
	Options
	ctx  context.Context
	stop context.CancelCauseFunc

	client         *stdioTransport
	primary        *backend
	session        session
	serverRequests serverRequests
	cache          *serverCache // nil without fallbacks

	// usedSavedMetadata says that the client was given a saved handshake or tool
	// list while the server was down, so its list of tools may be out of date.
	usedSavedMetadata atomic.Bool
	// lastSent is closed when the client's latest message no longer blocks the
	// next. Only the goroutine that reads the client uses this field.
	lastSent chan struct{}

	supervisors sync.WaitGroup // one for each backend
	handlers    sync.WaitGroup // one for each of the client's messages in progress

	mu        sync.Mutex
	requests  map[jsonrpc.ID]*request // in progress, so that they can be cancelled
	fallbacks map[string]*backend     // by server name; nil once the relay is ending
}

// errClientLeft is the normal reason for a relay to end.
var errClientLeft = errors.New("the client has left")

// Serve relays between o.Server and the client on in and out, until in or ctx ends.
// It writes nothing but messages to out, closes it, and leaves no server running.
func Serve(ctx context.Context, in io.Reader, out io.WriteCloser, o Options) error {
	r := &relay{Options: o, lastSent: make(chan struct{}), requests: map[jsonrpc.ID]*request{}, fallbacks: map[string]*backend{}}
	close(r.lastSent)
	r.ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.client = newStdioTransport(in, out, func([]byte) { r.Logger.Warn("the client sent a line that is not JSON") })
	defer r.client.Close()
	r.primary = newBackend(o.Server, &primaryRole{relay: r}, os.Environ(), &r.Options)
	if o.Fallbacks != nil {
		r.cache = newServerCache(&r.Options)
		r.primary.metadata.cache = r.cache
	}

	conn, err := r.primary.start(r.ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", o.Server.Name, err)
	}
	r.supervisors.Go(func() { r.primary.supervise(r.ctx, conn, nil) })
	r.stop(r.readClient())
	r.mu.Lock()
	r.fallbacks = nil // No fallback server may start once the wait below has begun.
	r.mu.Unlock()
	r.supervisors.Wait()

	if err := context.Cause(r.ctx); !errors.Is(err, errClientLeft) && ctx.Err() == nil {
		return err
	}
	return nil
}

// readClient dispatches the client's messages, and returns why there are no more.
func (r *relay) readClient() error {
	for {
		msg, err := r.client.Read(r.ctx)
		if errors.Is(err, io.EOF) {
			r.drain()
			return errClientLeft
		} else if err != nil {
			return err
		}
		switch msg := msg.(type) {
		case *jsonrpc.Response:
			r.serverRequests.respond(msg)
		case *jsonrpc.Request:
			if msg.Method != notificationCancelled || !r.cancelRequest(msg.Params) {
				r.handle(msg)
			}
		}
	}
}

// drain waits for the requests in progress. A script may have piped its requests in and
// closed its end, and still be reading the responses.
//
// Tool calls have their timeouts. Other requests have none, and the client can no longer
// cancel them, so they are given the server's.
func (r *relay) drain() {
	r.serverRequests.refuseAll()
	ctx, finished := context.WithCancel(r.ctx)
	go func() {
		r.handlers.Wait()
		finished()
	}()
	limit := r.Server.timeouts().first
	for sleep(ctx, limit.after) {
		r.mu.Lock()
		requests := slices.Collect(maps.Values(r.requests))
		r.mu.Unlock()
		for _, req := range requests {
			if req.Method != methodCallTool {
				req.fail(fmt.Sprintf("weir: %s: %v", r.Server.Name, timeoutError(limit)))
				req.cancel(nil)
			}
		}
	}
}

// handle starts a goroutine for one of the client's requests or notifications.
// Each goroutine first waits for the message before its own, which keeps them in
// order. See [request].
func (r *relay) handle(msg *jsonrpc.Request) {
	previousSent, sent := r.lastSent, make(chan struct{})
	r.lastSent = sent
	req := &request{Request: msg, relay: r, unblockClient: sync.OnceFunc(func() { close(sent) })}
	req.ctx, req.cancel = context.WithCancelCause(r.ctx)
	if msg.IsCall() {
		r.mu.Lock()
		r.requests[msg.ID] = req
		r.mu.Unlock()
	}
	handler := func() {
		defer req.finish()
		<-previousSent
		switch {
		case !msg.IsCall():
			r.forwardNotification(msg)
		case msg.Method == methodCallTool:
			req.callTool()
		default:
			req.forward()
		}
	}
	if msg.Method == methodListen { // It lasts as long as the client, so drain must not wait for it.
		go handler()
	} else {
		r.handlers.Go(handler)
	}
}

// cancelRequest cancels the request that a cancellation's params name, and reports
// whether it was in progress.
func (r *relay) cancelRequest(params json.RawMessage) bool {
	r.mu.Lock()
	req := r.requests[cancelledID(params)]
	r.mu.Unlock()
	if req != nil {
		req.cancel(&cancelledError{params})
	}
	return req != nil
}

// forwardNotification passes the client's notification to the primary. It is
// dropped while the server is down: the next one is set up from the [session].
func (r *relay) forwardNotification(msg *jsonrpc.Request) {
	switch conn := r.primary.current(); {
	case conn == nil:
	case msg.Method == notificationInitialized:
		conn.finishHandshake(msg)
	default:
		conn.sendOneWay(msg)
	}
}

// writeClient sends msg to the client, and ends the relay if the client is gone.
func (r *relay) writeClient(msg jsonrpc.Message) {
	if r.client.Write(r.ctx, msg) != nil {
		r.stop(errClientLeft)
	}
}

// primaryRole is the [role] of the server that the client asked for. All that this
// server says goes to the client, and after a restart it is given the client's
// session again.
type primaryRole struct {
	relay     *relay
	restarted atomic.Bool // an earlier connection has ended
}

func (p *primaryRole) setUp(conn *connection) error {
	r := p.relay
	if err := r.session.replay(conn, r.Server.startTimeout()); err != nil {
		return err
	}
	if r.usedSavedMetadata.Swap(false) && r.session.announcesToolChanges() {
		// Have the client list the tools again, once this server can answer.
		go func() {
			if _, err := r.primary.await(conn.ctx, r.Server.startTimeout(), func() {}); err == nil {
				r.writeClient(&jsonrpc.Request{Method: notificationToolsChanged})
			}
		}()
	}
	return nil
}

func (p *primaryRole) isSetUp(conn *connection) bool {
	return !p.relay.session.hasHandshake() || conn.initialized.Load()
}

func (p *primaryRole) onMessage(conn *connection, msg *jsonrpc.Request) {
	if msg = p.relay.serverRequests.toClient(conn, msg); msg != nil {
		p.relay.writeClient(msg)
	}
}

func (p *primaryRole) onEnd(conn *connection) {
	r := p.relay
	for _, msg := range r.serverRequests.cancelAll(conn) {
		r.writeClient(msg)
	}
	// A server that ends on its first run without answering anything is probably
	// misconfigured, so the client should see it fail, as it would without weir.
	// With fallbacks the relay carries on, since they may still be able to answer.
	if !p.restarted.Load() && !conn.answered.Load() && r.Fallbacks == nil {
		r.stop(fmt.Errorf("%s: %w before it answered anything", r.Server.Name, context.Cause(conn.ctx)))
	}
	p.restarted.Store(true)
}
