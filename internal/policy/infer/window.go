package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
)

const (
	windowStep  = 500 * time.Millisecond
	windowSteps = 128
	// windowSpan is a minute, and some slack for attempts that travel at different speeds.
	windowSpan = time.Minute + 100*time.Millisecond
)

// sliding window counts the attempts of the last minute that were not refused, by the
// step of time in which they left.
type slidingWindow struct {
	newest int64
	counts [windowSteps]uint16
}

func stepOf(at policy.Instant) int64 { return int64(at) / int64(windowStep) }

func (t *slidingWindow) slot(step int64) *uint16 { return &t.counts[uint64(step)%windowSteps] }

// add counts n attempts that left at a moment, or takes them back if n is negative.
func (t *slidingWindow) add(n int, at policy.Instant) {
	step := stepOf(at)
	for i := range policy.Clamp(step-t.newest, 0, windowSteps) {
		*t.slot(step - i) = 0
	}
	if t.newest = max(t.newest, step); t.newest-step < windowSteps {
		*t.slot(step) = uint16(policy.Clamp(int(*t.slot(step))+n, 0, math.MaxUint16))
	}
}

// since returns the attempts that left in a step or after it.
func (t *slidingWindow) since(step int64) (n int64) {
	for i := range policy.Clamp(t.newest-step+1, 0, windowSteps) {
		n += int64(*t.slot(t.newest - i))
	}
	return n
}

// held returns the most attempts that a sliding minute may be holding at a moment.
func (t *slidingWindow) held(at policy.Instant) int64 { return t.since(stepOf(at.Add(-windowSpan))) }

// surelyHeld is held, less the attempts that may have just dropped out.
func (t *slidingWindow) surelyHeld(at policy.Instant) int64 {
	return t.since(stepOf(at.Add(-time.Minute)) + 1)
}

// span returns about how long ago the oldest attempt that is held left.
func (t *slidingWindow) span(now policy.Instant) time.Duration {
	return max(windowSpan-t.wait(t.held(now)-1, now), 0)
}

// wait returns the time until no more than n attempts are held.
func (t *slidingWindow) wait(n int64, now policy.Instant) time.Duration {
	for i := range int64(windowSteps) {
		if n -= int64(*t.slot(t.newest - i)); n < 0 {
			return policy.Instant((t.newest - i + 1) * int64(windowStep)).Add(windowSpan).Sub(now)
		}
	}
	return 0
}

// fullness is what the sliding window held when an attempt was refused.
type fullness struct {
	least, most int64
	// until is when the hint is sure to be still running.
	until policy.Instant
}

// fullness measures the sliding window for a refused attempt, by when it left and how many
// have left later.
func (t *slidingWindow) fullness(left policy.Instant, later uint64, hint time.Duration) fullness {
	until := left.Add(policy.Clamp(hint-time.Second-windowStep, 0, time.Minute)) // A hint may be rounded up.
	return fullness{t.surelyHeld(left) - int64(later), t.held(until), until}
}
