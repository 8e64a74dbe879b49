package gateway

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"github.com/weir/weir/weirhttp"
)

// MaxCalls returns how many calls may be under way on so many connections. The
// rest are kept for /healthz, and for telling callers that there is no room.
func MaxCalls(connections int) int { return connections - (connections+7)/8 }

// forward hands a call to its route, if there is room for it.
func (g *Gateway) forward(route *weirhttp.Route, w http.ResponseWriter, r *http.Request) {
	defer g.callEnded()
	if g.underWay.Add(1) > g.maxCalls {
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "1")
		route.Refuse(w, r, http.StatusServiceUnavailable, "too_many_calls",
			"weir has as many calls under way as its --max-connections allows. Try again later.")
		return
	}
	route.ServeHTTP(gathering(w, r), r)
}

// connections bounds a server's open connections. It makes room by closing the
// one that has gone longest without a request, so that idle and silent callers
// cannot shut the others out, as they would if it stopped accepting.
type connections struct {
	limit int

	mu   sync.Mutex
	open map[net.Conn]*list.Element // its place in idle, or nil during a request
	idle list.List                  // of net.Conn, longest idle first
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*list.Element{}}
}

// track is an http.Server's ConnState.
func (cs *connections) track(c net.Conn, state http.ConnState) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	place, known := cs.open[c]
	if !known && state != http.StateNew {
		return // It was closed to make room.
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
			oldest = secure.NetConn() // A polite close could block.
		}
		oldest.Close()
	}
}
