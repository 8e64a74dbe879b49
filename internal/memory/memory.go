// Package memory bounds the bytes of request and reply bodies that a process
// holds at once, and lends the buffers that bodies are copied through.
package memory

import (
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// The reasons for which [Reservation.ReadAll] stops before the end of a body.
var (
	ErrTooLarge = errors.New("body too large")
	ErrFull     = errors.New("too many bytes queued")
)

// Budget is a number of bytes that many reservations share. It is safe for
// concurrent use.
type Budget struct {
	limit int64
	used  atomic.Int64

	// working is held by the one piece of large work that may be under way, and freed tells
	// it that a reservation has shrunk.
	working, freed chan struct{}
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, working: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
}

// Reserve returns an empty reservation, which grows as it is used.
func (b *Budget) Reserve() Reservation { return Reservation{budget: b} }

// Reservation is the part of a Budget that one body takes up. It is not safe for
// concurrent use, and must not be copied unless it is empty.
type Reservation struct {
	budget *Budget
	size   int64
}

// Resize sets the reservation to size bytes, and reports whether the budget had
// room. Shrinking always succeeds.
func (r *Reservation) Resize(size int) bool {
	more := int64(size) - r.size
	if more == 0 {
		return true
	}
	if r.budget.used.Add(more) > r.budget.limit && more > 0 {
		r.budget.used.Add(-more)
		return false
	}
	if r.size += more; more < 0 && len(r.budget.working) > 0 {
		select {
		case r.budget.freed <- struct{}{}:
		default: // It has been told already.
		}
	}
	return true
}

// Grow adds n bytes to the reservation, and reports whether the budget had room.
func (r *Reservation) Grow(n int) bool { return r.Resize(int(r.size) + n) }

// Release gives all of the reservation back. It can be used again afterwards.
func (r *Reservation) Release() { r.Resize(0) }

// largeWork is the size from which work takes its turn.
const largeWork = 16 << 20

// Work runs work, which needs size more bytes until it returns, and says how many of them
// it keeps. Work waits for room until ctx ends, and then returns ErrFull.
//
// Large pieces of work run one at a time, and their garbage is returned to the system in
// between. The collector would otherwise let the heap grow to twice the budget.
func (r *Reservation) Work(ctx context.Context, size int, work func() (kept int)) error {
	b, before := r.budget, int(r.size)
	if size >= largeWork || !r.Grow(size) {
		if int64(before+size) > b.limit {
			return ErrFull
		}
		select {
		case b.working <- struct{}{}:
			defer func() { <-b.working }()
		case <-ctx.Done():
			return ErrFull
		}
		for !r.Grow(size) {
			select {
			case <-b.freed:
			case <-ctx.Done():
				return ErrFull
			}
		}
	}
	kept := work()
	if size >= largeWork {
		runtime.GC() // Pooled buffers, such as encoding/json's, outlive one collection.
		debug.FreeOSMemory()
	}
	if !r.Resize(before + kept) {
		r.Resize(before)
		return ErrFull
	}
	return nil
}

// trustedLength is the most that is set aside for a body before any of it has come. Beyond
// that, memory follows what arrives, so that a sender cannot claim it by a header alone.
// A longer body must send firstPiece to be given secondPiece. Most requests to a model
// fit in that, so little is copied.
const trustedLength, firstPiece, secondPiece = 256 << 10, 16 << 10, 1 << 20

// ReadAll reads body to its end, and resizes the reservation to cover it. length
// is the size that the body declares, or -1, and limit is the largest allowed.
//
// With any error, ReadAll also returns what it has read so far, so that a body
// which does not fit can still be passed on.
func (r *Reservation) ReadAll(body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	var data []byte
	// The spare byte lets a read find the end without growing data.
	most, room := limit+1, 2<<10
	if length > 0 {
		if most, room = int(length)+1, int(length)+1; room > trustedLength {
			room = firstPiece
		}
	}
	for {
		if len(data) == cap(data) {
			if !r.Resize(len(data) + room) {
				return data, ErrFull
			}
			data = append(make([]byte, 0, len(data)+room), data...)
			room = cap(data) // Double next time, or go faster toward a length that was declared.
			if length > 0 {
				room = max(7*room, secondPiece)
			}
			if cap(data) < most {
				room = min(room, most-cap(data))
			}
		}
		n, err := body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case len(data) > limit:
			return data, ErrTooLarge
		case err == io.EOF:
			return data, nil
		case err != nil:
			return data, err
		}
	}
}

// BufferSize is the length of a pooled buffer.
const BufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([BufferSize]byte) }}

// GetBuffer takes a buffer from the pool. It counts against no Budget.
func GetBuffer() []byte { return buffers.Get().(*[BufferSize]byte)[:] }

// PutBuffer returns a buffer from GetBuffer to the pool. It may have been shortened.
func PutBuffer(b []byte) { buffers.Put((*[BufferSize]byte)(b[:BufferSize])) }
