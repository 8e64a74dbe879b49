package state

import (
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy/record"
)

// Limits of a state file.
const (
	// MaxCells is how many dependencies it holds.
	MaxCells = 1024
	// MaxProcesses is how many processes can use it at once.
	MaxProcesses = 1024
	// MaxReport is the size of a process's note.
	MaxReport = 2000
	// ReportTTL is how long a note lasts.
	ReportTTL = 2 * time.Second
	// MaxName is how many bytes of an upstream's or a model's name are kept.
	MaxName = 200
)

// fileName holds the format's version, which covers layout and [record.Record].
// Programs with different formats keep to their own files.
const fileName = "state-v1"

var magic = [16]byte([]byte("weir state v1\n\x00\x00"))

// layout is the contents of a state file, in the machine's byte order. All
// zeros but for magic and salt is an empty state.
type layout struct {
	magic [16]byte
	salt  [48]byte // keys the hashes of URLs and credentials

	slots     [MaxProcesses]slot
	cells     [MaxCells + 1600]cell
	ringHeads [5]ringHead
	notes     [MaxProcesses]note
	buffers   [buffers]buffer
	rings     [14 << 20]byte
}

// There is a buffer for each cell's record, and a spare for each process.
const buffers = MaxCells + MaxProcesses

// slot belongs to the process that holds the kernel's lock on it.
type slot struct {
	claim atomic.Uint64
	_     [56]byte
}

type cell struct {
	head atomic.Uint64
	key  atomic.Uint64 // zero until the cell is first used
	used atomic.Int64  // to the second
	_    [40]byte      // Every call reads head and writes a counter.

	counters [64]atomic.Uint64
	words    [NumWords]atomic.Uint64
	marks    [8]atomic.Int64 // for each log, the step in which it was last marked

	label struct {
		seal
		data [2*MaxName + 40]byte
	}
}

// There is room for them all.
var (
	_ [len(cell{}.counters) - int(NumCounters)]struct{}
	_ [len(cell{}.marks) - len(logSizes)]struct{}
)

// wipe clears what an evicted ledger left.
func (c *cell) wipe() {
	for i := range c.counters {
		c.counters[i].Store(0)
	}
	for i := range c.words {
		c.words[i].Store(0)
	}
	for i := range c.marks {
		c.marks[i].Store(0)
	}
}

type note struct {
	at atomic.Int64
	seal
	data [MaxReport]byte
}

type buffer struct {
	key uint64 // of the cell that it was written for
	seal
	data [record.MaxSize]byte
}

// seal holds the length and checksum of the data beside it. It reveals damage,
// and a copy made during a write.
type seal struct{ n, sum uint32 }

func (s *seal) put(into, data []byte) {
	n := copy(into, data)
	*s = seal{uint32(n), crc32.ChecksumIEEE(data[:n])}
}

// of returns the part of data that s covers.
func (s seal) of(data []byte) []byte { return data[:min(int(s.n), len(data))] }

func (s seal) matches(data []byte) bool {
	return len(data) == int(s.n) && crc32.ChecksumIEEE(data) == s.sum
}
