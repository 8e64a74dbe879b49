package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

// longestCapHint is the longest hint that a cap on calls in flight is expected to
// give. A slot comes free too soon for more.
const longestCapHint = 5 * time.Second

// throttle is a refusal that no announced limit accounts for.
type throttle struct {
	at   policy.Instant
	hint time.Duration
	// others were in flight as its attempt left, and inFlight are now.
	others, inFlight int
	// It ends an interval in which n attempts were accepted in span.
	n    float64
	span time.Duration
	full fullness
	// lone says that chance could account for it, and likeCap that a cap could.
	lone, likeCap bool
}

// Traffic is how the dependency's attempts stand when one is throttled.
type Traffic struct {
	Sent, Accepted uint64
	PerSecond      float64
	InFlight       int
	// AnnouncedRate and AnnouncedUsed describe an announced limit on requests, if any.
	AnnouncedRate, AnnouncedUsed float64
}

// Throttled learns from a throttle of t, an attempt of c.
func (s *Estimator) Throttled(c *policy.Call, t *policy.Ticket, hint time.Duration, r *Traffic, now policy.Instant) {
	s.Expire(now)
	// Attempts sent after t may be about to be refused too, so they do not count.
	later := r.Sent - min(t.Seq, r.Sent)
	if t.FastPath {
		later = 0
	}
	e := throttle{
		at: now, hint: hint, others: t.Others, inFlight: r.InFlight,
		span: now.Sub(s.from), full: s.window.fullness(t.At, later, hint),
	}
	if s.from == 0 {
		s.opening = opening{e.full.most, s.window.span(now)}
	}
	if s.guess != noLimit && t.Seq <= s.epoch {
		s.opening.accepted = min(s.opening.accepted, e.full.most)
		s.accepted = min(s.accepted, r.Accepted)
		s.echo(r, t, &e)
		return
	}

	e.n = max(float64(r.Accepted)-float64(s.accepted)-float64(later), 0)
	s.classify(&e, c.Throttles > 1)
	s.epoch, s.used = r.Sent, now
	if s.revise(r, &e) {
		s.from, s.accepted, s.proven = now, r.Accepted, 0
	}
}

// echo notes a throttle of an attempt that left before the last slowdown, and so
// is part of the same event.
func (s *Estimator) echo(r *Traffic, t *policy.Ticket, e *throttle) {
	if s.guess != aMinute || s.minute.fits(e.full) {
		s.minute.narrow(e.full, s.from)
	}
	if s.guess == aCap && t.At >= s.cap.since.Add(-time.Second) {
		s.cap.correct(e.inFlight)
	} else if s.guess == aRate && s.rate.untried() {
		s.begin(r, e) // It may have been guessed before other processes told of their attempts.
	}
}

// classify finds what could account for e. repeat says that its call has been
// throttled before.
func (s *Estimator) classify(e *throttle, repeat bool) {
	if e.hint > longestCapHint { // That is no stray.
		s.randomThrottles = randomThrottles{excess: s.randomThrottles.excess}
	}
	e.lone = s.randomThrottles.note(e.n, e.span, repeat && s.guess == noLimit)

	others := int64(e.others)
	e.likeCap = others >= max(s.proven, 1) && e.hint <= longestCapHint
	if !e.likeCap || others != s.capAt {
		s.capLike = 0
	}
	if s.capAt = others; e.likeCap {
		s.capLike++
	}
}

// revise keeps or changes the guess, and reports whether e ends the interval.
func (s *Estimator) revise(r *Traffic, e *throttle) (ends bool) {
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
	case s.randomThrottles.share > 0 && e.lone && s.guess != aMinute:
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
		s.rate.begin(r.PerSecond, e)
	case s.guess == aMinute:
		s.guess = aRate
		s.rate.resume(float64(size)/60, e.at)
	case e.n == 0:
		s.rate.stillRefused(e.at)
		return false // Time without allowance is part of the interval.
	default:
		s.rate.measure(e)
		if trial := s.randomThrottles.follow(e.n, e.span); trial > 0 {
			s.rate.escape(trial)
		}
	}
	return true
}

// begin makes the first guess.
func (s *Estimator) begin(r *Traffic, e *throttle) {
	announced, used := r.AnnouncedRate, r.AnnouncedUsed
	switch {
	// A limit stated by the minute may be enforced by the second. Its readings
	// show the calls of processes that have yet to tell of them.
	case announced > 0 && max(r.PerSecond, used) >= announced/2:
		s.guess = aRate
		s.rate.assume(announced, e.at)
	// A cap is tried first because it is the quicker to refute.
	case e.inFlight > 0 && e.hint <= longestCapHint:
		s.guess, s.cap = aCap, silentCap{}
		s.cap.confirm(e.inFlight, e)
	default:
		s.guess = aRate
		s.rate.begin(r.PerSecond, e)
	}
}
