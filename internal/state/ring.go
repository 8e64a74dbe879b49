package state

import (
	"encoding/binary"
	"hash/crc32"
	"sort"
	"time"

	"github.com/weir/weir/internal/policy"
)

// A log in a file is a ring of bytes. A writer takes a range of it with one
// atomic addition and then fills that in, so it waits for nobody. An entry's
// checksum covers its position as well, which shows up an entry that is unfinished,
// overwritten, or left from the last time round. Readers step over those.

const (
	// An entry is a checksum (4 bytes), a length (4) and a time (8), all little-endian,
	// and then its data. It begins at a multiple of entryHeader.
	entryHeader = 16
	// writeTime is how long readers wait at an unfinished entry before they take
	// its writer for dead.
	writeTime = time.Second
)

type ring struct {
	*ringHead
	bytes []byte
}

func (m *mapping) ring(l Log) ring {
	start := 0
	for earlier := range l {
		start += earlier.Size()
	}
	return ring{&m.ringHeads[l], m.rings[start : start+l.Size()]}
}

func entrySize(data int) uint64 { return uint64(data+2*entryHeader-1) &^ (entryHeader - 1) }

func entrySum(position uint64, rest []byte) uint32 {
	return crc32.Update(uint32(position/entryHeader), crc32.IEEETable, rest)
}

func (r ring) append(data []byte, now policy.Instant) {
	if len(data) == 0 || len(data) > MaxEntry {
		return
	}
	r.origin.CompareAndSwap(0, uint64(now))
	size := entrySize(len(data))
	entry := make([]byte, entryHeader, size)
	binary.LittleEndian.PutUint32(entry[4:], uint32(len(data)))
	binary.LittleEndian.PutUint64(entry[8:], uint64(now))
	entry = append(entry, data...)

	position := (r.taken.Add(size) - size) &^ (entryHeader - 1) // aligned as in span, in case the count is damaged
	binary.LittleEndian.PutUint32(entry, entrySum(position, entry[4:]))
	n := copy(r.bytes[position%uint64(len(r.bytes)):], entry)
	copy(r.bytes, entry[n:])
}

// span returns the positions between which the ring's entries lie.
func (r ring) span() (start, end uint64) {
	end = r.taken.Load() &^ (entryHeader - 1)
	return end - min(end, uint64(len(r.bytes))), end
}

// first returns the first whole entry from position on, and its own position.
func (r ring) first(position, end uint64) (e Entry, at uint64, ok bool) {
	for ; position < end; position += entryHeader {
		rest := r.bytes[position%uint64(len(r.bytes)):]
		n := binary.LittleEndian.Uint32(rest[4:])
		if n == 0 || n > MaxEntry {
			continue
		}
		entry := make([]byte, entryHeader+n)
		copy(entry[copy(entry, rest):], r.bytes)
		if binary.LittleEndian.Uint32(entry) == entrySum(position, entry[4:]) {
			next := Cursor(r.origin.Load() + position + entrySize(int(n)))
			return Entry{next, policy.Instant(binary.LittleEndian.Uint64(entry[8:])), entry[entryHeader:]}, position, true
		}
	}
	return Entry{}, end, false
}

func (r ring) entries(from Cursor, now policy.Instant) (all []Entry) {
	start, end := r.span()
	position := start
	if given := uint64(from) - r.origin.Load(); given > start && given <= end {
		position = given &^ (entryHeader - 1)
	}
	for {
		e, at, ok := r.first(position, end)
		unfinished := at != position && (position != start || start == 0)
		if !ok || unfinished && now.Sub(e.At).Abs() < writeTime {
			return all
		}
		all, position = append(all, e), at+entrySize(len(e.Data))
	}
}

func (r ring) seek(t policy.Instant) Cursor {
	start, end := r.span()
	steps := sort.Search(int(end-start)/entryHeader, func(i int) bool {
		e, _, ok := r.first(start+uint64(i)*entryHeader, end)
		return !ok || e.At >= t
	})
	_, position, _ := r.first(start+uint64(steps)*entryHeader, end)
	return Cursor(r.origin.Load() + position)
}

// Append implements [Store].
func (f *File) Append(l Log, entry []byte) {
	f.use(func(m *mapping) error { m.ring(l).append(entry, f.Now()); return nil })
}

// Seek implements [Store].
func (f *File) Seek(l Log, at policy.Instant) (c Cursor) {
	f.use(func(m *mapping) error { c = m.ring(l).seek(at); return nil })
	return c
}

// Entries implements [Store].
func (f *File) Entries(l Log, from Cursor) (all []Entry) {
	f.use(func(m *mapping) error { all = m.ring(l).entries(from, f.Now()); return nil })
	return all
}
