// Package timer schedules background work so that it takes few timers and few wake-ups.
package timer

import (
	"sync"
	"time"
)

// Earliest runs a function, in a goroutine of its own, once for any number of
// requests made before it starts. It is safe for concurrent use.
type Earliest struct {
	// Run must be set before the first request.
	Run func()

	mu    sync.Mutex
	timer *time.Timer
	due   time.Time     // zero unless a run is to come
	wait  time.Duration // that due was set by
}

// Within makes sure that the function runs within wait. A steady flow of equal
// requests reads no clock and touches no timer.
func (e *Earliest) Within(wait time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.due.IsZero() && (wait >= e.wait || wait >= time.Until(e.due)) {
		return
	}
	e.due, e.wait = time.Now().Add(wait), wait
	if e.timer == nil {
		e.timer = time.AfterFunc(wait, e.fire)
	} else {
		e.timer.Reset(wait)
	}
}

func (e *Earliest) fire() {
	e.mu.Lock()
	e.due = time.Time{}
	e.mu.Unlock()
	e.Run()
}

// Stop withdraws every request so far. A run that has started goes on.
func (e *Earliest) Stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.due = (time.Time{}); e.timer != nil {
		e.timer.Stop()
	}
}
