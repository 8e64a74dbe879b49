package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// ceiling is a limit on a load that weir can count: the attempts in flight, or the
// requests or tokens of the last minute. The load at a hit gives its size.
//
// It is tested by allowing one call more, and then twice as much more at each step,
// until the next hit. The first test comes soon, and each hit that bears the size
// out doubles the wait for the next.
type ceiling struct {
	size      float64
	confirmed int // hits in a row that came at size

	// extra is what the present test has allowed beyond size, since raised.
	extra  float64
	raised policy.Instant
}

func (c *ceiling) fields(s *stored.Codec) {
	s.Float(&c.size)
	stored.Int(s, &c.confirmed)
	s.Float(&c.extra)
	stored.Int(s, &c.raised)
	s.Require(c.size >= 0 && c.confirmed >= 0)
}

// progress is what has happened since the last hit.
type progress struct {
	calls   float64
	elapsed time.Duration
	// call is the load of a usual call, and roundTrip the time that a refusal takes.
	call      float64
	roundTrip time.Duration
	// window is the time over which the load is counted, or zero for attempts in flight.
	window time.Duration
}

// allowed returns the load that may be reached now.
func (c *ceiling) allowed(p *progress, now policy.Instant) float64 {
	trust := math.Exp2(float64(min(c.confirmed, 16)))
	due := p.calls >= min(firstTest*trust, longestCycle) || p.elapsed > min(policy.Seconds(trust*trust), longestUntested)
	if p.window > 0 && c.confirmed > 0 { // A test of a window can cost the rest of that window.
		due = p.elapsed > min(policy.Scale(p.window, trust), longestUntested)
	}
	if !due || now.Sub(c.raised) < max(leastTestStep, 4*p.roundTrip) {
		return c.size + c.extra
	}
	return c.size + max(2*c.extra, p.call)
}

// take notes an attempt that brings the load to load, where so much is allowed.
func (c *ceiling) take(load, allowed float64, now policy.Instant) {
	if load > c.size+c.extra && allowed > c.size+c.extra {
		c.extra, c.raised = allowed-c.size, now
	}
}

// served notes that an attempt was accepted at a load, where a usual one adds call.
func (c *ceiling) served(load, call float64) {
	if load > c.size+c.tolerance(call) {
		c.confirmed = 0
	}
	c.size = max(c.size, load)
}

// tolerance is how far a count may be off, as attempts overtake each other. Where
// calls differ in size, a limit may also refuse one while it has room for another.
func (c *ceiling) tolerance(call float64) float64 { return max(c.size/50, min(c.size/4, 2*call-1)) }

// hit measures c at a throttle that met the load before. expected says that c
// predicted it.
func (c *ceiling) hit(before, call float64, expected bool) {
	next, near := ceiling{size: max(before, 1)}, math.Abs(before-c.size) <= c.tolerance(call)
	if expected && (c.extra == 0 || before < c.size) || near && call > 1 && before < c.size {
		next.size = c.size
	}
	// One that has to be lowered is not borne out, however little, or random throttles
	// could wear it down with no test in between.
	if next.size >= c.size && (near || expected && before < c.size) {
		next.confirmed = c.confirmed + 1
	}
	*c = next
}

// echo corrects a cap that was measured while attempts were in flight which have
// since been refused too, or before other processes had told of theirs.
func (c *ceiling) echo(inFlight int) {
	if c.confirmed == 0 {
		c.size = max(float64(inFlight), c.size-1, 1)
	}
}
