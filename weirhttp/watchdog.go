package weirhttp

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/timer"
)

// stallRepeat is how often the engine is told again of a stall. It counts one only
// when every attempt has been silent for as long, which may be later.
const stallRepeat = 5 * time.Second

// silenceError is why a watchdog ended an attempt.
type silenceError struct{ limit time.Duration }

func (e silenceError) Error() string { return fmt.Sprintf("it sent nothing for %v", e.limit) }

// watchdog ends an attempt whose upstream falls silent. It runs only while weir
// is waiting for the upstream, so neither a long answer nor a slow caller sets
// it off.
type watchdog struct {
	cancel  context.CancelCauseFunc
	stalled func() // called from policy.StallAfter on; nil if silence is no sign of trouble

	mu    sync.Mutex
	since time.Time
	limit time.Duration // zero while it is not running
	// due runs check. It is left to run between reads, which are many.
	due timer.Earliest
}

func (w *watchdog) start(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.limit = time.Now(), limit
	w.due.Within(w.nextCheck(0))
}

func (w *watchdog) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limit = 0
}

// release frees the timer, which would otherwise keep the attempt in memory.
func (w *watchdog) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due.Stop()
}

// postpone counts the silence afresh, if the watchdog is running.
func (w *watchdog) postpone() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
}

// check goes by the clock, since the timer may have been set for an earlier start.
func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	silent := time.Since(w.since)
	switch {
	case w.limit == 0:
		return
	case silent >= w.limit+engine.Overslept:
		w.since, silent = time.Now(), 0
	case silent >= w.limit:
		w.cancel(silenceError{w.limit})
		return
	case w.stalled != nil && silent >= policy.StallAfter:
		w.stalled()
	}
	w.due.Within(w.nextCheck(silent) - silent)
}

// nextCheck returns the length at which a silence that has lasted so long will next
// mean something.
func (w *watchdog) nextCheck(silent time.Duration) time.Duration {
	if w.stalled == nil {
		return w.limit
	}
	return min(w.limit, max(policy.StallAfter, silent+stallRepeat))
}

// upload is a request's body that streams through. While it moves, the upstream
// is not silent.
type upload struct {
	io.ReadCloser
	watchdog *watchdog
	ended    bool
}

func (u *upload) Read(p []byte) (int, error) {
	// net/http reads once more after the last byte. By then the reply may have
	// begun, at which a server closes its request's body.
	if u.ended {
		return 0, io.EOF
	}
	n, err := u.ReadCloser.Read(p)
	u.ended = err == io.EOF
	u.watchdog.postpone()
	if err != nil && err != io.EOF {
		u.watchdog.cancel(fmt.Errorf("weirhttp: reading the request: %w", err))
	}
	return n, err
}
