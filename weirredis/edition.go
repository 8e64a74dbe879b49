package weirredis

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/weir/weir/internal/policy"
)

// edition is a record as Redis holds and publishes it: a number, the process that
// wrote it, a checksum and the record's bytes. The number and the writer are the
// tag that a swap compares. Empty is no record.
type edition []byte

const (
	tagSize    = 16
	headerSize = tagSize + 4
)

func (e edition) tag() []byte { return e[:min(len(e), tagSize)] }

func (e edition) whole() bool {
	return len(e) > headerSize && binary.BigEndian.Uint32(e[tagSize:]) == crc32.ChecksumIEEE(e[headerSize:])
}

func (e edition) number() uint64 {
	if len(e) < tagSize {
		return 0
	}
	return binary.BigEndian.Uint64(e)
}

func (e edition) writer() uint64 { return binary.BigEndian.Uint64(e[8:]) }

// record returns the record's bytes. e must be whole or empty.
func (e edition) record() []byte { return e[min(len(e), headerSize):] }

// next returns the edition that follows e.
func (e edition) next(writer uint64, record []byte) edition {
	n := make([]byte, 0, headerSize+len(record))
	n = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(n, e.number()+1), writer)
	return append(binary.BigEndian.AppendUint32(n, crc32.ChecksumIEEE(record)), record...)
}

// desk is room to work on records, which are large.
type desk struct{ base, mine, theirs policy.Record }

var desks = sync.Pool{New: func() any { return new(desk) }}

// newDesk returns a desk with base and mine laid out. The caller must clear it.
func newDesk(base, mine []byte) *desk {
	d := desks.Get().(*desk)
	d.base.SetBytes(base)
	d.mine.SetBytes(mine)
	return d
}

func (d *desk) clear() { desks.Put(d) }
