// Package allowance models the limits that providers enforce.
//
// The models are pure: each method takes the time, as a duration since the
// start of a run, and times must not go backwards. They hold no clock and no
// lock, so the same code serves a provider on a socket and a simulation of
// hours. None is safe for concurrent use.
package allowance

import (
	"math"
	"time"
)

// Never is the wait for something that time alone will not bring.
const Never = time.Duration(math.MaxInt64)

// slack absorbs rounding, so that an amount fits when its wait said it would.
const slack = 1e-9

// A Limit is an allowance of some unit, such as requests or tokens.
type Limit interface {
	// Size is the most that the limit holds.
	Size() float64
	// Resize changes the size from now on. A refill rate changes in proportion.
	Resize(now time.Duration, size float64)
	// Remaining is what can be taken now. It is never negative.
	Remaining(now time.Duration) float64
	// Wait is the time until n fits: zero if it fits now, else possibly Never.
	Wait(now time.Duration, n float64) time.Duration
	// UntilFull is the time until the whole size is available again.
	UntilFull(now time.Duration) time.Duration
	// Charge uses n whether or not it fits, as a provider does when it counts a
	// refused call or learns an answer's length.
	Charge(now time.Duration, n float64)
	// Shortest is a lower bound on the time in which the limit, as yet unused
	// and never resized, lets the work finish.
	Shortest(w Work) time.Duration
}

// Take charges n to l if it fits, and reports whether it did.
func Take(l Limit, now time.Duration, n float64) bool {
	if l.Wait(now, n) > 0 {
		return false
	}
	l.Charge(now, n)
	return true
}

// seconds rounds up, so that waiting for the result is always enough.
func seconds(s float64) time.Duration {
	if s >= Never.Seconds() {
		return Never
	}
	return time.Duration(math.Ceil(max(s, 0) * float64(time.Second)))
}
