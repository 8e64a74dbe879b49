package gateway

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// MaxCalls returns how many calls may be active at once, given a limit on
// connections. An eighth of the connections is reserved for /healthz and for
// telling further callers that the gateway is full.
func MaxCalls(connections int) int { return connections - (connections+7)/8 }

// connLimiter bounds a server's open connections. At the limit it closes the
// connection that has been idle longest. If it stopped accepting instead, idle
// callers could lock everyone else out.
type connLimiter struct {
	limit int

	mu   sync.Mutex
	open map[net.Conn]*list.Element // its place in idle, or nil during a request
	idle list.List                  // of net.Conn, longest idle first
}

func newConnLimiter(limit int) *connLimiter {
	return &connLimiter{limit: limit, open: map[net.Conn]*list.Element{}}
}

// track is an http.Server's ConnState.
func (cs *connLimiter) track(c net.Conn, state http.ConnState) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	place, known := cs.open[c]
	if !known && state != http.StateNew {
		return // It was closed earlier, to make room for another.
	}
	if place != nil {
		cs.idle.Remove(place)
	}
	switch state {
	case http.StateNew, http.StateIdle:
		cs.open[c] = cs.idle.PushBack(c)
	case http.StateActive:
		cs.open[c] = nil
	case http.StateHijacked, http.StateClosed:
		delete(cs.open, c)
	}
	if len(cs.open) > cs.limit {
		oldest := cs.idle.Remove(cs.idle.Front()).(net.Conn) // c itself, if all others are busy
		delete(cs.open, oldest)
		if secure, ok := oldest.(*tls.Conn); ok {
			oldest = secure.NetConn() // Closing through TLS sends an alert, which could block.
		}
		oldest.Close()
	}
}
