package policy

import "time"

const (
	// watchAfter is how many attempts are watched after a lone throttle.
	watchAfter = 50
	// silentLife is how long an inferred limit lasts without holding a call back.
	silentLife = 15 * time.Minute
)

// guess is the kind of limit that the throttles so far point to.
type guess uint8

const (
	noLimit guess = iota
	aCap
	aRate // a bucket or a short window: an even pace suits both
	aMinute
)

// silent infers a limit that nobody announced, from the throttles that it causes.
// It keeps one guess until the evidence contradicts it.
//
// A throttle shows that the allowance is used up at that moment, so the stretch
// from one throttle to the next measures it.
type silent struct {
	guess guess
	epoch uint64  // of the last throttle acted on
	used  Instant // when the guess last held a call back, or was last tested

	// The stretch since the last throttle.
	from     Instant
	accepted uint64 // the record's, at from
	proven   int64  // the most attempts in flight that are known to have been served

	// capLike counts the throttles in a row that came with capAt in flight.
	capLike, capAt int64

	opening opening
	strays  strays
	rate    silentRate
	minute  silentMinute
	cap     silentCap
}

// wary reports whether attempts need watching.
func (s *silent) wary(r *Record, now Instant) bool {
	return s.from != 0 && now.Sub(s.used) <= silentLife && (s.guess != noLimit || r.accepted() <= s.accepted+watchAfter)
}

func (s *silent) fade(now Instant) {
	if s.from != 0 && now.Sub(s.used) > silentLife {
		*s = silent{}
	}
}

func (s *silent) wait(tr *trail, ahead int, now Instant) time.Duration {
	switch s.guess {
	case aRate:
		return s.rate.wait(ahead, now)
	case aMinute:
		return s.minute.wait(tr, ahead, now)
	}
	return 0
}

func (s *silent) gap() time.Duration {
	switch s.guess {
	case aRate:
		return s.rate.gap()
	case aMinute:
		return s.minute.gap()
	}
	return 0
}

func (s *silent) slots(latency, lull time.Duration, now Instant) int {
	if s.guess != aCap {
		return Off
	}
	return s.cap.slots(latency, lull, now)
}

// take notes an attempt that leaves from c. retry says that its call has been
// sent before.
func (s *silent) take(tr *trail, c *crowd, retry bool, now Instant) {
	var binds bool
	switch s.guess {
	case aCap:
		binds = s.cap.take(c.inFlight, now)
	case aRate:
		binds = s.rate.take(c.waiting > 1 || retry, now)
	case aMinute:
		binds = s.minute.take(tr, now)
	}
	if binds {
		s.used = now
	}
}

func (s *silent) served(t *Ticket) {
	if s.from != 0 && t.seq > s.epoch && !t.bypassed {
		s.proven = max(s.proven, int64(t.others)+1)
	}
}

// opening is the attempts that were accepted in the span before the first throttle.
type opening struct {
	accepted int64
	span     time.Duration
}

// burst returns how many of them a limit of perSecond must have had saved up. A
// second's worth does not count, since a window gives that much and saves nothing.
func (o opening) burst(perSecond float64) float64 {
	return max(float64(o.accepted)-perSecond*(o.span+time.Second).Seconds(), 1)
}
