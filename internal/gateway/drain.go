package gateway

import (
	"context"
	"time"
)

const (
	drainPoll = 10 * time.Millisecond
	// lastWrites is for answers whose handlers have returned to leave.
	lastWrites = time.Second
)

// Drain stops the gateway as soon as no call is under way. Until then it keeps
// listening, so that /healthz can say that it drains and callers are told to
// come back.
//
// Calls may still be sent upstream for grace. After that, those that wait are
// refused, in all of the gateway's Weir, and only answers on their way go on.
// When ctx is done these are cut, and Drain returns how many there were.
func (g *Gateway) Drain(ctx context.Context, grace time.Duration) (cut int) {
	defer g.Close()
	g.draining.Store(true)
	g.server.SetKeepAlivesEnabled(false)

	early, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	g.awaitCalls(early)
	g.engine().StopAdmitting()
	if cut = g.awaitCalls(ctx); cut == 0 {
		last, cancel := context.WithTimeout(ctx, lastWrites)
		defer cancel()
		_ = g.server.Shutdown(last) // what outlasts it is no call, and Close ends it
	}
	return cut
}

// awaitCalls returns once no call is under way or ctx is done, with how many are.
func (g *Gateway) awaitCalls(ctx context.Context) int {
	for {
		if n := g.underWay.Load(); n == 0 || ctx.Err() != nil {
			return int(n)
		}
		time.Sleep(drainPoll)
	}
}
