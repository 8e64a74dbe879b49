package policy

import "time"

// State is the state of a circuit.
type State uint8

// The states.
const (
	Closed State = iota
	Open
	HalfOpen
)

func (s State) String() string { return [...]string{"closed", "open", "half-open"}[s] }

// Source is how a limit came to be known.
type Source uint8

// The sources.
const (
	Configured Source = iota
	Announced
	Inferred
)

func (s Source) String() string { return [...]string{"configured", "announced", "inferred"}[s] }

// View is a record as people see it.
type View struct {
	State State
	// Verdict is what the circuit would say to a call.
	Verdict Verdict
	Trips   uint64
	// OpenFor is all the time for which the circuit has not been closed, and
	// HalfOpenFor the part of that in which a canary could leave.
	OpenFor, HalfOpenFor time.Duration
	// Cause is the outcome that keeps it open, or OK for a trip by hand.
	Cause Outcome
	// Lasted is how long it has been open or, if closed, the last outage's length.
	Lasted time.Duration

	InFlight, Waiting int
	Limits            []Limit
}

// Limit is one limit in force.
type Limit struct {
	Unit   Unit
	Source Source
	// Limit is the allowance in each Per, or at once if Per is zero.
	Limit     float64
	Per       time.Duration
	Remaining float64
	// Burst is about how many calls the limit takes at once after a lull, where
	// calls are spread evenly under it. It is zero under any other.
	Burst float64
}
