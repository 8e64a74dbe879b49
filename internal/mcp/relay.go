// Package mcp stands between an MCP client and its server, and guards the calls
// of tools.
//
// It relays JSON-RPC messages, and is neither a client nor a server, so what it
// does not know passes as it came. A relay reads the client. A backend keeps a
// server running, as one link after another. A call goes down its tiers, and
// each attempt is an exchange on a link.
package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine"
)

// Options configures [Serve]. All but Fallbacks are required.
type Options struct {
	Server *Server
	// Fallbacks returns the tiers of one of Server's tools. Nil means that none has any.
	Fallbacks func(tool string) []Tier
	Weir      *weir.Weir
	Logger    *slog.Logger
	// Stderr gets all that servers print besides their messages.
	Stderr io.Writer
	// GatewayVariables names the environment variables that weir run points at its
	// gateway. They hold a new port on every run, so cache keys leave them out.
	GatewayVariables []string
}

// relay is one client's time with one server.
type relay struct {
	Options
	ctx  context.Context
	stop context.CancelCauseFunc

	client  *stream
	primary *backend
	session session
	asks    asks
	shelf   *shelf // nil without fallbacks

	// stale says that the client has a tool list that the server did not just give.
	stale atomic.Bool
	// worked says that the server's first life is over, and was no mistake.
	worked atomic.Bool
	// place is closed when the client's latest message has gone on, or stood aside.
	// Only the reader of the client touches it.
	place chan struct{}

	supervisors, work sync.WaitGroup

	mu       sync.Mutex
	requests map[jsonrpc.ID]*request
	backups  map[string]*backend
}

// errClientLeft ends a relay in the usual way.
var errClientLeft = errors.New("the client has left")

// Serve stands in for o.Server to the client on in and out, until in or ctx ends.
// It writes nothing but messages to out, closes it, and leaves no server running.
func Serve(ctx context.Context, in io.Reader, out io.WriteCloser, o Options) error {
	r := &relay{Options: o, place: make(chan struct{}), requests: map[jsonrpc.ID]*request{}, backups: map[string]*backend{}}
	close(r.place)
	r.ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.client = newStream(in, out, func([]byte) { r.Logger.Warn("the client sent a line that is not JSON") })
	defer r.client.Close()
	r.primary = r.newBackend(o.Server, r, os.Environ())
	if o.Fallbacks != nil {
		r.shelf = &shelf{engine: engine.Of(o.Weir), log: o.Logger, key: o.Server.cacheKey(gatewayVariables(o)), staleFor: o.Server.StaleFor}
		r.primary.copies.shelf = r.shelf
	}

	l, err := r.primary.start(r.ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", o.Server.Name, err)
	}
	r.supervisors.Go(func() { r.primary.supervise(r.ctx, l, nil) })
	r.stop(r.read())
	r.mu.Lock() // No fallback starts from here on.
	r.backups = nil
	r.mu.Unlock()
	r.supervisors.Wait()

	if err := context.Cause(r.ctx); !errors.Is(err, errClientLeft) && ctx.Err() == nil {
		return err
	}
	return nil
}

func (r *relay) newBackend(s *Server, role role, env []string) *backend {
	return &backend{
		Server: s, role: role, env: env, stderr: r.Stderr, log: r.Logger,
		guards: newGuards(r.Weir, s), changed: make(chan struct{}),
	}
}

// read takes the client's messages, and returns why there are no more.
func (r *relay) read() error {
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
			r.asks.answer(msg)
		case *jsonrpc.Request:
			if msg.Method != noteCancelled || !r.cancel(msg.Params) {
				r.accept(msg)
			}
		}
	}
}

// drain gives what is under way a moment to finish, for a script that has piped
// its requests in and now reads the responses.
func (r *relay) drain() {
	ctx, finished := context.WithTimeout(r.ctx, promptly)
	go func() {
		r.work.Wait()
		finished()
	}()
	<-ctx.Done()
}

// accept sees to msg in the background, after the messages that came before it.
func (r *relay) accept(msg *jsonrpc.Request) {
	before, place := r.place, make(chan struct{})
	r.place = place
	q := &request{Request: msg, relay: r, standAside: sync.OnceFunc(func() { close(place) })}
	q.ctx, q.cancel = context.WithCancelCause(r.ctx)
	if msg.IsCall() {
		r.mu.Lock()
		r.requests[msg.ID] = q
		r.mu.Unlock()
	}
	serve := func() {
		defer q.end()
		<-before
		switch {
		case !msg.IsCall():
			r.notify(msg)
		case msg.Method == methodCallTool:
			q.callTool()
		default:
			q.forward()
		}
	}
	if msg.Method == methodListen { // It lasts as long as the client does.
		go serve()
	} else {
		r.work.Go(serve)
	}
}

// cancel ends the request that a cancellation names, if it is under way.
func (r *relay) cancel(params json.RawMessage) bool {
	r.mu.Lock()
	q := r.requests[cancelledID(params)]
	r.mu.Unlock()
	if q != nil {
		q.cancel(&cancelledError{params})
	}
	return q != nil
}

// notify passes a notification on. A server that is down has no use for it, as
// the next starts from the session.
func (r *relay) notify(note *jsonrpc.Request) {
	switch l := r.primary.current(); {
	case l == nil:
	case note.Method == noteInitialized:
		l.initialized(note)
	default:
		l.tell(note)
	}
}

// write sends msg to the client.
func (r *relay) write(msg jsonrpc.Message) {
	if r.client.Write(r.ctx, msg) != nil {
		r.stop(errClientLeft)
	}
}

// The relay is the role of the client's own server.

func (r *relay) prepare(l *link) error {
	if err := r.session.replay(l, r.primary.startTimeout()); err != nil {
		return err
	}
	if r.stale.Swap(false) && r.session.announcesChanges() {
		go func() {
			if _, err := r.primary.await(l.ctx, func() {}); err == nil {
				r.write(&jsonrpc.Request{Method: noteToolsChanged})
			}
		}()
	}
	return nil
}

func (r *relay) ready(l *link) bool { return r.session.ready(l) }

func (r *relay) hear(l *link, msg *jsonrpc.Request) {
	if msg = r.asks.translate(l, msg); msg != nil {
		r.write(msg)
	}
}

func (r *relay) lost(l *link) {
	for _, note := range r.asks.withdraw(l) {
		r.write(note)
	}
	// A server that has never answered is a mistake, not an outage, and the client
	// should see it fail. With fallbacks there may be something to offer still.
	if !r.worked.Load() && !l.heard.Load() && r.Fallbacks == nil {
		r.stop(fmt.Errorf("%s: %w before it answered anything", r.Server.Name, context.Cause(l.ctx)))
	}
	r.worked.Store(true)
}
