package state

import (
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
)

// Replica is a working copy of a cell's record. It is not safe for concurrent use.
type Replica struct {
	store   Store
	cell    Cell
	version Version
	record  record.Record
}

// NewReplica returns a copy of the record of c, which is a cell of s.
func NewReplica(s Store, c Cell) *Replica { return &Replica{store: s, cell: c} }

// Read returns the record as it stands, and the time. The record is valid until
// the next call, and must not be changed.
func (r *Replica) Read() (*record.Record, policy.Instant) {
	r.version = r.cell.Load(&r.record, r.version)
	// The clock is read second, so that it is never behind the record.
	return &r.record, r.store.Now()
}

// Update applies change to the record in one atomic step. It calls change again
// each time that another process gets in first, so change must start afresh from
// what it is given.
func (r *Replica) Update(change func(*record.Record, policy.Instant)) {
	for {
		change(r.Read())
		var ok bool
		if r.version, ok = r.cell.Swap(&r.record, r.version); ok {
			return
		}
		r.version = 0
	}
}

// Version returns the version that the last Read or Update ended on.
func (r *Replica) Version() Version { return r.version }
