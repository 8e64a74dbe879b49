package policy

import "time"

// Instant is a moment, in nanoseconds of Unix time. Unlike a [time.Time] it
// means the same in every process. Zero is long ago.
type Instant int64

// Add returns the moment d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }

// Seconds converts s to a Duration between zero and Forever. It is safe to give
// it the result of a division by zero.
func Seconds(s float64) time.Duration {
	if !(s < Forever.Seconds()) { // NaN too
		return Forever
	}
	return time.Duration(max(s, 0) * float64(time.Second))
}

// Scale multiplies d, with the bounds of [Seconds].
func Scale(d time.Duration, by float64) time.Duration { return Seconds(d.Seconds() * by) }

// Clamp returns v, or the nearer bound if v is outside them.
func Clamp[T ~int | ~int64 | ~float64](v, lo, hi T) T { return max(lo, min(v, hi)) }
