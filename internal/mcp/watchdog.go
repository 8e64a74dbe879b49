package mcp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir/internal/engine"
)

const (
	// pingEvery is how long a server may be silent during a call before it is pinged.
	pingEvery = 15 * time.Second
	// pingTimeout is how long it then has to say anything at all.
	pingTimeout = 30 * time.Second
	// spareWritesFor is how long a server is assumed to go on with a write that nobody
	// waits for any more. It need never say that it has stopped.
	spareWritesFor = 10 * time.Minute
)

var errHung = errors.New("its server has hung, and does not answer a ping")

// watchdog ends the connection to a server's process that has hung, so that it is
// replaced. It is safe for concurrent use.
//
// A missed ping does not prove a hang. Many servers do one thing at a time, and answer
// nothing while a tool works. So the server is spared for as long as either holds:
//
//   - Someone waits for a request that was sent before the ping, and so may be holding it
//     up. A tool that has been seen to work and answer pings at once is no such excuse.
//   - A write may be under way, which ending the process could leave half done.
//
// If the excuse is a read that is far slower than usual, it is tried on a second copy of the
// server. If the copy answers first despite its late start, the original has hung. A server that
// has been written to is not tested so, since it may hold state that a copy would lack.
type watchdog struct {
	conn *connection
	// patience is how long the server has to answer a ping.
	patience time.Duration

	mu        sync.Mutex
	lastHeard time.Time
	ping      *ping // the one sent since lastHeard, if any
	// lastAbandoned is the last tool call given up on since lastHeard, if any.
	lastAbandoned *exchange
	// writes holds the unanswered writes that were given up on, with the time of that.
	writes map[jsonrpc.ID]time.Time
	// answersPings holds the tools during whose calls the server has answered a ping.
	answersPings map[string]bool
	// tested holds the tools that have been tried on a copy. Each is tried only once, so that
	// a tool which is merely slow does not do all its work twice.
	tested map[string]bool
}

type ping struct {
	id   jsonrpc.ID
	sent time.Time
	// behind holds the exchanges that were pending when it was sent.
	behind []*exchange
	// stopTest, if set, ends the test on a copy that is under way.
	stopTest context.CancelFunc
}

func newWatchdog(conn *connection, patience time.Duration) *watchdog {
	return &watchdog{
		conn: conn, patience: patience, writes: map[jsonrpc.ID]time.Time{}, answersPings: map[string]bool{}, tested: map[string]bool{},
	}
}

// run watches the server until its connection ends.
func (w *watchdog) run() {
	ticker := time.NewTicker(min(w.patience, pingEvery) / 3)
	defer ticker.Stop()
	for {
		select {
		case <-w.conn.ctx.Done():
			return
		case due := <-ticker.C:
			if time.Since(due) >= engine.SuspendedAfter {
				w.forgetPing() // This process was suspended, and the answer may be waiting to be read.
			} else {
				w.check(pingEvery)
			}
		}
	}
}

// check ends the connection if the server has hung, and otherwise pings it if it has been
// silent for so long.
func (w *watchdog) check(silence time.Duration) {
	if w.hasHung() {
		w.conn.end(errHung)
	} else {
		w.pingIfSilentFor(silence)
		w.testExcuse()
	}
}

// testExcuse tries on a copy the read that may be holding up an overdue ping.
func (w *watchdog) testExcuse() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isPingOverdue() || w.ping.stopTest != nil || w.conn.wasWrittenTo.Load() {
		return
	}
	reads := slices.DeleteFunc(w.conn.pendingExchanges(), func(x *exchange) bool { return x.tool == "" })
	if len(reads) == 0 || w.conn.copier == nil {
		return
	}
	// A server that takes one call at a time is working on the oldest.
	x := slices.MinFunc(reads, func(a, b *exchange) int { return cmp.Compare(a.number, b.number) })
	if w.tested[x.tool] || x.pauses.Load() > 0 || !w.conn.copier.isOverdue(x) {
		return
	}
	ctx, stop := context.WithCancel(w.conn.ctx)
	w.tested[x.tool], w.ping.stopTest = true, stop
	go func() {
		defer stop()
		if w.conn.copier.answersOnCopy(ctx, x) && ctx.Err() == nil && !w.conn.wasWrittenTo.Load() {
			w.conn.end(errHung)
		}
	}()
}

// heard notes a message from the server. Any message shows that it is alive.
func (w *watchdog) heard(msg jsonrpc.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if resp, ok := msg.(*jsonrpc.Response); ok {
		delete(w.writes, resp.ID)
		if w.ping != nil && w.ping.id == resp.ID {
			for _, x := range w.conn.pendingExchanges() {
				if x.tool != "" && slices.Contains(w.ping.behind, x) {
					w.answersPings[x.tool] = true
				}
			}
		}
	}
	w.lastHeard, w.lastAbandoned = time.Now(), nil
	w.forgetPingLocked()
}

// abandoned notes that nobody waits for the tool call x any more, as it has timed out or
// been cancelled. It must no longer be pending.
func (w *watchdog) abandoned(x *exchange, timedOut bool) {
	w.mu.Lock()
	w.lastAbandoned = x
	maps.DeleteFunc(w.writes, func(_ jsonrpc.ID, at time.Time) bool { return time.Since(at) >= spareWritesFor })
	// A write that came after an unanswered ping must not put off the end again and again.
	if x.effect != ReadOnly && (w.ping == nil || slices.Contains(w.ping.behind, x)) {
		w.writes[x.ID] = time.Now()
	}
	w.mu.Unlock()
	// It is checked now, since the caller's next write may leave no other moment.
	if timedOut {
		w.check(0)
	} else {
		w.check(pingEvery)
	}
}

// pingIfSilentFor sends a ping if the server has been silent for d since it was sent a tool
// call, unless one is unanswered already.
func (w *watchdog) pingIfSilentFor(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ping != nil || time.Since(w.lastHeard) < d {
		return
	}
	pending := w.conn.pendingExchanges()
	for _, x := range append(pending, w.lastAbandoned) {
		if x == nil || x.tool == "" || time.Since(x.started) < d {
			continue
		}
		w.ping = &ping{id: newID(), sent: time.Now(), behind: pending}
		request := &jsonrpc.Request{ID: w.ping.id, Method: methodPing}
		if statelessVersion(x.Params) != "" { // Those revisions have no ping.
			request.Method, request.Params = methodDiscover, baseParamsOf(x.Params)
		}
		go func() { _ = w.conn.write(w.conn.ctx, request) }() // Only an answer matters.
		return
	}
}

func (w *watchdog) forgetPing() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forgetPingLocked()
}

func (w *watchdog) forgetPingLocked() {
	if w.ping != nil && w.ping.stopTest != nil {
		w.ping.stopTest()
	}
	w.ping = nil
}

// isPingOverdue reports whether a ping has gone unanswered for too long. w.mu must be held.
func (w *watchdog) isPingOverdue() bool {
	return w.ping != nil && time.Since(w.ping.sent) >= w.patience
}

// hasHung reports whether a ping has gone unanswered for too long, with no excuse.
func (w *watchdog) hasHung() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isPingOverdue() {
		return false
	}
	for _, at := range w.writes {
		if time.Since(at) < spareWritesFor {
			return false
		}
	}
	return !slices.ContainsFunc(w.conn.pendingExchanges(), func(x *exchange) bool {
		mayHoldUp := slices.Contains(w.ping.behind, x) && x.Method != methodListen && !w.answersPings[x.tool]
		return mayHoldUp || x.tool != "" && x.effect != ReadOnly
	})
}
