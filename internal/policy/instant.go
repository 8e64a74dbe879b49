package policy

import "time"

// Instant is a moment, in nanoseconds of Unix time. Unlike a [time.Time] it
// means the same in every process. Zero is long ago.
type Instant int64

// Add returns the moment d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }

// seconds converts s to a Duration between zero and Forever.
func seconds(s float64) time.Duration {
	if !(s < Forever.Seconds()) { // NaN too
		return Forever
	}
	return time.Duration(max(s, 0) * float64(time.Second))
}

func scale(d time.Duration, by float64) time.Duration { return seconds(d.Seconds() * by) }

func clamp[T ~int | ~int64 | ~float64](v, lo, hi T) T { return max(lo, min(v, hi)) }
