package weirhttp

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// silenceError is why a watchdog ended an attempt.
type silenceError struct{ limit time.Duration }

func (e silenceError) Error() string { return fmt.Sprintf("it sent nothing for %v", e.limit) }

// watchdog ends an attempt whose upstream falls silent. It runs only while weir
// is waiting for the upstream, so neither a long answer nor a slow caller sets
// it off.
type watchdog struct {
	cancel  context.CancelCauseFunc
	stalled func() // called after policy.StallAfter; nil if silence is no sign of trouble

	mu    sync.Mutex
	timer *time.Timer
	since time.Time
	limit time.Duration // zero while it is not running
}

func (w *watchdog) start(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.limit = time.Now(), limit
	if w.stalled != nil {
		limit = min(limit, policy.StallAfter)
	}
	if w.timer == nil {
		w.timer = time.AfterFunc(limit, w.check)
	} else {
		w.timer.Reset(limit)
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.limit = 0; w.timer != nil {
		w.timer.Stop()
	}
}

// postpone counts the silence afresh, if the watchdog is running.
func (w *watchdog) postpone() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
}

// check goes by the clock, since the timer may have fired for an earlier start.
func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch silent := time.Since(w.since); {
	case w.limit == 0:
	case silent >= w.limit+engine.Overslept:
		w.since = time.Now()
		w.timer.Reset(min(w.limit, policy.StallAfter))
	case silent >= w.limit:
		w.cancel(silenceError{w.limit})
	case w.stalled != nil && silent >= policy.StallAfter:
		w.stalled()
		w.timer.Reset(w.limit - silent)
	case w.stalled != nil:
		w.timer.Reset(min(w.limit, policy.StallAfter) - silent)
	default:
		w.timer.Reset(w.limit - silent)
	}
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
