// Package state keeps what the processes of a swarm know in common.
//
// A [Store] holds a [Cell] for each dependency. It runs no policy: callers load
// a record, change it, and swap it back if nobody else has. Figures are kept in
// a [CounterSet], and whatever has a history in a [Log].
package state

import (
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
)

// Store is one process's connection to the shared state. It is safe for
// concurrent use. No method fails or waits for another process: a store that
// cannot reach the shared state carries on with its own, and says so in Problem.
type Store interface {
	oldStore

	// Cell returns the cell for id, and makes it if need be. Past the store's
	// limit, that evicts the cell least recently used.
	Cell(id ID) Cell
	// Cells returns every cell.
	Cells() []Cell

	// CounterSet returns the ledger of that name in b, and makes it if need be.
	CounterSet(b Table, name string) CounterSet
	// CounterSets returns every ledger in b.
	CounterSets(b Table) []CounterSet

	// Append adds an entry to l, which other processes may see a moment later.
	Append(l Log, entry []byte)
	// Seek returns the place in l before the entries appended from at on.
	Seek(l Log, at policy.Instant) Cursor
	// Entries returns what l holds from a place on, oldest first. Reading on from
	// the last entry's Next repeats nothing, and misses only what has given way.
	Entries(l Log, from Cursor) []Entry

	// SetReport publishes this process's note, of at most MaxReport bytes, in place of
	// its last. A note lapses after ReportTTL.
	SetReport(note []byte)
	// Reports returns the notes of all processes.
	Reports() [][]byte

	// Now reads the clock that the store's processes share.
	Now() policy.Instant
	// Problem returns why the state is not shared at present, or nil.
	Problem() error
	Close() error
}

// Cell is the record and the counters of one dependency. It is safe for
// concurrent use.
type Cell interface {
	CounterSet
	Label() Label

	// Version is the record's present version. It is cheap.
	Version() Version
	// Load brings r, which holds version have, up to date. If the cell has no
	// record, as after the state was lost, r stays as it is: what a process last
	// knew is the best that there is.
	Load(r *record.Record, have Version) Version
	// Swap stores r if the record is still at version from. Storing a record
	// that has not changed does not change its version.
	Swap(r *record.Record, from Version) (to Version, ok bool)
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
