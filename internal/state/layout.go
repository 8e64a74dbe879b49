package state

import (
	"hash/crc32"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weir/weir/internal/policy/record"
)

// Limits of a state file.
const (
	// MaxCells is how many dependencies it holds.
	MaxCells = 1024
	// MaxProcesses is how many processes can use it at once.
	MaxProcesses = 1024
	// MaxReport is the size of a process's report.
	MaxReport = 2000
	// ReportTTL is how long a report lasts.
	ReportTTL = 5 * time.Second
	// MaxName is how many bytes of an upstream's or a model's name are kept.
	MaxName = 200
)

// fileName holds the format's version. Programs with different formats keep to their
// own files.
const fileName = "state-v2"

var magic = [16]byte([]byte("weir state v2\n\x00\x00"))

// Format v2 of the state file is defined by the offsets below. Numbers are in the
// machine's byte order, and a file of zeros but for its magic and salt is an empty state.
//
// No offset ever changes. Instead the format has room to spare, which reads as zeros
// until it is used: for 128 counters and 11 words in each cell, 448 more rows of
// tables, and 16 logs with 4 MiB more between them. A record can grow to fill its
// buffer, in the ways that package stored describes.
const (
	saltAt      = 16 // after the magic
	slotsAt     = 64
	cellsAt     = slotsAt + MaxProcesses*slotSize
	ringHeadsAt = cellsAt + numCells*cellSize
	reportsAt   = ringHeadsAt + maxLogs*ringHeadSize
	buffersAt   = reportsAt + MaxProcesses*reportSize
	ringsAt     = buffersAt + buffers*bufferSize
	fileSize    = ringsAt + ringsSize

	slotSize     = 64
	cellSize     = 1792
	ringHeadSize = 64
	reportSize   = 16 + MaxReport
	bufferSize   = 16 + 32<<10
	ringsSize    = 18 << 20

	// The dependencies' cells come first, and then each table's in order.
	numCells = 5120
	maxLogs  = 16
	// There is a buffer for each dependency's record, and a spare for each process.
	buffers = MaxCells + MaxProcesses
)

// layout is laid over the mapped file, so that its words can be used atomically.
// The comments in the types below give each field's offset.
type layout struct {
	magic     [saltAt]byte
	salt      [slotsAt - saltAt]byte // keys the hashes of URLs and credentials
	slots     [MaxProcesses]slot
	cells     [numCells]cell
	ringHeads [maxLogs]ringHead
	reports   [MaxProcesses]report
	buffers   [buffers]buffer
	rings     [ringsSize]byte // each log's ring, in order
}

// These fail to compile if the types stray from the format, or outgrow it.
var (
	_ [fileSize]struct{}  = [unsafe.Sizeof(layout{})]struct{}{}
	_ [cellsAt]struct{}   = [unsafe.Offsetof(layout{}.cells)]struct{}{}
	_ [reportsAt]struct{} = [unsafe.Offsetof(layout{}.reports)]struct{}{}
	_ [ringsAt]struct{}   = [unsafe.Offsetof(layout{}.rings)]struct{}{}

	_ [len(cell{}.counters) - int(NumCounters)]struct{}
	_ [firstBudgetWord - NumWords]struct{}
	_ [maxLogs - len(logSizes)]struct{}
	_ [len(buffer{}.data) - record.MaxSize]struct{}
)

// slot belongs to the process that holds the kernel's lock on it.
type slot struct {
	claim atomic.Uint64 // 0: see swap.go
	_     [56]byte
}

// cell holds a dependency, or a row of a table.
type cell struct {
	head atomic.Uint64 // 0: which buffer has the record; see swap.go
	key  atomic.Uint64 // 8: zero until the cell is first used
	used atomic.Int64  // 16: when it was last used, in Unix seconds
	// Every call reads head and writes a counter, so they are on separate cache lines.
	_ [40]byte

	counters  [128]atomic.Uint64    // 64: indexed by Counter
	words     [16]atomic.Uint64     // 1088: indexed by Word; see filebudget.go for the last five
	lastSteps [maxLogs]atomic.Int64 // 1216: for each Log, the step of the last AppendOnce

	label struct { // 1344: see mapping.setLabel
		checksum
		data [2*MaxName + 40]byte
	}
}

// wipe clears what the cell's evicted user left.
func (c *cell) wipe() {
	for i := range c.counters {
		c.counters[i].Store(0)
	}
	for i := range c.words {
		c.words[i].Store(0)
	}
	for i := range c.lastSteps {
		c.lastSteps[i].Store(0)
	}
}

// cellRange is the cells of the dependencies, or of one table.
type cellRange struct{ first, size int }

var dependencies = cellRange{0, MaxCells}

func tableCells(t Table) cellRange {
	r := cellRange{MaxCells, t.Size()}
	for earlier := range t {
		r.first += earlier.Size()
	}
	return r
}

// ringHead says how far a log's ring has been written. See ring.go.
type ringHead struct {
	// origin is the cursor of the first byte. It is a time in nanoseconds, so the
	// cursors of a new file are past those of the last.
	origin atomic.Uint64 // 0
	taken  atomic.Uint64 // 8: how many bytes have ever been given to writers
	_      [48]byte
}

// report is the last report of the process in the slot with the same index.
type report struct {
	at       atomic.Int64    // 0: when it was written, in Unix nanoseconds
	checksum                 // 8
	data     [MaxReport]byte // 16
}

// buffer holds one record, in the form that [record.Record.Append] gives.
type buffer struct {
	key      uint64                // 0: of the cell that it was written for
	checksum                       // 8
	data     [bufferSize - 16]byte // 16
}

// checksum holds the length and the CRC-32 of the data that follows it. It reveals
// damage, and a copy that was made during a write.
type checksum struct{ n, sum uint32 }

// put copies data into the room that follows c, and sets c to match.
func (c *checksum) put(room, data []byte) {
	n := copy(room, data)
	*c = checksum{uint32(n), crc32.ChecksumIEEE(data[:n])}
}

// of returns the part of room that c covers.
func (c checksum) of(room []byte) []byte { return room[:min(int(c.n), len(room))] }

func (c checksum) matches(data []byte) bool {
	return len(data) == int(c.n) && crc32.ChecksumIEEE(data) == c.sum
}
