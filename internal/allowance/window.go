package allowance

import (
	"math"
	"time"
)

// A FixedWindow allows an amount in each period, and forgets all use when the
// period ends.
type FixedWindow struct {
	size          float64
	period, phase time.Duration
	used          float64
	ends          time.Duration // of the window to which used belongs
}

// NewFixedWindow returns a limit of size in each period. The run starts phase
// into a window.
func NewFixedWindow(size float64, period, phase time.Duration) *FixedWindow {
	return &FixedWindow{size: size, period: period, phase: phase % period}
}

func (f *FixedWindow) roll(now time.Duration) {
	if now >= f.ends {
		f.used, f.ends = 0, now+f.period-(now+f.phase)%f.period
	}
}

// Size implements [Limit].
func (f *FixedWindow) Size() float64 { return f.size }

// Resize implements [Limit].
func (f *FixedWindow) Resize(_ time.Duration, size float64) { f.size = size }

// Remaining implements [Limit].
func (f *FixedWindow) Remaining(now time.Duration) float64 {
	f.roll(now)
	return max(f.size-f.used, 0)
}

// Wait implements [Limit].
func (f *FixedWindow) Wait(now time.Duration, n float64) time.Duration {
	switch {
	case n <= f.Remaining(now)+slack:
		return 0
	case n > f.size:
		return Never
	}
	return f.ends - now
}

// UntilFull implements [Limit].
func (f *FixedWindow) UntilFull(now time.Duration) time.Duration { return f.Wait(now, f.size) }

// Charge implements [Limit].
func (f *FixedWindow) Charge(now time.Duration, n float64) {
	f.roll(now)
	f.used += n
}

// Shortest implements [Limit].
func (f *FixedWindow) Shortest(w Work) time.Duration {
	return w.finish(max(lastWindow(w, f.size, f.period)-f.phase, 0))
}

// lastWindow is when the last of the back-to-back windows that w needs opens.
func lastWindow(w Work, size float64, period time.Duration) time.Duration {
	return time.Duration(max(math.Ceil(w.cost()/size)-1, 0)) * period
}

// A SlidingWindow allows an amount in any span of one period: each charge is
// forgotten one period after it was made.
type SlidingWindow struct {
	size    float64
	period  time.Duration
	used    float64
	charges []charge // oldest first
}

type charge struct {
	expires time.Duration
	n       float64
}

// NewSlidingWindow returns a limit of size in any period.
func NewSlidingWindow(size float64, period time.Duration) *SlidingWindow {
	return &SlidingWindow{size: size, period: period}
}

func (s *SlidingWindow) expire(now time.Duration) {
	for len(s.charges) > 0 && s.charges[0].expires <= now {
		s.used -= s.charges[0].n
		s.charges = s.charges[1:]
	}
}

// Size implements [Limit].
func (s *SlidingWindow) Size() float64 { return s.size }

// Resize implements [Limit].
func (s *SlidingWindow) Resize(_ time.Duration, size float64) { s.size = size }

// Remaining implements [Limit].
func (s *SlidingWindow) Remaining(now time.Duration) float64 {
	s.expire(now)
	return max(s.size-s.used, 0)
}

// Wait implements [Limit].
func (s *SlidingWindow) Wait(now time.Duration, n float64) time.Duration {
	if n <= s.Remaining(now)+slack {
		return 0
	}
	missing := s.used + n - s.size
	for _, c := range s.charges {
		if missing -= c.n; missing <= slack {
			return c.expires - now
		}
	}
	return Never
}

// UntilFull implements [Limit].
func (s *SlidingWindow) UntilFull(now time.Duration) time.Duration { return s.Wait(now, s.size) }

// Charge implements [Limit].
func (s *SlidingWindow) Charge(now time.Duration, n float64) {
	s.expire(now)
	s.used += n
	s.charges = append(s.charges, charge{now + s.period, n})
}

// Shortest implements [Limit].
func (s *SlidingWindow) Shortest(w Work) time.Duration {
	return w.finish(lastWindow(w, s.size, s.period))
}
