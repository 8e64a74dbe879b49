// Package state keeps what the processes of a swarm know in common.
//
// A [Store] holds a [Cell] for each dependency. It runs no policy: callers load
// a record, change it, and swap it back if nobody else has.
package state

import "github.com/weir/weir/internal/policy"

// Store is one process's connection to the shared state. It is safe for
// concurrent use. No method fails or waits for another process: a store that
// cannot reach the shared state carries on with its own, and says so in Problem.
type Store interface {
	// Cell returns the cell for id, and makes it if need be. Past the store's
	// limit, that evicts the cell least recently used.
	Cell(id ID) Cell
	// Cells returns every cell.
	Cells() []Cell

	// Post publishes this process's note, of at most MaxNote bytes, in place of
	// its last. A note lapses after NoteLife.
	Post(note []byte)
	// Notes returns the notes of all processes.
	Notes() [][]byte

	// Now reads the clock that the store's processes share.
	Now() policy.Instant
	// Problem returns why the state is not shared at present, or nil.
	Problem() error
	Close() error
}

// Cell is the record and the counters of one dependency. It is safe for
// concurrent use.
type Cell interface {
	Label() Label

	// Version is the record's present version. It is cheap.
	Version() Version
	// Load brings r, which holds version have, up to date. If the cell has no
	// record, as after the state was lost, r stays as it is: what a process last
	// knew is the best that there is.
	Load(r *policy.Record, have Version) Version
	// Swap stores r if the record is still at version from. Storing a record
	// that has not changed does not change its version.
	Swap(r *policy.Record, from Version) (to Version, ok bool)

	Add(c Counter, n uint64)
	Count(c Counter) uint64
}

// Version tells apart the values that a record has held. Zero is none of them.
type Version uint64

// ID says which dependency a cell is for. Processes share a cell by its URL,
// Account and Model, or by its Upstream where there is no URL.
type ID struct {
	Upstream, Model string
	// URL and Account may hold secrets. Only keyed hashes of them are stored.
	URL, Account string
	// Hold marks the cell of a trip by hand, whose Upstream is a pattern.
	Hold bool
}

// Label is all that is stored of an ID.
type Label struct {
	Upstream, Model string
	// Origin stands for the URL, and Account for the URL and the account. Each
	// is zero where the ID had no URL.
	Origin, Account uint64
	Hold            bool
}

// Name returns the name by which people know the dependency.
func (l Label) Name() string {
	if l.Model == "" {
		return l.Upstream
	}
	return l.Upstream + "/" + l.Model
}

// Counter names one of a cell's running totals.
type Counter uint8

// The counters.
const (
	// Bypassed is the calls that succeeded at once while the record was calm.
	// They are in no other counter.
	Bypassed Counter = iota
	// Refused is the calls that weir itself ended.
	Refused
	Retries
	Fallbacks
	Waits
	WaitedMicroseconds
	InputTokens
	OutputTokens

	firstCalls
	firstAttempts = firstCalls + policy.Outcomes
	counters      = firstAttempts + policy.Outcomes
)

// Calls is the counter of calls that ended in o.
func Calls(o policy.Outcome) Counter { return firstCalls + Counter(o) }

// Attempts is the counter of attempts that ended in o.
func Attempts(o policy.Outcome) Counter { return firstAttempts + Counter(o) }
