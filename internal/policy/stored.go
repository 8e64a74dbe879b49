package policy

import "unsafe"

// A record's stored form is its own memory, up to the last seat that is taken:
// the time of its last change, the facts that all processes share, and a seat for
// each process that has calls under way.
const (
	// SeatsAt is where the seats begin, and SeatSize the size of each.
	SeatsAt  = int(unsafe.Offsetof(Record{}.line))
	SeatSize = int(unsafe.Sizeof(seat{}))
	// SeatID is how many bytes at the start of a seat tell whose it is.
	SeatID = int(unsafe.Sizeof(Presence{}.Process))
	// RecordSize is the most bytes that a Record takes.
	RecordSize = SeatsAt + maxSeats*SeatSize

	factsAt = int(unsafe.Sizeof(Record{}.touched))
)

// Bytes returns the stored form of r, which shares its memory.
func (r *Record) Bytes() []byte { return r.memory()[:SeatsAt+r.line.n*SeatSize] }

// SetBytes makes r the record whose Bytes are b. No bytes are the zero Record.
// The seats may have been changed since, each by its own process.
func (r *Record) SetBytes(b []byte) {
	if len(b) < SeatsAt {
		*r = Record{}
		return
	}
	r.line.n = (copy(r.memory(), b) - SeatsAt) / SeatSize
	for i := range r.line.n {
		r.touched = max(r.touched, r.line.seats[i].beat)
	}
	r.mend()
}

// Split returns the facts and the seats in a record's Bytes.
func Split(b []byte) (facts, seats []byte) {
	if len(b) < SeatsAt {
		return nil, nil
	}
	return b[factsAt:SeatsAt], b[SeatsAt:]
}

func (r *Record) facts() []byte { return r.memory()[factsAt:SeatsAt] }

func (r *Record) memory() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(r)), RecordSize) }
