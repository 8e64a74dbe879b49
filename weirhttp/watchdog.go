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
	// The timer is left to run between reads, which are many, and is moved only if
	// it would be late. due is when it fires, and is zero if it is not set.
	timer *time.Timer
	due   time.Time
}

func (w *watchdog) start(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.limit = time.Now(), limit
	if next := w.nextCheck(0); w.due.IsZero() || next.Before(w.due) {
		w.checkAt(next)
	}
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
	if w.due = (time.Time{}); w.timer != nil {
		w.timer.Stop()
	}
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
	w.due = time.Time{}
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
	w.checkAt(w.nextCheck(silent))
}

// nextCheck returns when a silence that has lasted so long will next mean something.
func (w *watchdog) nextCheck(silent time.Duration) time.Time {
	if w.stalled == nil {
		return w.since.Add(w.limit)
	}
	return w.since.Add(min(w.limit, max(policy.StallAfter, silent+stallRepeat)))
}

func (w *watchdog) checkAt(due time.Time) {
	if w.due = due; w.timer == nil {
		w.timer = time.AfterFunc(time.Until(due), w.check)
	} else {
		w.timer.Reset(time.Until(due))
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
