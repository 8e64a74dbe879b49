package mcp

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

// A read with a tier behind it moves on when it is far slower than usual, long before its
// timeout. Its attempt is left running, for two reasons. If no other tier answers, the call
// goes back to waiting for it, and so is neither lost nor carried out twice. And if the tool
// has simply become slower, its late answer shows that, and later calls wait longer.

// farSlower is how many times its usual latency makes a call overdue.
const farSlower = 10

// slowAttempt is an attempt that may outlast its call.
type slowAttempt struct {
	// detach keeps the end of the call from cancelling the attempt.
	detach func() bool

	done     chan struct{} // closed once the rest is set
	response *jsonrpc.Response
	err      error
}

// doUnlessSlow is conn.do, but returns a timeout as soon as x is overdue, and leaves the
// attempt in t.overdue.
func (c *call) doUnlessSlow(ctx context.Context, t *tierState, conn *connection, x *exchange) (*jsonrpc.Response, error) {
	attemptCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	a := &slowAttempt{detach: context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) }), done: make(chan struct{})}
	started := time.Now()
	go func() {
		defer close(a.done)
		if a.response, a.err = conn.do(attemptCtx, x); a.err == nil {
			t.backend.lastLatency.set(t.tool, time.Since(started))
		}
	}()

	// Most calls end before fallback_after, and never have to look up what is usual.
	limit := c.fallbackAfter()
	if !a.endsWithin(limit.after) {
		usual := t.backend.dependencies.latency(t.tool)
		limit.after = max(limit.after, farSlower*usual, 2*t.backend.lastLatency.get(t.tool))
		if usual > 0 && !a.endsWithin(limit.after-time.Since(started)) &&
			!x.progressed.Load() && x.pauses.Load() == 0 && c.couldAnswer(t.behind) {
			t.overdue = a
			return nil, &overdueError{limit.after}
		}
	}
	<-a.done
	return a.response, a.err
}

func (a *slowAttempt) endsWithin(d time.Duration) bool {
	select {
	case <-a.done:
		return true
	case <-time.After(d):
		return false
	}
}

// couldAnswer reports whether any of tiers is another tool, or a cache that holds an answer.
func (c *call) couldAnswer(tiers []Tier) bool {
	return slices.ContainsFunc(tiers, func(t Tier) bool {
		if !t.isCache() {
			return true
		}
		_, found := c.relay.cache.get(c.cacheKey())
		return found
	})
}

// takeOverdue waits for the end of t's overdue attempt.
func (t *tierState) takeOverdue() (*jsonrpc.Response, error) {
	a := t.overdue
	t.overdue = nil
	<-a.done
	return a.response, a.err
}

// awaitOverdue waits for the overdue attempts of a call that no tier has answered, and
// returns the first tier whose attempt gives the answer after all.
func (c *call) awaitOverdue() (tier int, answered bool) {
	for i, t := range c.tiers {
		if t.overdue == nil {
			continue
		}
		t.response, t.err = t.takeOverdue()
		if c.concludeAttempt(t); t == c.primary() && !t.reply.Outcome.IsError() || t.reply.Outcome == policy.OK {
			return i, true
		}
	}
	return 0, false
}

// leaveOverdue lets the overdue attempts run on after the call, unseen by the client.
func (c *call) leaveOverdue() {
	for _, t := range c.tiers {
		if t.overdue != nil && c.ctx.Err() == nil {
			t.overdue.detach()
			c.progress.close()
		}
	}
}

// overdueError is why a call moved on from an attempt that is still running.
type overdueError struct{ after time.Duration }

func (e *overdueError) Error() string {
	return "it was silent for " + words.Duration(e.after.Round(time.Millisecond)) + ", which is far longer than usual, and past weir's fallback_after"
}

// latencies holds how long each tool's last answer took. It is safe for concurrent use.
type latencies struct {
	mu     sync.Mutex
	byTool map[string]time.Duration
}

func (l *latencies) set(tool string, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTool == nil {
		l.byTool = map[string]time.Duration{}
	}
	l.byTool[tool] = d
}

func (l *latencies) get(tool string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byTool[tool]
}
