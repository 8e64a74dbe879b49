package proxy

import (
	"context"
	"net"
	"sync"
	"time"
)

// phase is what a client's connection is doing.
type phase int

const (
	opening phase = iota // not yet a tunnel, and without a request so far
	open                 // it has made one
)

// connections holds the clients' open connections, other than tunnels, so that
// they can be awaited or closed when the run ends.
type connections struct {
	mu     sync.Mutex
	phases map[net.Conn]phase
}

func (cs *connections) set(c net.Conn, p phase) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.phases == nil {
		cs.phases = map[net.Conn]phase{}
	}
	cs.phases[c] = p
}

func (cs *connections) has(c net.Conn) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	_, ok := cs.phases[c]
	return ok
}

func (cs *connections) forget(c net.Conn) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.phases, c)
}

func (cs *connections) close(c net.Conn) {
	cs.forget(c)
	c.Close()
}

func (cs *connections) closeAll() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.phases {
		c.Close()
	}
	clear(cs.phases)
}

// awaitNone waits until no connection is in that phase, or ctx is done.
func (cs *connections) awaitNone(ctx context.Context, phase phase) {
	await(ctx, func() bool {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		for _, p := range cs.phases {
			if p == phase {
				return false
			}
		}
		return true
	})
}

// await polls until done returns true, or ctx is done.
func await(ctx context.Context, done func() bool) {
	for !done() && ctx.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
}
