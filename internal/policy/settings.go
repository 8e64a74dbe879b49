package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Zero values select defaults, so these stand for "none" and "never".
const (
	// Off is a threshold that is never reached.
	Off = math.MaxInt32
	// NoJitter is a jitter too small to change any wait.
	NoJitter = math.SmallestNonzeroFloat64
	// NoWait is a bound that every wait exceeds.
	NoWait = time.Nanosecond
	// Forever is a bound that no wait reaches.
	Forever = 100 * 365 * 24 * time.Hour
)

// Policy is how one process treats a dependency. Processes that share a
// dependency may have different policies.
type Policy struct {
	Limits  Limits
	Retry   Retry
	Breaker Breaker

	// WhenOpen is what a call does at an open circuit. Zero means Wait for a
	// model API and Fail for anything else.
	WhenOpen WhenOpen

	// MaxWait bounds all of a call's queueing and backoff. Zero means four
	// minutes for a model API and 30 seconds for anything else.
	MaxWait time.Duration

	// FallbackAfter is the longest that a call expects to wait before it moves
	// on to its next tier, if it has one. Zero means ten seconds.
	FallbackAfter time.Duration
}

// Limits caps the use of a dependency, over all processes. The dependency's
// own limits are learned whether or not these are set.
type Limits struct {
	// Requests caps the attempts sent. Zero means no cap.
	Requests Rate
	// Tokens caps input and output tokens together. Zero means no cap.
	Tokens Rate
	// Concurrency caps the attempts in flight. Zero means no cap.
	Concurrency int
}

// InForce returns l without the limits that are Off, which a policy sets to
// lift one that it would inherit.
func (l Limits) InForce() Limits {
	if l.Requests.N == Off {
		l.Requests = Rate{}
	}
	if l.Tokens.N == Off {
		l.Tokens = Rate{}
	}
	if l.Concurrency == Off {
		l.Concurrency = 0
	}
	return l
}

// Rate is a bucket that holds N and refills evenly, from empty to full, in Per.
type Rate struct {
	N   int
	Per time.Duration
}

// Retry says how a call is sent again.
type Retry struct {
	// Attempts bounds a call's sends. Under Wait, throttled and unavailable
	// sends are bounded by MaxWait instead. Zero means five.
	Attempts int
	// Base is the first backoff, which doubles up to Breaker.MaxCooldown.
	// Zero means 500 ms.
	Base time.Duration
	// Jitter is the largest share added to a backoff at random. Zero means 0.3.
	Jitter float64
	// NoHedge stops a second copy being sent of a stream that seems to hang.
	NoHedge bool
	// On lists the only results that are retried. Empty means those that are
	// throttled, unavailable or failed. A send that is not safe to repeat is
	// never retried.
	On Match
}

// The thresholds of a [Breaker] that leaves them zero.
const (
	DefaultFailures  = 5
	DefaultThrottles = 3
	DefaultRatio     = 0.5
)

// Breaker says when a circuit opens and how it is tested. A threshold that is set is
// exact. One that is left zero does not stop a patient call (see [Call.Patient]) for
// failures that chance would explain.
type Breaker struct {
	// Failures is how many failures in a row open the circuit. Zero means five.
	Failures int
	// Throttles is how many throttles in a row, each sent after the last one's
	// wait, open the circuit. Zero means three.
	Throttles int
	// Ratio is the share of failures, among at least 20 results in Window,
	// that opens the circuit. Zero means 0.5.
	Ratio float64
	// Window is how far back Ratio and On look. Zero means one minute.
	Window time.Duration
	// Cooldown is the shortest time that an open circuit waits before a canary.
	// Zero means one second.
	Cooldown time.Duration
	// MaxCooldown is the longest. Zero means 30 seconds, or Cooldown if longer.
	MaxCooldown time.Duration
	// Probes is how many canaries may be in flight, over all processes. Zero
	// means one.
	Probes int
	// On replaces the rules above with a plain count: Failures matching
	// attempts within Window open the circuit. Empty means the rules above.
	On Match
}

// WhenOpen is what a call does when its circuit is open.
type WhenOpen uint8

// What a call can do at an open circuit.
const (
	Wait WhenOpen = iota + 1 // until the circuit closes or MaxWait runs out
	Fail                     // at once
)

func (w WhenOpen) String() string {
	if w == Wait {
		return "wait"
	}
	return "fail"
}

// Match selects results: those that meet any of its fields.
type Match struct {
	Statuses []int
	Outcomes []Outcome
	Timeout  bool
}

// IsZero reports whether m selects nothing.
func (m *Match) IsZero() bool {
	return len(m.Statuses) == 0 && len(m.Outcomes) == 0 && !m.Timeout
}

// Has reports whether m selects r.
func (m *Match) Has(r *Result) bool {
	return m.Timeout && r.Timeout ||
		slices.Contains(m.Statuses, r.Status) ||
		slices.Contains(m.Outcomes, r.Outcome)
}

func (m *Match) or(other Match) Match {
	if m.IsZero() {
		return other
	}
	return *m
}

// ForTools returns the defaults for anything but a model API.
func ForTools() Policy {
	return Policy{
		Retry: Retry{Attempts: 5, Base: 500 * time.Millisecond, Jitter: 0.3},
		Breaker: Breaker{
			Window: time.Minute, Cooldown: time.Second, MaxCooldown: 30 * time.Second, Probes: 1,
		},
		WhenOpen:      Fail,
		MaxWait:       30 * time.Second,
		FallbackAfter: 10 * time.Second,
	}
}

// ForModels returns the defaults for a model API. An agent can do nothing
// without its model, so its calls wait.
func ForModels() Policy {
	p := ForTools()
	p.WhenOpen, p.MaxWait = Wait, 4*time.Minute
	return p
}

// Or returns p with each zero field taken from base. A cooldown bound taken
// from base gives way to one that p sets.
func (p Policy) Or(base Policy) Policy {
	l, r, b := &p.Limits, &p.Retry, &p.Breaker
	l.Requests = cmp.Or(l.Requests, base.Limits.Requests)
	l.Tokens = cmp.Or(l.Tokens, base.Limits.Tokens)
	l.Concurrency = cmp.Or(l.Concurrency, base.Limits.Concurrency)

	r.Attempts = cmp.Or(r.Attempts, base.Retry.Attempts)
	r.Base = cmp.Or(r.Base, base.Retry.Base)
	r.Jitter = cmp.Or(r.Jitter, base.Retry.Jitter)
	r.NoHedge = r.NoHedge || base.Retry.NoHedge
	r.On = r.On.or(base.Retry.On)

	b.Failures = cmp.Or(b.Failures, base.Breaker.Failures)
	b.Throttles = cmp.Or(b.Throttles, base.Breaker.Throttles)
	b.Ratio = cmp.Or(b.Ratio, base.Breaker.Ratio)
	b.Window = cmp.Or(b.Window, base.Breaker.Window)
	b.Probes = cmp.Or(b.Probes, base.Breaker.Probes)
	b.On = b.On.or(base.Breaker.On)
	if b.MaxCooldown == 0 && base.Breaker.MaxCooldown != 0 {
		b.MaxCooldown = max(base.Breaker.MaxCooldown, b.Cooldown)
	}
	b.Cooldown = cmp.Or(b.Cooldown, min(base.Breaker.Cooldown, cmp.Or(b.MaxCooldown, Forever)))

	p.WhenOpen = cmp.Or(p.WhenOpen, base.WhenOpen)
	p.MaxWait = cmp.Or(p.MaxWait, base.MaxWait)
	p.FallbackAfter = cmp.Or(p.FallbackAfter, base.FallbackAfter)
	return p
}

// MaxProbes is the most canaries that a circuit can have in flight.
const MaxProbes = 8

// Validate reports the first field of p that makes no sense.
func (p Policy) Validate() error {
	l, r, b := p.Limits, p.Retry, p.Breaker
	for _, check := range []struct {
		ok   bool
		rule string
	}{
		{l.Requests.valid(), "Limits.Requests needs a positive N and Per"},
		{l.Tokens.valid(), "Limits.Tokens needs a positive N and Per"},
		{l.Concurrency >= 0, "Limits.Concurrency is negative"},
		{r.Attempts >= 0, "Retry.Attempts is negative"},
		{r.Jitter >= 0 && r.Jitter <= 1, "Retry.Jitter is not between 0 and 1"},
		{b.Failures >= 0 && b.Throttles >= 0, "a Breaker threshold is negative"},
		{b.Ratio >= 0 && b.Ratio <= 1 || b.Ratio == Off, "Breaker.Ratio is not between 0 and 1"},
		{b.Probes >= 0 && b.Probes <= MaxProbes, fmt.Sprint("Breaker.Probes is not between 1 and ", MaxProbes)},
		{min(r.Base, b.Window, b.Cooldown, b.MaxCooldown, p.MaxWait, p.FallbackAfter) >= 0, "a duration is negative"},
		{b.MaxCooldown == 0 || b.Cooldown <= b.MaxCooldown, "Breaker.Cooldown is longer than Breaker.MaxCooldown"},
		{p.WhenOpen <= Fail, "WhenOpen is neither Wait nor Fail"},
	} {
		if !check.ok {
			return errors.New(check.rule)
		}
	}
	return nil
}

func (r Rate) valid() bool { return r == Rate{} || r.N > 0 && r.Per > 0 }
