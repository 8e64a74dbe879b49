package mcp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/weir/weir/internal/words"
)

// stableAfter is how long a server must run for its end not to count as part of a
// crash loop.
const stableAfter = 10 * time.Second

// backend keeps one server running, and holds what outlasts its restarts. It is
// safe for concurrent use.
type backend struct {
	*Server
	role    role
	env     []string // the environment that its command inherits
	options *Options

	dependencies *dependencies
	catalog      catalog
	metadata     savedMetadata
	// lastLatency includes the answers that came too late for the engine to learn of.
	lastLatency latencies

	// renewing is held during [backend.renewSession], and guards refusedAt, which is when
	// the server last refused a new session there.
	renewing  sync.Mutex
	refusedAt time.Time
	// successor is a connection that is set up, and waits for the current one to end.
	successor atomic.Pointer[connection]

	// The server is up if conn is set, waiting out a backoff if down is set, and
	// starting if neither is.
	mu      sync.Mutex
	conn    *connection
	down    *unsentError
	changed chan struct{} // closed and replaced when conn or down changes
}

// role holds what differs between the primary ([primaryRole]) and a fallback
// server ([fallbackRole]).
type role interface {
	// setUp makes a server that has just started ready for calls.
	setUp(*connection) error
	// isSetUp reports whether a connection is still ready. It is not if the client
	// had its handshake answered from saved metadata after setUp ran.
	isSetUp(*connection) bool
	// onMessage is given the server's requests and notifications, in order.
	onMessage(*connection, *jsonrpc.Request)
	// onEnd is called when a connection has ended.
	onEnd(*connection)
}

func newBackend(s *Server, role role, env []string, o *Options) *backend {
	return &backend{
		Server: s, role: role, env: env, options: o,
		dependencies: newDependencies(o.Weir, s), changed: make(chan struct{}),
	}
}

// start runs or dials the server, and makes it the current one once it is ready for calls.
func (b *backend) start(ctx context.Context) (*connection, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.role.setUp(conn); err != nil {
		conn.end(err)
		b.role.onEnd(conn)
		conn.transport.Close()
		if isRPCError(err) { // Its text is the server's, and could hold a secret.
			err = errors.New("its server refused the handshake")
		}
		return nil, err
	}
	b.use(conn)
	return conn, nil
}

// connect runs or dials the server, and returns a connection that has yet to be set up.
func (b *backend) connect(ctx context.Context) (*connection, error) {
	conn, err := b.open(ctx, func(conn *connection, msg *jsonrpc.Request) {
		if msg.Method == notificationToolsChanged {
			b.catalog.invalidate()
		}
		b.role.onMessage(conn, msg)
	})
	if err != nil {
		return nil, err
	}
	conn.renewSession = func() bool { return b.renewSession(ctx, conn) }
	conn.copier = b
	return conn, nil
}

// open is connect for a connection whose server's requests and notifications go to onMessage.
func (b *backend) open(ctx context.Context, onMessage func(*connection, *jsonrpc.Request)) (*connection, error) {
	var transport sdk.Connection
	var err error
	if b.URL != "" {
		transport, err = dialHTTP(ctx, b.Server)
	} else {
		transport, err = startProcess(b.Server, b.env, b.options.Stderr, b.options.StrayOutput)
	}
	if err != nil {
		return nil, err
	}
	return newConnection(ctx, transport, min(b.Timeouts.FirstByte, pingTimeout), onMessage), nil
}

// use makes conn, which has been set up, the current connection.
func (b *backend) use(conn *connection) {
	b.catalog.invalidate()
	b.setState(conn, nil)
}

// supervise restarts the server each time that it ends, until ctx does. conn and
// err are the results of the first call to start.
func (b *backend) supervise(ctx context.Context, conn *connection, err error) {
	// failures counts failed starts and short runs in a row.
	for failures := 0; ; conn, err = b.restart(ctx) {
		failures++
		if conn != nil {
			started := time.Now()
			<-conn.ctx.Done()
			b.setState(nil, nil)
			b.role.onEnd(conn)
			conn.transport.Close()
			err = context.Cause(conn.ctx)
			// A call that kills a working server is slowed by its own backoff and
			// circuit. Delaying the restart as well would only hurt the other tools.
			killedByCall := conn.diedDuringCall.Load() && conn.answered.Load()
			if killedByCall || b.successor.Load() != nil || time.Since(started) >= stableAfter {
				failures = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		if failures <= 1 { // One failure is not yet a crash loop.
			b.options.Logger.Warn(fmt.Sprintf("%s: %v; trying again", b.Name, err))
			continue
		}
		delay := b.dependencies.defaultPolicy.Backoff(failures-1, rand.Float64())
		b.options.Logger.Warn(fmt.Sprintf("%s: %v; trying again in %s", b.Name, err, words.Duration(delay)))
		b.setState(nil, &unsentError{cause: err, retryAt: time.Now().Add(delay)})
		if !sleep(ctx, delay) {
			return
		}
		b.setState(nil, nil)
	}
}

// restart returns the next connection: the one that is waiting to take over, if there is
// one, and otherwise a new one.
func (b *backend) restart(ctx context.Context) (*connection, error) {
	if conn := b.successor.Swap(nil); conn != nil {
		b.use(conn)
		return conn, nil
	}
	return b.start(ctx)
}

// setState records whether the server is up, and wakes the callers of await.
func (b *backend) setState(conn *connection, down *unsentError) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conn, b.down = conn, down
	close(b.changed)
	b.changed = make(chan struct{})
}

// current returns the connection if the server is up, and otherwise nil.
func (b *backend) current() *connection {
	b.mu.Lock()
	conn := b.conn
	b.mu.Unlock()
	if conn == nil || conn.ctx.Err() != nil {
		return nil
	}
	if !b.role.isSetUp(conn) { // Its replacement will be given the handshake.
		conn.end(errors.New("its server missed the handshake"))
		return nil
	}
	return conn
}

// await returns the connection. If the server is starting, it calls beforeWait and waits,
// up to limit. During a backoff it fails at once, so that the call can fall back.
func (b *backend) await(ctx context.Context, limit timeout, beforeWait func()) (*connection, error) {
	var expired <-chan time.Time
	for {
		b.mu.Lock()
		down, changed := b.down, b.changed
		b.mu.Unlock()
		if conn := b.current(); conn != nil {
			return conn, nil
		}
		if down != nil {
			return nil, down
		}
		if expired == nil {
			beforeWait()
			expired = time.After(limit.after)
		}
		select {
		case <-changed:
		case <-expired:
			return nil, &unsentError{cause: fmt.Errorf("its server is still starting after %s, the most that weir's %s allows", words.Duration(limit.after), limit.setting)}
		case <-ctx.Done():
			return nil, &unsentError{cause: context.Cause(ctx)}
		}
	}
}

// sleep waits for d, and returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
