package infer

import "time"

const (
	// leastStrays is the share of throttles that is always put down to chance.
	leastStrays = 0.01
	// A block is blockOf intervals. It has slid if it serves less than slideBy
	// of the rate of the last, or if its intervals are shorter than shortInterval:
	// those are too noisy to compare, but under a limit they soon grow.
	blockOf       = 3
	slideBy       = 0.93
	shortInterval = 6
	// slides is how many blocks in a row must slide to suggest random throttles.
	slides = 2
	// A trial starts at trialPace times the rate last served. By trialAfter
	// throttles it must have served trialGain times as much, and after tolerateFor
	// it ends regardless.
	trialPace   = 8
	trialAfter  = 10
	trialGain   = 1.3
	tolerateFor = 150
)

// random throttles tells the throttles that a limit causes from those that would come at
// any pace, as from a provider that is short of capacity. A limit serves at the
// same rate however it is approached. With random throttles, each slowdown only leads to
// the next, so once that is seen they are tolerated while the pace climbs back.
type randomThrottles struct {
	// share is how many throttles are tolerated as random throttles for each accepted
	// attempt. Zero means that none have been found.
	share float64
	// excess is the recent throttles beyond what chance would give.
	excess float64

	// The block so far, or the time of tolerance.
	intervals, throttles, accepted float64
	span                           time.Duration

	// last is the rate that the last block served, and slid how many in a row
	// have slid.
	last, slid float64
}

// note counts a throttle that followed n attempts accepted in span, unless it is
// a repeat, and reports whether chance could account for it.
func (s *randomThrottles) note(n float64, span time.Duration, repeat bool) (lone bool) {
	s.throttles++
	s.excess = max(s.excess-n*max(leastStrays, 2*s.share), 0)
	if !repeat {
		s.excess++
	}
	if s.share == 0 {
		lone, s.excess = s.excess < 1.5, min(s.excess, 2)
		return lone
	}

	s.accepted, s.span = s.accepted+n, s.span+span
	gainedNothing := s.throttles == trialAfter && s.served() < trialGain*s.last
	if gainedNothing || s.throttles > tolerateFor || s.excess > 4+12*s.share { // Runs of randomThrottles grow with their share.
		*s = randomThrottles{excess: 2}
	}
	return s.share > 0
}

func (s *randomThrottles) served() float64 {
	return s.accepted / max(s.span, time.Millisecond).Seconds()
}

// follow notes an interval that accepted n in span. If the throttles now look like
// random throttles, it returns the rate to try, and otherwise zero.
func (s *randomThrottles) follow(n float64, span time.Duration) (trial float64) {
	s.intervals, s.accepted, s.span = s.intervals+1, s.accepted+n, s.span+span
	if s.intervals < blockOf {
		return 0
	}
	next := randomThrottles{excess: s.excess, last: s.served()}
	if s.last > 0 && (s.accepted < blockOf*shortInterval || next.last < slideBy*s.last) {
		next.slid = s.slid + 1
	}
	if next.slid >= slides {
		next = randomThrottles{share: min(s.throttles/s.accepted, 0.8), last: next.last}
		trial = max(trialPace*next.last, leastFirstRate)
	}
	*s = next
	return trial
}
