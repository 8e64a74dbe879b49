package weir

import "github.com/weir/weir/internal/policy"

// The settings of a dependency. Every zero field means its default.
type (
	// Policy is how one process treats a dependency: its Limits, Retry and
	// Breaker, what a call does WhenOpen, and the MaxWait that bounds all of a
	// call's queueing and backoff. In [First], a call that would wait longer than
	// FallbackAfter (10 s) moves on to its next source.
	Policy = policy.Policy

	// Limits caps Requests, Tokens and Concurrency over all processes. The
	// dependency's own limits are learned whether or not these are set.
	Limits = policy.Limits

	// Rate is a bucket that holds N and refills evenly, from empty to full, in Per.
	Rate = policy.Rate

	// Retry gives a call Attempts sends (5), with a backoff that doubles from
	// Base (500 ms) and has up to Jitter (0.3) added. On lists the only results
	// that are retried.
	Retry = policy.Retry

	// Breaker opens a circuit on Failures in a row (5), Throttles in a row (3),
	// or a Ratio of failures (0.5) in Window (a minute); or, if On is set, on
	// Failures results that match it within Window. After a third of the outage
	// so far, within Cooldown (1 s) and MaxCooldown (30 s), it lets Probes
	// canaries (1) through.
	Breaker = policy.Breaker

	// Match selects results by their Statuses, their Outcomes, or being a Timeout.
	Match = policy.Match

	// WhenOpen is what a call does when its circuit is open.
	WhenOpen = policy.WhenOpen

	// Outcome is what one attempt says about its dependency.
	Outcome = policy.Outcome

	// Priority orders the calls that wait for one dependency.
	Priority = policy.Priority
)

// Zero values select defaults, so these stand for "none" and "never".
const (
	Off      = policy.Off      // a threshold that is never reached
	NoJitter = policy.NoJitter // a jitter too small to change any wait
	NoWait   = policy.NoWait   // a bound that every wait exceeds
	Forever  = policy.Forever  // a bound that no wait reaches
)

// What a call can do at an open circuit.
const (
	Wait = policy.Wait // until the circuit closes or MaxWait runs out
	Fail = policy.Fail // at once, with ErrOpen
)

// The outcomes.
const (
	OK           = policy.OK           // a complete answer
	Throttled    = policy.Throttled    // refused for now: too much, too fast
	Unavailable  = policy.Unavailable  // turned away or never reached, so nothing was done
	Failed       = policy.Failed       // went wrong, and may have been carried out
	Spent        = policy.Spent        // no credit, or a daily or monthly cap
	DoesNotFit   = policy.DoesNotFit   // too large for this dependency
	CallersFault = policy.CallersFault // a bad request, or a cancellation
)

// The priorities. A higher one goes first, and a lower one never starves.
const (
	Low    = policy.Low
	Normal = policy.Normal
	High   = policy.High
)
