package policy

import (
	"math"
	"time"
)

const (
	trailStep  = 500 * time.Millisecond
	trailSteps = 128
	// trailSpan is a minute, and some slack for attempts that travel at different speeds.
	trailSpan = time.Minute + 100*time.Millisecond
)

// trail counts the attempts of the last minute that were not refused, by the
// step of time in which they left.
type trail struct {
	newest int64
	counts [trailSteps]uint16
}

func stepOf(at Instant) int64 { return int64(at) / int64(trailStep) }

func (t *trail) slot(step int64) *uint16 { return &t.counts[uint64(step)%trailSteps] }

// add counts n attempts that left at a moment, or takes them back if n is negative.
func (t *trail) add(n int, at Instant) {
	step := stepOf(at)
	for i := range clamp(step-t.newest, 0, trailSteps) {
		*t.slot(step - i) = 0
	}
	if t.newest = max(t.newest, step); t.newest-step < trailSteps {
		*t.slot(step) = uint16(clamp(int(*t.slot(step))+n, 0, math.MaxUint16))
	}
}

// since returns the attempts that left in a step or after it.
func (t *trail) since(step int64) (n int64) {
	for i := range clamp(t.newest-step+1, 0, trailSteps) {
		n += int64(*t.slot(t.newest - i))
	}
	return n
}

// held returns the most attempts that a sliding minute may be holding at a moment.
func (t *trail) held(at Instant) int64 { return t.since(stepOf(at.Add(-trailSpan))) }

// surelyHeld is held, less the attempts that may have just dropped out.
func (t *trail) surelyHeld(at Instant) int64 { return t.since(stepOf(at.Add(-time.Minute)) + 1) }

// span returns about how long ago the oldest attempt that is held left.
func (t *trail) span(now Instant) time.Duration {
	return max(trailSpan-t.wait(t.held(now)-1, now), 0)
}

// wait returns the time until no more than n attempts are held.
func (t *trail) wait(n int64, now Instant) time.Duration {
	for i := range int64(trailSteps) {
		if n -= int64(*t.slot(t.newest - i)); n < 0 {
			return Instant((t.newest - i + 1) * int64(trailStep)).Add(trailSpan).Sub(now)
		}
	}
	return 0
}

// fullness is what the trail held when an attempt was refused.
type fullness struct {
	least, most int64
	// until is when the hint is sure to be still running.
	until Instant
}

// fullness measures the trail for a refused attempt, by when it left and how many
// have left later.
func (t *trail) fullness(left Instant, later uint64, hint time.Duration) fullness {
	until := left.Add(clamp(hint-time.Second-trailStep, 0, time.Minute)) // A hint may be rounded up.
	return fullness{t.surelyHeld(left) - int64(later), t.held(until), until}
}
