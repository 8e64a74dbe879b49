// Package infer works out a limit that nobody announced, from the throttles that it
// causes.
package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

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

// Estimator infers a limit that nobody announced, from the throttles that it causes.
// It keeps one guess until the evidence contradicts it.
//
// A throttle shows that the allowance is used up at that moment, so the interval
// from one throttle to the next measures it.
type Estimator struct {
	guess guess
	epoch uint64         // of the last throttle acted on
	used  policy.Instant // when the guess last held a call back, or was last tested

	// The interval since the last throttle.
	from     policy.Instant
	accepted uint64 // the record's, at from
	proven   int64  // the most attempts in flight that are known to have been served

	// capLike counts the throttles in a row that came with capAt in flight.
	capLike, capAt int64

	window          slidingWindow
	opening         opening
	randomThrottles randomThrottles
	rate            silentRate
	minute          silentMinute
	cap             silentCap
}

// Limits reports whether a limit has been inferred.
func (s *Estimator) Limits() bool { return s.guess != noLimit }

// Watching reports whether attempts need watching. accepted is how many the
// dependency has accepted so far.
func (s *Estimator) Watching(accepted uint64, now policy.Instant) bool {
	return s.from != 0 && now.Sub(s.used) <= silentLife && (s.guess != noLimit || accepted <= s.accepted+watchAfter)
}

// Forget drops all that has been inferred.
func (s *Estimator) Forget() { *s = Estimator{window: s.window} }

// Expire forgets a guess that has held no call back for long.
func (s *Estimator) Expire(now policy.Instant) {
	if s.from != 0 && now.Sub(s.used) > silentLife {
		s.Forget()
	}
}

// Wait returns how long a call must wait that has others ahead of it.
func (s *Estimator) Wait(ahead int, now policy.Instant) time.Duration {
	switch s.guess {
	case aRate:
		return s.rate.wait(ahead, now)
	case aMinute:
		return s.minute.wait(&s.window, ahead, now)
	}
	return 0
}

// Gap returns the time from one turn to the next, or zero.
func (s *Estimator) Gap() time.Duration {
	switch s.guess {
	case aRate:
		return s.rate.gap()
	case aMinute:
		return s.minute.gap()
	}
	return 0
}

// Slots returns how many attempts may be in flight.
func (s *Estimator) Slots(latency, lull time.Duration, now policy.Instant) int {
	if s.guess != aCap {
		return policy.Off
	}
	return s.cap.slots(latency, lull, now)
}

// Count notes n attempts that left at a moment, or takes them back if n is negative.
func (s *Estimator) Count(n int, at policy.Instant) { s.window.add(n, at) }

// Take notes an attempt that leaves with others in flight. queued says that some
// call has been waiting.
func (s *Estimator) Take(others int, queued bool, now policy.Instant) {
	var binds bool
	switch s.guess {
	case aCap:
		binds = s.cap.take(others, now)
	case aRate:
		binds = s.rate.take(queued, now)
	case aMinute:
		binds = s.minute.take(&s.window, now)
	}
	if binds {
		s.used = now
	}
}

// Served notes that an attempt was accepted.
func (s *Estimator) Served(t *policy.Ticket) {
	if s.from != 0 && t.Seq > s.epoch && !t.FastPath {
		s.proven = max(s.proven, int64(t.Others)+1)
	}
}

// View returns the inferred limit, if there is one.
func (s *Estimator) View(accepted uint64, inFlight int, now policy.Instant) (policy.Limit, bool) {
	l := policy.Limit{Unit: policy.Requests, Source: policy.Inferred, Per: time.Minute}
	switch s.guess {
	case aCap:
		l.Unit, l.Per, l.Limit, l.Remaining = policy.InFlight, 0, float64(s.cap.known), float64(max(s.cap.known-int64(inFlight), 0))
	case aMinute:
		l.Limit, l.Remaining = float64(s.minute.most), float64(max(s.minute.most-s.window.held(now), 0))
	default:
		l.Limit, l.Burst = 60*s.rate.perSecond, s.opening.burst(s.rate.perSecond)
	}
	return l, s.Limits() && s.Watching(accepted, now)
}

// Epoch returns how many attempts had left at the last throttle that was acted on.
func (s *Estimator) Epoch() uint64 { return s.epoch }

// Merge adds the successes that another copy of s has seen.
func (s *Estimator) Merge(other *Estimator) {
	if s.epoch == other.epoch {
		s.proven = max(s.proven, other.proven)
	}
}

// Divide cuts an inferred rate down to one part in so many.
func (s *Estimator) Divide(by float64) {
	r := &s.rate
	r.perSecond, r.safe, r.unsafe, r.burst = r.perSecond/by, r.safe/by, r.unsafe/by, r.burst/by
}

// Fields encodes or decodes s.
func (s *Estimator) Fields(c *stored.Codec) {
	stored.Int(c, &s.window.newest)
	for i := range s.window.counts {
		c.Short(&s.window.counts[i])
	}
	if stored.Int(c, &s.from); s.from == 0 {
		return
	}
	r, m, k, x := &s.rate, &s.minute, &s.cap, &s.randomThrottles
	stored.Byte(c, &s.guess)
	stored.Int(c, &s.epoch)
	stored.Int(c, &s.accepted)
	for _, v := range [...]*policy.Instant{&s.used, &r.next, &m.raised, &k.since, &k.raised} {
		stored.Int(c, v)
	}
	for _, v := range [...]*int64{&s.proven, &s.capLike, &s.capAt, &s.opening.accepted, &m.least, &m.most, &m.extra, &m.due, &k.known, &k.allowed, &k.confirmed, &k.due} {
		stored.Int(c, v)
	}
	for _, v := range [...]*time.Duration{&s.opening.span, &x.span, &r.rest, &r.unused, &r.withheld, &m.drought, &k.hint} {
		stored.Int(c, v)
	}
	for _, v := range [...]*float64{
		&x.share, &x.excess, &x.intervals, &x.throttles, &x.accepted, &x.last, &x.slid,
		&r.perSecond, &r.trust, &r.taken, &r.push, &r.burst, &r.safe, &r.unsafe, &r.proposed,
	} {
		c.Float(v)
	}
	c.Bool(&r.guessed)
	c.Bool(&r.stopped)
	c.Require(s.guess <= aMinute && (s.guess != aMinute || m.most > 0))
	c.Require(k.confirmed >= 0 && k.confirmed < policy.Off && (s.guess != aCap || k.allowed > 0 && k.allowed <= policy.Off))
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
