package policy

import "time"

const (
	// watchAfter is how many attempts are watched after a lone throttle.
	watchAfter = 50
	// silentLife is how long an inferred limit lasts without holding a call back.
	silentLife = 15 * time.Minute
	// longestCapHint is the longest hint that a cap on calls in flight is
	// expected to give. A slot comes free too soon for more.
	longestCapHint = 5 * time.Second
)

// guess is the kind of limit that the throttles so far point to.
type guess uint8

const (
	noLimit guess = iota
	aCap
	aRate // a bucket or a window: an even pace suits both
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

	strays strays
	rate   silentRate
	cap    silentCap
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

func (s *silent) wait(ahead int, now Instant) time.Duration {
	if s.guess != aRate {
		return 0
	}
	return s.rate.wait(ahead, now)
}

func (s *silent) gap() time.Duration {
	if s.guess != aRate {
		return 0
	}
	return s.rate.gap()
}

func (s *silent) slots(latency, lull time.Duration, now Instant) int {
	if s.guess != aCap {
		return Off
	}
	return s.cap.slots(latency, lull, now)
}

// take notes an attempt that leaves from c. retry says that its call has been
// sent before.
func (s *silent) take(c *crowd, retry bool, now Instant) {
	if s.guess == aRate && s.rate.take(c.waiting > 1 || retry, now) || s.guess == aCap && s.cap.take(c.inFlight, now) {
		s.used = now
	}
}

func (s *silent) served(t *Ticket) {
	if s.from != 0 && t.seq > s.epoch && !t.bypassed {
		s.proven = max(s.proven, int64(t.others)+1)
	}
}

// refusal learns from a throttle that no announced limit accounts for. inFlight
// is the attempts that remain in flight.
func (s *silent) refusal(r *Record, c *Call, t *Ticket, hint time.Duration, inFlight int, now Instant) {
	s.fade(now)
	if s.guess != noLimit && t.seq <= s.epoch {
		// It left before the last slowdown, and is part of the same event.
		s.accepted = min(s.accepted, r.accepted())
		if s.guess == aCap && t.at >= s.cap.since.Add(-time.Second) {
			s.cap.correct(inFlight)
		} else if s.guess == aRate && s.rate.untried() {
			// It may have been guessed before other processes told of their attempts.
			s.begin(r, t, 0, hint, inFlight, now)
		}
		return
	}

	// Attempts sent after t may be about to be refused too, so they do not count.
	n := max(float64(r.accepted())-float64(s.accepted)-float64(r.sent-min(t.seq, r.sent)), 0)
	if t.bypassed {
		n = max(float64(r.accepted())-float64(s.accepted), 0)
	}
	if hint > longestCapHint { // That is no stray.
		s.strays = strays{excess: s.strays.excess}
	}
	lone := s.strays.note(n, now.Sub(s.from), c.refusals > 1 && s.guess == noLimit)
	others := int64(t.others)
	likeCap := others >= max(s.proven, 1) && hint <= longestCapHint
	if !likeCap || others != s.capAt {
		s.capLike = 0
	}
	if s.capAt = others; likeCap {
		s.capLike++
	}

	switch {
	case s.guess == noLimit && lone:
		// One throttle, or one call's, is no limit yet.
	case s.strays.share > 0 && lone:
		s.rate.unused, s.rate.withheld = 0, 0
	case s.guess == noLimit:
		s.begin(r, t, n, hint, inFlight, now)
	case s.guess == aCap && likeCap && others >= s.cap.known:
		s.cap.confirm(min(t.others, inFlight), hint, now)
	case s.guess == aCap && lone && others < s.cap.known:
	case s.guess == aCap:
		s.guess = aRate
		s.rate.begin(r.recent, n, now.Sub(s.from), hint, t.others, now)
	case s.capLike >= 3 && n > 0:
		s.guess, s.cap = aCap, silentCap{}
		s.cap.confirm(min(t.others, inFlight), hint, now)
	case n == 0:
		s.rate.stillRefused(now)
		s.epoch, s.used = r.sent, now
		return // The stretch goes on, since time without allowance is part of it.
	default:
		s.rate.measure(n, now.Sub(s.from), hint, lone, now)
		if trial := s.strays.follow(n, now.Sub(s.from)); trial > 0 {
			s.rate.escape(trial)
		}
	}
	s.epoch, s.used, s.from, s.accepted, s.proven = r.sent, now, now, r.accepted(), 0
}

// begin makes the first guess.
func (s *silent) begin(r *Record, t *Ticket, n float64, hint time.Duration, inFlight int, now Instant) {
	// A limit stated by the minute may be enforced by the second. Its readings
	// show the calls of processes that have yet to tell of them.
	if announced, used := r.meters.perSecond(now); announced > 0 && max(r.recent, used) >= announced/2 {
		s.guess = aRate
		s.rate.assume(announced, now)
		return
	}
	// A cap is tried first because it is the quicker to refute.
	if inFlight > 0 && hint <= longestCapHint {
		s.guess, s.cap = aCap, silentCap{}
		s.cap.confirm(inFlight, hint, now)
		return
	}
	s.guess = aRate
	s.rate.begin(r.recent, n, now.Sub(s.from), hint, t.others, now)
}
