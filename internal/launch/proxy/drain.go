package proxy

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// flushTimeout is ample time to send the end of a reply over loopback.
const flushTimeout = 250 * time.Millisecond

// requests counts the requests in progress. Their TLS ends in this process, so unlike a
// tunnel they cannot be handed to another.
type requests struct {
	// calls are sure to end by themselves. sessions, such as WebSockets, may never do so.
	calls, sessions atomic.Int64
}

// begin counts r, and returns the counter to take it from at its end.
func (rs *requests) begin(r *http.Request) *atomic.Int64 {
	counter := &rs.sessions
	if r.Method == http.MethodPost && !isDuplex(r) {
		counter = &rs.calls
	}
	counter.Add(1)
	return counter
}

// Drain has clients make their next requests on new connections, and waits for those in
// progress until ctx is done. It waits no longer than patience for a request that may never
// end. It returns how many are left.
func (p *Proxy) Drain(ctx context.Context, patience time.Duration) (left int) {
	ctx, cancel := context.WithCancel(ctx)
	var servers sync.WaitGroup
	for _, server := range []*http.Server{p.server, p.reader} {
		servers.Go(func() { _ = server.Shutdown(ctx) }) // the counts below tell what is left
	}
	rs, deadline := &p.requests, time.Now().Add(patience)
	await(ctx, func() bool { return rs.calls.Load() == 0 && (rs.sessions.Load() == 0 || time.Now().After(deadline)) })
	// The end of a reply is sent only after its handler has returned.
	defer time.AfterFunc(flushTimeout, cancel).Stop()
	servers.Wait()
	cancel()
	return int(rs.calls.Load() + rs.sessions.Load())
}
