package engine

import (
	"context"
	"time"

	"github.com/weir/weir/internal/policy"
)

// attemptsBeforeNextTier is how many sends a tier gets while another is waiting.
const attemptsBeforeNextTier = 3

// moveOn says what makes a call give up waiting for one tier, to try another.
type moveOn uint8

const (
	never moveOn = iota
	ifOpen
	ifOpenOrSlow
)

// movedOn is the error with which a call leaves a tier to try the next one. It may
// come back later.
type movedOn struct {
	*Refusal
	// queue is how long the call would expect to queue for its turn, or zero if
	// queueing would not get it one.
	queue time.Duration
}

// waitLeft returns how much longer the call may wait.
func (r *run) waitLeft() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	left := r.budget - r.presentWait()
	if deadline, ok := r.ctx.Deadline(); ok {
		// Just past the deadline, so that a wait which reaches it ends in the
		// context's own error.
		left = min(left, time.Until(deadline)+time.Millisecond)
	}
	return left
}

// extend lets the call wait for d longer.
func (r *run) extend(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.budget += d
}

// untilFallback returns how much longer the call waits before it tries another tier.
func (r *run) untilFallback() time.Duration {
	if r.moveOn != ifOpenOrSlow {
		return policy.Forever
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fallbackAfter - r.report.Waited - r.presentWait()
}

// presentWait returns how long the present wait has lasted. r.mu must be held.
func (r *run) presentWait() time.Duration {
	if !r.waiting {
		return 0
	}
	return r.dep.engine.waits.awake() - r.waitBegan
}

// backOff waits out what is left of the last attempt's backoff.
func (r *run) backOff() error {
	if r.resumes.IsZero() {
		return nil
	}
	left := time.Until(r.resumes)
	if left <= 0 {
		return nil
	}
	refusal := &Refusal{
		Code: WaitExceeded, Dependency: r.dep.name, Reason: policy.Backoff,
		RetryAfter: left, Status: r.last.Status, Message: r.last.Message,
	}
	if r.last.Hint >= left {
		refusal.Reason = policy.Hinted
	}
	switch {
	case left > r.waitLeft():
		return refusal
	case r.betterElsewhere != nil && r.betterElsewhere():
		return &movedOn{Refusal: refusal}
	case left > r.untilFallback(), r.moveOn == ifOpenOrSlow && (r.report.Attempts >= attemptsBeforeNextTier || r.last.Timeout || r.slow):
		return &movedOn{Refusal: refusal}
	}
	return r.sleep(left, refusal.Reason, r.resumes)
}

// sleep waits for d, as part of a wait for reason that lasts until until.
func (r *run) sleep(d time.Duration, reason policy.Reason, until time.Time) error {
	defer r.wait(reason, until)()
	return r.pause(d)
}

// pause returns after d, or with an error as soon as the call must end.
func (r *run) pause(d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-r.dep.engine.done:
		return ErrClosed
	}
}

// wait marks the beginning of a wait, and returns the function that ends it. A
// wait for no given reason is for whatever holds the queue up at the time.
func (r *run) wait(reason policy.Reason, until time.Time) (end func()) {
	w := &waitingCall{r.dep, Wait{r.caller.Agent, r.dep.name, reason, time.Now().Add(-r.report.Waited), until}}
	r.mu.Lock()
	r.waiting, r.waitBegan = true, r.dep.engine.waits.awake()
	r.mu.Unlock()
	r.dep.engine.waits.add(w)
	traced := r.traceWait(w)
	if r.onWait != nil {
		r.onWait(w.describe())
	}
	return func() {
		r.dep.engine.waits.remove(w)
		traced()
		r.mu.Lock()
		defer r.mu.Unlock()
		waited := r.presentWait()
		r.budget, r.waiting = r.budget-waited, false
		r.report.Waited += waited
	}
}

// SuspendedAfter is how late a timer must run to show that the process was suspended.
// A timeout that is so late starts again, since a reply may be waiting to be read.
const SuspendedAfter = time.Second

// longestLapse is the longest time between two readings of the awakeClock in a
// process that is running, even if its store has frozen.
const longestLapse = tick + 2*time.Second

// awakeClock measures waits. It leaves out the time for which the process was
// stopped or its machine asleep, so that waking does not end every wait at once.
// It must be read regularly for as long as any call waits.
type awakeClock struct {
	read  time.Time
	total time.Duration
}

func (c *awakeClock) at(now time.Time) time.Duration {
	if lapse := now.Sub(c.read); lapse <= longestLapse {
		c.total += lapse
	}
	c.read = now
	return c.total
}

// awake reads the clock by which waits are measured.
func (ws *waits) awake() time.Duration {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.clock.at(time.Now())
}

// EndOf returns the time when wait is over, or zero if there is no wait or no end.
func EndOf(wait time.Duration) time.Time {
	if wait <= 0 || wait > policy.Forever/2 {
		return time.Time{}
	}
	return time.Now().Add(wait).Round(time.Millisecond)
}
