package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/weir/weir/internal/words"
)

// settled is how long a server must live for its end not to be part of a loop.
const settled = 10 * time.Second

// backend keeps one server running.
type backend struct {
	*Server
	role   role
	env    []string // that its command inherits
	stderr io.Writer
	log    *slog.Logger

	guards  *guards
	catalog catalog
	copies  copies

	mu      sync.Mutex
	link    *link         // nil while the server is down or starting
	down    *unsentError  // set while it waits to be started again
	changed chan struct{} // closed when either changes
}

// role is what a server is to the client: its own, or a fallback.
type role interface {
	// prepare brings a server that has just started to where calls can be sent.
	prepare(*link) error
	// ready reports whether nothing has happened since that prepare would redo.
	ready(*link) bool
	// hear takes the server's requests and notifications.
	hear(*link, *jsonrpc.Request)
	// lost is told of a link that has ended.
	lost(*link)
}

// start returns a link that is ready for calls.
func (b *backend) start(ctx context.Context) (*link, error) {
	var conn sdk.Connection
	var err error
	if b.URL != "" {
		conn, err = dial(ctx, b.Server)
	} else {
		conn, err = startProcess(b.Server, b.env, b.stderr)
	}
	if err != nil {
		return nil, err
	}
	l := newLink(ctx, conn, func(l *link, req *jsonrpc.Request) {
		if req.Method == noteToolsChanged {
			b.catalog.outdate()
		}
		b.role.hear(l, req)
	})
	if err := b.role.prepare(l); err != nil {
		l.end(err)
		b.role.lost(l)
		conn.Close()
		if _, own := errors.AsType[*jsonrpc.Error](err); own {
			err = errors.New("its server refused the handshake")
		}
		return nil, err
	}
	b.catalog.outdate()
	b.publish(l, nil)
	return l, nil
}

// supervise takes over from a first start, and starts the server again each time
// that it ends, until ctx does.
func (b *backend) supervise(ctx context.Context, l *link, err error) {
	for failures := 0; ; l, err = b.start(ctx) {
		failures++
		if l != nil {
			born := time.Now()
			<-l.ctx.Done()
			b.publish(nil, nil)
			b.role.lost(l)
			l.conn.Close()
			// A call that kills its server is paced by its own backoff and circuit.
			// To hold the restart back as well would only hurt the other tools.
			if err = context.Cause(l.ctx); time.Since(born) >= settled || l.felled.Load() && l.heard.Load() {
				failures = 0
			}
		}
		if ctx.Err() != nil {
			return
		}
		delay := b.backoff(failures)
		if delay == 0 {
			b.log.Warn(fmt.Sprintf("%s: %v; trying again", b.Name, err))
			continue
		}
		b.log.Warn(fmt.Sprintf("%s: %v; trying again in %s", b.Name, err, words.Duration(delay)))
		b.publish(nil, &unsentError{cause: err, retryAt: time.Now().Add(delay)})
		if !sleep(ctx, delay) {
			return
		}
		b.publish(nil, nil)
	}
}

// backoff returns the wait after so many short lives in a row. One is no loop yet.
func (b *backend) backoff(failures int) time.Duration {
	if failures <= 1 {
		return 0
	}
	retry := b.Policy.Retry
	doubled := min(math.Ldexp(float64(retry.Base), failures-2), float64(b.Policy.Breaker.MaxCooldown))
	return time.Duration(doubled * (1 + retry.Jitter*rand.Float64()))
}

func (b *backend) publish(l *link, down *unsentError) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.link, b.down = l, down
	close(b.changed)
	b.changed = make(chan struct{})
}

// current returns the link if the server is up, and otherwise nil.
func (b *backend) current() *link {
	b.mu.Lock()
	l := b.link
	b.mu.Unlock()
	if l == nil || l.ctx.Err() != nil {
		return nil
	}
	if !b.role.ready(l) {
		l.end(errors.New("its server missed the handshake"))
		return nil
	}
	return l
}

// await returns the link. It waits for a start that is under way, after calling
// waiting, but not through a backoff.
func (b *backend) await(ctx context.Context, waiting func()) (*link, error) {
	var expired <-chan time.Time
	for {
		b.mu.Lock()
		down, changed := b.down, b.changed
		b.mu.Unlock()
		if l := b.current(); l != nil {
			return l, nil
		}
		if down != nil {
			return nil, down
		}
		if expired == nil {
			waiting()
			expired = time.After(b.Timeouts.FirstByte)
		}
		select {
		case <-changed:
		case <-expired:
			return nil, &unsentError{cause: errors.New("its server is still starting")}
		case <-ctx.Done():
			return nil, &unsentError{cause: context.Cause(ctx)}
		}
	}
}

// startTimeout bounds a handshake, which may have to wait for a download.
func (b *backend) startTimeout() time.Duration { return max(b.Timeouts.FirstByte, 2*time.Minute) }
