package policy

import "time"

// longestCapHint is the longest hint that a cap on calls in flight is expected to
// give. A slot comes free too soon for more.
const longestCapHint = 5 * time.Second

// throttle is a refusal that no announced limit accounts for.
type throttle struct {
	at   Instant
	hint time.Duration
	// others were in flight as its attempt left, and inFlight are now.
	others, inFlight int
	// It ends a stretch in which n attempts were accepted in span.
	n    float64
	span time.Duration
	full fullness
	// lone says that chance could account for it, and likeCap that a cap could.
	lone, likeCap bool
}

// infer learns from a throttle of t, an attempt of c.
func (r *Record) infer(c *Call, t *Ticket, hint time.Duration, inFlight int, now Instant) {
	s := &r.silent
	s.fade(now)
	// Attempts sent after t may be about to be refused too, so they do not count.
	later := r.sentAfter(t)
	if t.bypassed {
		later = 0
	}
	e := throttle{
		at: now, hint: hint, others: t.others, inFlight: inFlight,
		span: now.Sub(s.from), full: r.trail.fullness(t.at, later, hint),
	}
	if s.from == 0 {
		s.opening = opening{e.full.most, r.trail.span(now)}
	}
	if s.guess != noLimit && t.seq <= s.epoch {
		s.opening.accepted = min(s.opening.accepted, e.full.most)
		s.accepted = min(s.accepted, r.accepted())
		s.echo(r, t, &e)
		return
	}

	e.n = max(float64(r.accepted())-float64(s.accepted)-float64(later), 0)
	s.classify(&e, c.refusals > 1)
	s.epoch, s.used = r.sent, now
	if s.revise(r, &e) {
		s.from, s.accepted, s.proven = now, r.accepted(), 0
	}
}

// echo notes a throttle of an attempt that left before the last slowdown, and so
// is part of the same event.
func (s *silent) echo(r *Record, t *Ticket, e *throttle) {
	if s.guess != aMinute || s.minute.fits(e.full) {
		s.minute.narrow(e.full, s.from)
	}
	if s.guess == aCap && t.at >= s.cap.since.Add(-time.Second) {
		s.cap.correct(e.inFlight)
	} else if s.guess == aRate && s.rate.untried() {
		s.begin(r, e) // It may have been guessed before other processes told of their attempts.
	}
}

// classify finds what could account for e. repeat says that its call has been
// throttled before.
func (s *silent) classify(e *throttle, repeat bool) {
	if e.hint > longestCapHint { // That is no stray.
		s.strays = strays{excess: s.strays.excess}
	}
	e.lone = s.strays.note(e.n, e.span, repeat && s.guess == noLimit)

	others := int64(e.others)
	e.likeCap = others >= max(s.proven, 1) && e.hint <= longestCapHint
	if !e.likeCap || others != s.capAt {
		s.capLike = 0
	}
	if s.capAt = others; e.likeCap {
		s.capLike++
	}
}

// revise keeps or changes the guess, and reports whether e ends the stretch.
func (s *silent) revise(r *Record, e *throttle) (ends bool) {
	size := s.minute.most
	isMinute := s.minute.note(e, s.guess == aMinute, s.from)
	belowCap := int64(e.others) < s.cap.known
	keepsCap := s.guess == aCap && e.likeCap && !belowCap
	becomesCap := s.guess != aCap && s.capLike >= 3 && e.n > 0

	switch {
	case isMinute && !keepsCap && !becomesCap:
		s.guess = aMinute
	case s.guess == noLimit && e.lone:
		// One throttle, or one call's, is no limit yet.
	case s.strays.share > 0 && e.lone && s.guess != aMinute:
		s.rate.unused, s.rate.withheld = 0, 0
	case s.guess == noLimit:
		s.begin(r, e)
	case keepsCap:
		s.cap.confirm(min(e.others, e.inFlight), e)
	case becomesCap:
		s.guess, s.cap = aCap, silentCap{}
		s.cap.confirm(min(e.others, e.inFlight), e)
	case s.guess == aCap && e.lone && belowCap:
	case s.guess == aCap:
		s.guess = aRate
		s.rate.begin(r.recent, e)
	case s.guess == aMinute:
		s.guess = aRate
		s.rate.resume(float64(size)/60, e.at)
	case e.n == 0:
		s.rate.stillRefused(e.at)
		return false // Time without allowance is part of the stretch.
	default:
		s.rate.measure(e)
		if trial := s.strays.follow(e.n, e.span); trial > 0 {
			s.rate.escape(trial)
		}
	}
	return true
}

// begin makes the first guess.
func (s *silent) begin(r *Record, e *throttle) {
	announced, used := r.meters.perSecond(e.at)
	switch {
	// A limit stated by the minute may be enforced by the second. Its readings
	// show the calls of processes that have yet to tell of them.
	case announced > 0 && max(r.recent, used) >= announced/2:
		s.guess = aRate
		s.rate.assume(announced, e.at)
	// A cap is tried first because it is the quicker to refute.
	case e.inFlight > 0 && e.hint <= longestCapHint:
		s.guess, s.cap = aCap, silentCap{}
		s.cap.confirm(e.inFlight, e)
	default:
		s.guess = aRate
		s.rate.begin(r.recent, e)
	}
}
