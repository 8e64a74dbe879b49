// Package console is how weir run speaks on a standard error that it shares
// with an agent.
package console

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/ui"
	"github.com/weir/weir/internal/words"
)

const (
	// noticeAfter is how long a call waits before the user is told why.
	noticeAfter = 10 * time.Second
	// remindAfter is the time between notices of one dependency.
	remindAfter = 5 * time.Minute
	// maxHeld bounds the bytes that wait for a full-screen agent to end.
	maxHeld = 16 << 10
)

// Console is a writer that holds lines back while they would spoil an agent's
// screen. It is safe for concurrent use.
type Console struct {
	w    io.Writer
	free func() bool

	mu      sync.Mutex
	stop    chan struct{} // not nil while the screen is lent
	held    []byte
	dropped uint64
}

// New returns a Console that writes to w. While an agent runs, free reports
// whether a line may be written just then.
func New(w io.Writer, free func() bool) *Console { return &Console{w: w, free: free} }

// Write takes whole lines.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stop == nil || c.free():
		return c.w.Write(lines)
	case len(c.held)+len(lines) > maxHeld:
		c.dropped++
	default:
		c.held = append(c.held, lines...)
	}
	return len(lines), nil
}

// Lend gives the screen to an agent until Reclaim, and meanwhile explains each
// long wait among those that waits returns.
func (c *Console) Lend(waits func() []engine.Wait) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop = make(chan struct{})
	go c.explain(waits, c.stop)
}

// Reclaim writes what was held back, now that the agent has ended.
func (c *Console) Reclaim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.stop)
	c.stop = nil
	if len(c.held) > 0 {
		_, _ = c.w.Write(c.held) // there is nowhere else to report a failure
	}
	if c.dropped > 0 {
		ui.Logger(c.w).Warn("and " + words.Count(c.dropped, "more warning"))
	}
}

// explain says why the agent is quiet. A notice that cannot be written at once
// is not held, since it would be stale by the time it was read.
func (c *Console) explain(waits func() []engine.Wait, stop <-chan struct{}) {
	log := ui.Logger(c)
	told := map[string]time.Time{} // when, by dependency
	for tick := time.Tick(time.Second); ; {
		select {
		case <-stop:
			return
		case <-tick:
		}
		now := time.Now()
		for _, w := range waits() {
			last := told[w.Dependency]
			if now.Sub(w.Since) >= noticeAfter && (last.Before(w.Since) || now.Sub(last) >= remindAfter) && c.free() {
				told[w.Dependency] = now
				log.Info(notice(w, now))
			}
		}
	}
}

func notice(w engine.Wait, now time.Time) string {
	text := fmt.Sprintf("%s: waiting for %s (%s so far", w.Dependency, w.Reason, words.Duration(now.Sub(w.Since).Truncate(time.Second)))
	switch left := w.Until.Sub(now).Round(time.Second); {
	case left > 0 && w.Reason == policy.Quota:
		text += "; due back in " + words.Duration(left)
	case left > 0:
		text += "; next try in " + words.Duration(left)
	}
	return text + ")"
}
