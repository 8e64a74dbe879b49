// Package console prints weir run's messages on the standard error that it
// shares with an agent, without disturbing an agent that draws a full-screen
// interface.
package console

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/timer"
	"github.com/weir/weir/internal/ui"
	"github.com/weir/weir/internal/words"
)

const (
	// noticeAfter is how long a call waits before the user is told why.
	noticeAfter = 10 * time.Second
	// pollEvery is the longest time between two looks at the waits. Each wakes the process.
	pollEvery = noticeAfter / 2
	// remindAfter is the time between notices of one dependency.
	remindAfter = 5 * time.Minute
	// maxHeld bounds the bytes that wait for a full-screen agent to end.
	maxHeld = 16 << 10
)

// Console is a writer that holds lines back while they would spoil an agent's
// screen. It is safe for concurrent use.
type Console struct {
	w        io.Writer
	canPrint func() bool

	mu      sync.Mutex
	stop    chan struct{} // not nil while an agent runs
	held    []byte
	dropped uint64
}

// New returns a Console that writes to w. While an agent runs, canPrint is asked
// before each write whether a line may be printed at that moment.
func New(w io.Writer, canPrint func() bool) *Console { return &Console{w: w, canPrint: canPrint} }

// Write prints lines, or keeps them until the agent ends if they cannot be
// printed now. Each call must hold whole lines.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stop == nil || c.canPrint():
		return c.w.Write(lines)
	case len(c.held)+len(lines) > maxHeld:
		c.dropped++
	default:
		c.held = append(c.held, lines...)
	}
	return len(lines), nil
}

// AgentStarted tells the console that an agent is using the terminal. Until
// AgentEnded is called, the console polls waits and reports calls that have
// waited a long time. It polls on ticks, when the process is awake anyway.
func (c *Console) AgentStarted(waits func() []engine.Wait, ticks timer.Ticks) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop = make(chan struct{})
	go c.reportWaits(waits, ticks, c.stop)
}

// AgentEnded prints the lines that were kept while the agent ran.
func (c *Console) AgentEnded() {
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

// reportWaits tells the user why the agent is waiting, until stop is closed. A
// notice that cannot be printed at once is dropped, since it would be out of
// date by the time the agent ended.
func (c *Console) reportWaits(waits func() []engine.Wait, ticks timer.Ticks, stop <-chan struct{}) {
	log := ui.Logger(c)
	lastNotice := map[string]time.Time{} // by dependency
	for next := ticks.UntilNext(pollEvery); ; {
		select {
		case <-stop:
			return
		case <-time.After(next):
		}
		now := time.Now()
		next = ticks.UntilNext(pollEvery)
		for _, w := range waits() {
			last := lastNotice[w.Dependency]
			if left := noticeAfter - now.Sub(w.Since); left > 0 {
				next = min(next, left)
			} else if (last.Before(w.Since) || now.Sub(last) >= remindAfter) && c.canPrint() {
				lastNotice[w.Dependency] = now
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

// Summary says what an agent's calls cost and what weir did for them. It returns "" if
// they were free, and weir only passed them on.
func Summary(a engine.Activity) string {
	var parts []string
	switch {
	case a.EstimatedCost > 0:
		parts = append(parts, "cost about "+a.Cost.String())
	case a.Cost > 0:
		parts = append(parts, "cost "+a.Cost.String())
	}
	if a.Unpriced > 0 {
		parts = append(parts, fmt.Sprint(a.Unpriced, " with no known price"))
	}
	if a.Waits > 0 {
		parts = append(parts, "waited "+words.Duration(a.Waited))
	}
	if a.Retries > 0 {
		parts = append(parts, words.Count(a.Retries, "retry"))
	}
	if a.Trips > 0 {
		parts = append(parts, words.Count(a.Trips, "trip"))
	}
	if len(parts) == 0 {
		return ""
	}
	if a.Errors > 0 {
		parts = append(parts, fmt.Sprint(a.Errors, " failed"))
	}
	return words.Count(a.Calls, "call") + ": " + strings.Join(parts, ", ")
}
