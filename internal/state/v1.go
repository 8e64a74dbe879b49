package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
)

// This file is all that the package knows of format v1.
//
// A folder's v1 file is imported while its v2 file is still a draft. Many processes may
// each fill a draft, but only one draft becomes the file, and a process that is killed
// half-way leaves no file at all. The v1 file is only read. Cached answers and tokens
// are files of their own, whose formats have not changed.

const (
	v1FileName = "state-v1"
	v1Magic    = "weir state v1\n\x00\x00"
	// v1Imported names an empty file that says that the import has been done. Without
	// it, replacing a damaged v2 file would bring back old holds and figures.
	v1Imported = "state-v1.imported"
)

// The layout of a v1 file. Its cells, heads, labels and rings work as v2's do, and its
// counters, words, tables and logs have the same numbers.
const (
	v1SaltAt      = 16
	v1CellsAt     = 65600
	v1RingHeadsAt = 3088448
	v1BuffersAt   = 5153152
	v1RingsAt     = 29647232
	v1FileSize    = 44327296

	v1Cells, v1CellSize     = 2624, 1152
	v1Buffers, v1BufferSize = 2048, 11960
	v1Logs, v1RingHeadSize  = 5, 64

	// Within a cell:
	v1KeyAt, v1UsedAt        = 8, 16
	v1CountersAt, v1Counters = 64, 56
	v1WordsAt, v1Words       = 576, 8
	v1LastStepsAt, v1LabelAt = 640, 704
)

// importV1 fills draft, an empty state file, from the v1 file in dir. It does nothing
// if that is missing, damaged, another user's or imported already.
func importV1(dir string, draft *os.File) error {
	if exists(filepath.Join(dir, v1Imported)) {
		return nil
	}
	file, err := os.Open(filepath.Join(dir, v1FileName))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() != v1FileSize || !ownedByUser(info) {
		return err
	}

	old, err := mmap.MapRegion(file, v1FileSize, mmap.RDONLY, 0, 0)
	if err != nil {
		return err
	}
	defer func() { _ = old.Unmap() }() // It was only read.
	memory, err := mmap.MapRegion(draft, fileSize, mmap.RDWR, 0, 0)
	if err != nil {
		return err
	}
	m := &mapping{layout: layoutOf(memory)}
	err = m.guard(func() error { v1File(old).copyTo(m); return nil })
	// The draft is flushed so that a power cut cannot leave an import with parts missing.
	return errors.Join(err, memory.Flush(), memory.Unmap(), giveToOwnerOf(draft, info))
}

// markV1Imported records that dir has had a v2 file. Every process does this as it
// joins, in case the one that made the file was killed just afterwards.
func markV1Imported(dir string) {
	if marker := filepath.Join(dir, v1Imported); exists(filepath.Join(dir, v1FileName)) && !exists(marker) {
		_ = os.WriteFile(marker, nil, 0o600) // The next process tries again.
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// v1File is the contents of a v1 file, which v1 programs may still be writing to.
type v1File []byte

func (f v1File) word(at int) uint64 { return binary.NativeEndian.Uint64(f[at:]) }

// checked returns a copy of the data behind the checksum at an offset, or nil if it
// does not match. The checksum and the room for the data take size bytes.
func (f v1File) checked(at, size int) []byte {
	c := checksum{binary.NativeEndian.Uint32(f[at:]), binary.NativeEndian.Uint32(f[at+4:])}
	if data := bytes.Clone(c.of(f[at+8 : at+size])); c.matches(data) {
		return data
	}
	return nil
}

func (f v1File) copyTo(m *mapping) {
	if string(f[:v1SaltAt]) != v1Magic {
		return
	}
	copy(m.salt[:], f[v1SaltAt:]) // With the same salt, every key stays the same.
	for i := range v1Cells {
		f.copyCell(m, i)
	}
	at := v1RingsAt
	for l := range Log(v1Logs) {
		r, headAt := m.ring(l), v1RingHeadsAt+int(l)*v1RingHeadSize
		taken := f.word(headAt + 8)
		r.origin.Store(f.word(headAt))
		r.taken.Store(taken)
		copy(r.bytes[:min(taken, uint64(l.Size()))], f[at:])
		at += l.Size()
	}
}

func (f v1File) copyCell(m *mapping, index int) {
	at, c := v1CellsAt+index*v1CellSize, &m.cells[index]
	key := f.word(at + v1KeyAt)
	if key == 0 {
		return
	}
	c.key.Store(key)
	c.used.Store(int64(f.word(at + v1UsedAt)))
	for i := range v1Counters {
		c.counters[i].Store(f.word(at + v1CountersAt + 8*i))
	}
	for i := range v1Words {
		c.words[i].Store(f.word(at + v1WordsAt + 8*i))
	}
	for i := range v1Logs {
		c.lastSteps[i].Store(int64(f.word(at + v1LastStepsAt + 8*i)))
	}
	c.label.put(c.label.data[:], f.checked(at+v1LabelAt, v1CellSize-v1LabelAt))

	if data := RecordFromV1(f.record(at, key)); data != nil && index < MaxCells {
		b := &m.buffers[index] // A new cell owns the buffer with its own index.
		b.key = key
		b.put(b.data[:], data)
		c.head.Store(uint64(head(0).next(0, index)))
	}
}

// record returns the record of the cell at an offset, or nil if it has none for key.
func (f v1File) record(cellAt int, key uint64) []byte {
	for {
		h := f.word(cellAt)
		if h == 0 || h&indexMask >= v1Buffers {
			return nil
		}
		at := v1BuffersAt + int(h&indexMask)*v1BufferSize
		owner, data := f.word(at), f.checked(at+8, v1BufferSize-8)
		fence()
		switch {
		case f.word(cellAt) != h: // A v1 process has replaced the record meanwhile.
		case owner == key:
			return data
		default:
			return nil
		}
	}
}

// A v1 record is the memory of a Go struct on a 64-bit, little-endian machine.
const (
	// V1FactsAt and V1FactsEnd bound the part that Redis kept a checksum of. The shared
	// queue follows it.
	V1FactsAt  = 8
	V1FactsEnd = 2344

	v1NumBucketsAt, v1BucketsAt = 1568, 1576
	v1MaxBuckets, v1BucketSize  = 8, 96
)

// v1Field is where a field is in a v1 record, and its widths there and in v2.
type v1Field struct{ at, width, newWidth int }

// v1Sections gives, for each of v2's sections, its tag and its fields in order.
var v1Sections = []struct {
	tag    byte
	fields []v1Field
}{
	{1, []v1Field{ // totals
		{8, 24, 24}, // Skew, Sent, Refused
		{80, 1, 1},  // Answered
		{88, 4, 8},  // Peers
	}},
	{2, []v1Field{ // the circuit, without the canaries of v1 processes
		{96, 3, 3},    // Open, Billing, Cause
		{100, 2, 2},   // Status
		{104, 48, 48}, // Epoch, Culprit, CooldownEnds, PausedUntil, HeldUntil, QuotaResets
		{176, 8, 8},   // Trips
		{152, 24, 24}, // Changed, Outage, OpenFor
		{184, 16, 16}, // HalfOpenFor, HalfOpenAsOf
	}},
	{16, []v1Field{ // traffic
		{48, 32, 32}, // LastSent, LastByte, Latency, PerSecond
		{84, 4, 8},   // FreeSlots
		{32, 9, 9},   // FastSuccesses, FastSinceFailure
	}},
	{18, []v1Field{{816, 24, 24}}}, // the slow start
}

// v1Bucket is the fields of each item of section 3.
var v1Bucket = []v1Field{
	{0, 1, 1},    // Unit
	{8, 8, 8},    // Window
	{1, 3, 3},    // Configured, Stepped, Smoothed
	{16, 32, 32}, // Limit, Rate, Level, At
	{56, 8, 8},   // Full
	{48, 8, 8},   // Seen
	{64, 32, 32}, // HeadersSeq, HeadersAt, Leak, Margin
}

// RecordFromV1 turns a v1 record into the stored form that package record reads,
// or returns nil if old is too short to be one. It works from bytes to bytes, so changes
// to the Go types do not affect it. It leaves out the shared queue, whose processes are
// v1's, and what is soon learned again: recent failures, usual costs and inferred limits.
func RecordFromV1(old []byte) []byte {
	if len(old) < V1FactsEnd {
		return nil
	}
	var facts []byte
	for _, s := range v1Sections {
		facts = appendItem(append(facts, s.tag), pickFields(old, s.fields))
	}
	n := min(binary.LittleEndian.Uint64(old[v1NumBucketsAt:]), v1MaxBuckets)
	buckets := []byte{byte(n)}
	for i := range int(n) {
		buckets = appendItem(buckets, pickFields(old[v1BucketsAt+i*v1BucketSize:], v1Bucket))
	}
	facts = appendItem(append(facts, 3), buckets)
	return appendItem(bytes.Clone(old[:V1FactsAt]), facts)
}

func pickFields(old []byte, fields []v1Field) (data []byte) {
	for _, f := range fields {
		data = append(data, old[f.at:f.at+f.width]...)
		data = append(data, make([]byte, f.newWidth-f.width)...)
	}
	return data
}

func appendItem(dst, item []byte) []byte {
	return append(binary.LittleEndian.AppendUint16(dst, uint16(len(item))), item...)
}
