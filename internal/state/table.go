package state

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

const fileSize = int(unsafe.Sizeof(layout{}))

// table is one mapping of a layout: a state file's, or one of this process's own.
type table struct {
	*layout
	file *os.File // nil for a private table
	slot int

	copies sync.Pool // of *buffer

	// writing guards this process's spare buffer and note. No other process
	// waits for it.
	writing sync.Mutex
	left    bool // the slot has been given up
}

// newTable takes over m. Calls may still be using a table when it is replaced,
// so it is unmapped only once it is unreachable.
func newTable(m mmap.MMap, file *os.File) *table {
	t := &table{layout: (*layout)(unsafe.Pointer(&m[0])), file: file}
	t.copies.New = func() any { return new(buffer) }
	runtime.AddCleanup(t, func(m mmap.MMap) { _ = m.Unmap() }, m)
	return t
}

// privateTable returns a table that no other process sees.
func privateTable() *table {
	m, err := mmap.MapRegion(nil, fileSize, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		panic(fmt.Errorf("weir: out of memory: %w", err))
	}
	t := newTable(m, nil)
	rand.Read(t.salt[:])
	return t
}

var errTruncated = errors.New("the file was cut short, or its disk is full")

// guard runs use, which touches the mapping. Touching a page that the file no
// longer has is otherwise fatal.
func (t *table) guard(use func() error) (err error) {
	defer t.rescue(debug.SetPanicOnFault(true), &err)
	return use()
}

// rescue, deferred, ends a stretch of touching the mapping.
func (t *table) rescue(panicOnFault bool, err *error) {
	debug.SetPanicOnFault(panicOnFault)
	if p := recover(); p != nil {
		if _, fault := p.(interface{ Addr() uintptr }); !fault {
			panic(p)
		}
		*err = errTruncated
	}
	runtime.KeepAlive(t)
}

// find returns the index of the cell for key on s. It takes a free cell if there is
// none, or else the one least recently used.
func (t *table) find(s shelf, key uint64) int {
	home := int(key % uint64(s.size))
	for {
		victim := s.first + home
		for i := range s.size {
			index := s.first + (home+i)%s.size
			c := &t.cells[index]
			if c.key.Load() == 0 && c.key.CompareAndSwap(0, key) || c.key.Load() == key {
				c.used.Store(time.Now().Unix())
				return index
			}
			if c.used.Load() < t.cells[victim].used.Load() {
				victim = index
			}
		}
		c := &t.cells[victim]
		if old := c.key.Load(); old != key && c.key.CompareAndSwap(old, key) {
			c.wipe()
		}
	}
}

// A label is stored as three words (the cell's key, Origin and Account), a byte
// for Hold and one for the length of Upstream, and then the two names.
const labelNames = 3*8 + 2

// setLabel names a cell. Every process that opens the cell does, so a label
// left half-written is soon mended.
func (t *table) setLabel(index int, key uint64, l Label) {
	if old, ok := t.label(index, key); ok && old == l {
		return
	}
	data, _ := binary.Append(nil, binary.LittleEndian, []uint64{key, l.Origin, l.Account})
	data, _ = binary.Append(data, binary.LittleEndian, l.Hold)
	stored := &t.cells[index].label
	stored.put(stored.data[:], append(append(data, byte(len(l.Upstream))), l.Upstream+l.Model...))
}

func (t *table) label(index int, key uint64) (Label, bool) {
	stored := &t.cells[index].label
	s := stored.seal
	data := bytes.Clone(s.of(stored.data[:]))
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	if !s.matches(data) || len(data) < labelNames || word(0) != key {
		return Label{}, false
	}
	names := string(data[labelNames:])
	split := min(int(data[labelNames-1]), len(names))
	return Label{names[:split], names[split:], word(1), word(2), data[labelNames-2] != 0}, true
}

func (t *table) post(data []byte) {
	t.writing.Lock()
	defer t.writing.Unlock()
	if n := &t.notes[t.slot]; !t.left {
		n.put(n.data[:], data)
		n.at.Store(time.Now().UnixNano())
	}
}

func (t *table) posted() (notes [][]byte) {
	now := time.Now()
	for i := range t.notes {
		n := &t.notes[i]
		if now.Sub(time.Unix(0, n.at.Load())).Abs() > ReportTTL {
			continue
		}
		s := n.seal
		if data := bytes.Clone(s.of(n.data[:])); len(data) > 0 && s.matches(data) {
			notes = append(notes, data)
		}
	}
	return notes
}
