package weirredis

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"

	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/policy/stored"
)

// snapshot is a record as Redis holds and publishes it. Empty means no record.
// The numbers in its header are big-endian.
//
//	number   8 bytes, greater with each snapshot
//	writer   8, the process that made the change
//	stamp    8, new whenever the facts are written: what a swap compares
//	checksum 4, of the facts
//	record   as [record.Record.Append] gives it: the facts, and then the processes' entries
type snapshot []byte

const (
	writerAt   = 8
	stampAt    = 16
	checksumAt = 24
	recordAt   = 28
)

// noWriter is the writer of a snapshot that was imported, which is no running process.
const noWriter = 0

func (s snapshot) header() snapshot { return s[:min(len(s), recordAt)] }

// valid reports whether s holds a record whose facts match their checksum.
func (s snapshot) valid() bool {
	facts, _ := record.Split(s.record())
	return len(facts) > 0 && binary.BigEndian.Uint32(s[checksumAt:]) == crc32.ChecksumIEEE(facts)
}

func (s snapshot) field(at int) uint64 {
	if len(s) < recordAt {
		return 0
	}
	return binary.BigEndian.Uint64(s[at:])
}

func (s snapshot) number() uint64 { return s.field(0) }
func (s snapshot) writer() uint64 { return s.field(writerAt) }
func (s snapshot) stamp() []byte  { return binary.BigEndian.AppendUint64(nil, s.field(stampAt)) }
func (s snapshot) record() []byte { return s[len(s.header()):] }

// next returns a snapshot of the record in data, to follow s.
func (s snapshot) next(writer uint64, data []byte) snapshot {
	n := make([]byte, 0, recordAt+len(data))
	for _, field := range [...]uint64{s.number() + 1, writer, rand.Uint64()} {
		n = binary.BigEndian.AppendUint64(n, field)
	}
	facts, _ := record.Split(data)
	return append(binary.BigEndian.AppendUint32(n, crc32.ChecksumIEEE(facts)), data...)
}

// placeholder returns a base, with no record, from which a swap can replace damaged.
// It has damaged's stamp, so that the swap succeeds, but s's number, since damaged's
// could be anything.
func (s snapshot) placeholder(damaged snapshot) snapshot {
	r := make(snapshot, recordAt)
	binary.BigEndian.PutUint64(r, s.number())
	copy(r[stampAt:], damaged.stamp())
	return r
}

// differences compares two stored records. It reports whether their facts differ, and
// returns the concatenated IDs of the processes whose entries do.
func differences(a, b []byte) (facts bool, entries []byte) {
	factsA, entriesA := record.Split(a)
	factsB, entriesB := record.Split(b)
	if !bytes.Equal(entriesA, entriesB) {
		entries = append(missing(entriesA, entriesB), missing(entriesB, entriesA)...)
	}
	return !bytes.Equal(factsA, factsB), entries
}

// missing returns the process IDs of the entries that have no identical one in others.
func missing(entries, others []byte) (ids []byte) {
	for entry := range record.Entries(entries) {
		if !bytes.Contains(others, entry) {
			ids = append(ids, entry[stored.LengthSize:][:record.ProcessSize]...)
		}
	}
	return ids
}
