package weir

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

// In a [Policy] a zero value selects the default, so these stand for "none" and
// "never".
const (
	// Off is a threshold or limit that is never reached.
	Off = 1<<31 - 1
	// NoJitter is a jitter too small to change any wait.
	NoJitter = 0x1p-1074
	// NoWait is a bound that every wait exceeds.
	NoWait = time.Nanosecond
	// Forever is a bound that no wait reaches.
	Forever = 100 * 365 * 24 * time.Hour
)

// Policy is how one process treats a dependency. Processes that share a
// dependency may have different policies. Every zero field means its default.
type Policy struct {
	// Limits caps the use of the dependency, over all processes.
	Limits Limits
	// Retry says when and how a call is sent again.
	Retry Retry
	// Breaker says when the circuit opens, and how it is tested.
	Breaker Breaker

	// WhenOpen is what a call does at an open circuit. Zero means Wait for a
	// model API and Fail for anything else.
	WhenOpen WhenOpen

	// MaxWait bounds all of a call's queueing and backoff. Zero means four
	// minutes for a model API and 30 seconds for anything else.
	MaxWait time.Duration

	// FallbackAfter is the longest that a call expects to wait before it moves
	// on to its next tier, or to the next source of [First], if it has one. Zero
	// means ten seconds.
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

// Rate is a token bucket.
type Rate struct {
	// N is what the bucket holds when it is full.
	N int
	// Per is the time in which it refills, evenly, from empty to full.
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
	// NoHedge turns off hedging, by which a model's stream that has given nothing
	// for far longer than is usual gets a second copy.
	NoHedge bool
	// On lists the only results that are retried. Empty means those that are
	// throttled, unavailable or failed. A send that is not safe to repeat is
	// never retried. In [Do] and [First], listing Failed or Timeout says that the
	// function is safe to repeat.
	On Match
}

// Breaker says when a circuit opens and how it is tested. An open circuit waits
// for a third of the outage so far, within Cooldown and MaxCooldown, and then
// lets a canary through: one call that tests whether the dependency is back.
//
// A threshold that is set is exact. One that is left zero has the default given
// below, but does not stop a call that would only wait (one under [Wait] with no
// tier to go to) while the dependency is still serving some calls.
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

// Match selects the results of attempts: those that meet any of its fields.
type Match struct {
	// Statuses lists HTTP statuses.
	Statuses []int
	// Outcomes lists outcomes.
	Outcomes []Outcome
	// Timeout selects attempts that ran out of time.
	Timeout bool
}

// WhenOpen is what a call does when its circuit is open.
type WhenOpen uint8

// What a call can do at an open circuit.
const (
	Wait WhenOpen = iota + 1 // until the circuit closes or MaxWait runs out
	Fail                     // at once, with ErrOpen
)

// Outcome is what one attempt says about its dependency.
type Outcome uint8

// The outcomes. Every attempt ends in exactly one.
const (
	OK           Outcome = iota // a complete answer
	Throttled                   // refused for now: too much, too fast
	Unavailable                 // turned away or never reached, so nothing was done
	Failed                      // went wrong, and may have been carried out
	Spent                       // no credit, or a daily or monthly cap
	DoesNotFit                  // too large for this dependency
	CallersFault                // a bad request, or a cancellation
)

// ToolDefaults returns what the zero [Policy] means for anything but a model API.
func ToolDefaults() Policy { return publicPolicy(policy.ForTools()) }

// ModelDefaults returns what the zero [Policy] means for a model API. An agent
// can do nothing without its model, so its calls wait at an open circuit.
func ModelDefaults() Policy { return publicPolicy(policy.ForModels()) }

// Or returns p with each zero field taken from base. A cooldown bound taken
// from base gives way to one that p sets.
func (p Policy) Or(base Policy) Policy { return publicPolicy(p.internal().Or(base.internal())) }

// Validate reports the first field of p that makes no sense.
func (p Policy) Validate() error { return p.internal().Validate() }

// InForce returns l without the limits that are [Off], which a policy sets to
// lift one that it would inherit.
func (l Limits) InForce() Limits { return publicLimits(l.internal().InForce()) }

// IsZero reports whether m selects nothing.
func (m *Match) IsZero() bool { return new(m.internal()).IsZero() }

// String returns "wait" or "fail".
func (w WhenOpen) String() string { return policy.WhenOpen(w).String() }

// String returns the name that the outcome has in the status and the metrics,
// such as "throttled".
func (o Outcome) String() string { return policy.Outcome(o).String() }

// IsError reports whether the dependency, and not the request, was at fault.
func (o Outcome) IsError() bool { return policy.Outcome(o).IsError() }
