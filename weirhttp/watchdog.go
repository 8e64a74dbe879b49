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

// stallRepeat is how often a stall is reported again. The engine counts a stall only
// once all of a dependency's attempts are silent, which may not be so the first time.
const stallRepeat = 5 * time.Second

// The names of the timeouts, as the configuration has them.
const (
	firstByteSetting = "timeouts.first_byte"
	idleSetting      = "timeouts.idle"
)

// timeoutError is the cause with which a watchdog ends an attempt.
type timeoutError struct {
	limit   time.Duration
	setting string // which gives the limit
	// spent is how much of the limit had passed before the present silence.
	spent time.Duration
}

func (e timeoutError) Error() string {
	return fmt.Sprintf("it sent no content for %v (%s)", e.limit, e.setting)
}

const (
	// A tool's read that has tiers gives up on its primary once it has taken slowFactor times
	// as long as the slowest read lately, and at least leastSlow.
	slowFactor = 10
	leastSlow  = 30 * time.Second
	slowestFor = time.Hour
)

// movesOnWhenSlow reports whether t is such a read, with no timeout of the user's own.
func (t *target) movesOnWhenSlow() bool {
	return t.route.hasChain && t.primary == nil && !t.route.isModel() && t.timeouts.FirstByte == defaultTimeout && t.mayFallBack()
}

// firstByteTimeout returns the bound on the wait for a reply's headers. Only a call's first
// attempt is cut short, so a read that comes back from its tiers gets the full time.
func (t *target) firstByteTimeout(isFirst bool) timeoutError {
	if isFirst && t.movesOnWhenSlow() {
		if slowest, known := t.route.transport.slowest.get(t.id); known && slowFactor*slowest < defaultTimeout {
			return timeoutError{limit: max(slowFactor*slowest, leastSlow), setting: "far slower than usual; set " + firstByteSetting + " to wait longer"}
		}
	}
	return timeoutError{limit: t.timeouts.FirstByte, setting: firstByteSetting}
}

// noteDuration notes how long a reply's headers took.
func (t *target) noteDuration(d time.Duration) {
	if !t.movesOnWhenSlow() {
		return
	}
	if slowest, known := t.route.transport.slowest.get(t.id); !known || d > slowest {
		t.route.transport.slowest.put(t.id, d, slowestFor)
	}
}

// watchdog ends an attempt whose upstream falls silent. It runs only while weir is
// waiting for the upstream, so neither a long answer nor a slow caller sets it off.
type watchdog struct {
	cancel context.CancelCauseFunc
	// onStall is called once a silence has lasted for policy.StallAfter. It is nil
	// where a long silence is normal, as it is before an answer that is not streamed.
	onStall func()

	mu    sync.Mutex
	since time.Time     // when the silence began
	limit time.Duration // zero while paused
	cause timeoutError
	// timer runs check. It is not stopped by pause, because a stream has thousands
	// of reads and resetting a timer for each would cost too much.
	timer timer.Earliest
}

// start begins to time a silence, which may last for what is left of a timeout.
func (w *watchdog) start(timeout timeoutError) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since, w.limit, w.cause = time.Now(), max(timeout.limit-timeout.spent, time.Nanosecond), timeout
	if timeout.spent >= timeout.limit {
		w.cancel(timeout)
	}
	w.timer.Within(w.nextCheck(0))
}

// pause ends the silence, and returns how long it lasted.
func (w *watchdog) pause() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	silent, limit := time.Since(w.since), w.limit
	if w.limit = 0; silent >= limit+engine.SuspendedAfter {
		return 0 // This process was suspended, which is not the upstream's fault.
	}
	return silent
}

// restart times the current silence from now.
func (w *watchdog) restart() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
}

// stop frees the timer, which would otherwise keep the attempt in memory.
func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
}

// check measures the silence itself, since the timer may have been set for an
// earlier one.
func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	silent := time.Since(w.since)
	switch {
	case w.limit == 0:
		return
	case silent >= w.limit+engine.SuspendedAfter:
		// This process was suspended, and the reply may be waiting to be read.
		w.since, silent = time.Now(), 0
	case silent >= w.limit:
		w.cancel(w.cause)
		return
	case w.onStall != nil && silent >= policy.StallAfter:
		w.onStall()
	}
	w.timer.Within(w.nextCheck(silent))
}

// nextCheck returns how soon there will be something to do, if a silence that has
// already lasted so long goes on.
func (w *watchdog) nextCheck(silent time.Duration) time.Duration {
	if w.onStall == nil {
		return w.limit - silent
	}
	return min(w.limit, max(policy.StallAfter, silent+stallRepeat)) - silent
}

// upload is a request body that streams through to the upstream. Each read restarts
// the watchdog, so that the wait for a reply counts from the end of the upload.
type upload struct {
	io.ReadCloser
	watchdog *watchdog
	ended    bool
}

func (u *upload) Read(p []byte) (int, error) {
	// net/http reads once more after the last byte. By then the reply may have begun,
	// and the server that gave us this body may have closed it.
	if u.ended {
		return 0, io.EOF
	}
	n, err := u.ReadCloser.Read(p)
	u.ended = err == io.EOF
	u.watchdog.restart()
	if err != nil && err != io.EOF {
		u.watchdog.cancel(fmt.Errorf("weirhttp: reading the request: %w", err))
	}
	return n, err
}
