package weirredis

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"

	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/policy/stored"
)

// edition is a record as Redis holds and publishes it. Empty is no record.
//
//	number   8 bytes, greater with each edition
//	writer   8, the process that made the change
//	stamp    8, new whenever the facts are written: what a swap compares
//	checksum 4, of the facts
//	record   the facts, and then the seats
type edition []byte

const (
	writerAt   = 8
	stampAt    = 16
	checksumAt = 24
	recordAt   = 28
)

func (e edition) header() edition { return e[:min(len(e), recordAt)] }

func (e edition) whole() bool {
	facts, _ := record.Split(e.record())
	return len(facts) > 0 && binary.BigEndian.Uint32(e[checksumAt:]) == crc32.ChecksumIEEE(facts)
}

func (e edition) field(at int) uint64 {
	if len(e) < recordAt {
		return 0
	}
	return binary.BigEndian.Uint64(e[at:])
}

func (e edition) number() uint64 { return e.field(0) }
func (e edition) writer() uint64 { return e.field(writerAt) }
func (e edition) stamp() []byte  { return binary.BigEndian.AppendUint64(nil, e.field(stampAt)) }
func (e edition) record() []byte { return e[len(e.header()):] }

// next returns an edition of record to follow e.
func (e edition) next(writer uint64, data []byte) edition {
	n := make([]byte, 0, recordAt+len(data))
	for _, field := range [...]uint64{e.number() + 1, writer, rand.Uint64()} {
		n = binary.BigEndian.AppendUint64(n, field)
	}
	facts, _ := record.Split(data)
	return append(binary.BigEndian.AppendUint32(n, crc32.ChecksumIEEE(facts)), data...)
}

// remains returns what a swap needs to replace damaged, which came after e: its
// stamp. Its number may be anything, so e's goes on.
func (e edition) remains(damaged edition) edition {
	r := make(edition, recordAt)
	binary.BigEndian.PutUint64(r, e.number())
	copy(r[stampAt:], damaged.stamp())
	return r
}

// differences compares two records. It reports whether their facts differ, and
// strings together the ids of the seats that do.
func differences(a, b []byte) (facts bool, seats []byte) {
	factsA, seatsA := record.Split(a)
	factsB, seatsB := record.Split(b)
	if !bytes.Equal(seatsA, seatsB) {
		seats = append(missing(seatsA, seatsB), missing(seatsB, seatsA)...)
	}
	return !bytes.Equal(factsA, factsB), seats
}

// missing returns the ids of the seats that are not among others as they are.
func missing(seats, others []byte) (ids []byte) {
	for seat := range record.Entries(seats) {
		if !bytes.Contains(others, seat) {
			ids = append(ids, seat[stored.LengthSize:][:record.ProcessSize]...)
		}
	}
	return ids
}
