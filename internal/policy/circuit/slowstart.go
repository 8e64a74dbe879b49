package circuit

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// SlowestStart is the first gap between calls after an outage or a long pause.
const SlowestStart = 100 * time.Millisecond

// The pace of a slow start doubles every gapsPerDoubling first gaps, and after
// doublings of those it is over. From SlowestStart, that is ten calls a second,
// doubling four times a second for two and a half seconds.
const gapsPerDoubling, doublings = 2.5, 10

// SlowStart lets the calls that piled up during a stop go a few at a time, since
// one good reply does not prove full capacity. The zero SlowStart is over.
type SlowStart struct {
	from     policy.Instant
	firstGap time.Duration
	next     policy.Instant // when the next call may leave
}

// Fields encodes or decodes s.
func (s *SlowStart) Fields(c *stored.Codec) {
	stored.Int(c, &s.from)
	stored.Int(c, &s.firstGap)
	stored.Int(c, &s.next)
}

// Begin starts over at a moment, which may be in the future.
func (s *SlowStart) Begin(at policy.Instant, firstGap time.Duration) {
	*s = SlowStart{at, firstGap, at}
}

// Over reports whether s no longer holds any call back.
func (s *SlowStart) Over(now policy.Instant) bool {
	return now >= s.from.Add(gapsPerDoubling*doublings*s.firstGap)
}

func (s *SlowStart) gap(now policy.Instant) time.Duration {
	return policy.Scale(s.firstGap, math.Exp2(-float64(now.Sub(s.from))/(gapsPerDoubling*float64(s.firstGap))))
}

// Wait returns how long a call must wait that has others ahead of it.
func (s *SlowStart) Wait(ahead int, now policy.Instant) time.Duration {
	if s.Over(now) {
		return 0
	}
	// Gaps shrink while the call waits, so it looks again soon.
	return min(s.next.Sub(now)+time.Duration(ahead)*s.gap(now), 2*s.firstGap)
}

// Take notes that a call leaves. One that is late may be made up for by the next,
// but by no more than half a gap.
func (s *SlowStart) Take(now policy.Instant) {
	if !s.Over(now) {
		gap := s.gap(now)
		s.next = max(s.next.Add(gap), now.Add(gap/2))
	}
}
