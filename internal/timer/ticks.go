package timer

import "time"

// Ticks is a schedule that does not drift. Waking a process costs more than most of its
// regular jobs do, so jobs that follow one schedule are cheaper: those that are due together
// share a wake-up.
type Ticks struct{ start time.Time }

// StartTicks returns a schedule that starts now.
func StartTicks() Ticks { return Ticks{time.Now()} }

// UntilNext returns the time until the next multiple of period since the start.
func (t Ticks) UntilNext(period time.Duration) time.Duration {
	return period - time.Since(t.start)%period
}
