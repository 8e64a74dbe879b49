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

	"github.com/weir/weir/internal/policy/record"
)

// mapping is a state file mapped into memory, or private memory with the same layout.
type mapping struct {
	*layout
	file   *os.File    // nil for a private mapping
	opened os.FileInfo // of file, to tell it from another that takes its name
	slot   int

	copies sync.Pool // of *buffer

	// writing guards this process's spare buffer and report. No other process
	// waits for it.
	writing sync.Mutex
	left    bool // the slot has been given up
}

// newMapping takes over memory. Calls may still be using a mapping when it is replaced,
// so it is unmapped only once it is unreachable.
func newMapping(memory mmap.MMap, file *os.File) *mapping {
	m := &mapping{layout: layoutOf(memory), file: file}
	m.copies.New = func() any { return new(buffer) }
	runtime.AddCleanup(m, func(memory mmap.MMap) { _ = memory.Unmap() }, memory)
	return m
}

func layoutOf(memory mmap.MMap) *layout { return (*layout)(unsafe.Pointer(&memory[0])) }

// privateMapping returns a mapping that no other process sees.
func privateMapping() *mapping {
	memory, err := mmap.MapRegion(nil, fileSize, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		panic(fmt.Errorf("weir: out of memory: %w", err))
	}
	m := newMapping(memory, nil)
	rand.Read(m.salt[:])
	return m
}

var errTruncated = errors.New("the file was cut short, or its disk is full")

// guard runs use, which reads or writes the mapping. If the file has been cut short,
// that causes a memory fault, which guard returns as an error so that the process
// survives.
func (m *mapping) guard(use func() error) (err error) {
	defer m.recoverFault(debug.SetPanicOnFault(true), &err)
	return use()
}

// recoverFault, when deferred, turns a memory fault into errTruncated, and restores the
// goroutine's earlier setting.
func (m *mapping) recoverFault(panicOnFault bool, err *error) {
	debug.SetPanicOnFault(panicOnFault)
	if p := recover(); p != nil {
		if _, fault := p.(interface{ Addr() uintptr }); !fault {
			panic(p)
		}
		*err = errTruncated
	}
	runtime.KeepAlive(m)
}

// find returns the index of the cell for key within s, which is a hash table with
// linear probing. If key has no cell, it takes a free one, or else evicts another.
func (m *mapping) find(s cellRange, key uint64) int {
	probe := func(i int) int { return s.first + (int(key%uint64(s.size))+i)%s.size }
	for {
		for i := range s.size {
			c := &m.cells[probe(i)]
			if c.key.Load() == 0 && c.key.CompareAndSwap(0, key) || c.key.Load() == key {
				c.used.Store(time.Now().Unix())
				return probe(i)
			}
		}
		cells, keys := make([]Candidate, s.size), make([]uint64, s.size)
		for i := range cells {
			c := &m.cells[probe(i)]
			cells[i], keys[i] = Candidate{i, c.usedUntil()}, c.key.Load()
		}
		victim := Evictions(cells, 1, func(i int, r *record.Record) {
			_, _ = m.load(probe(i), keys[i], r) // A damaged record is not worth keeping.
		})[0]
		// Another process may have made the key's cell meanwhile, or taken the victim.
		if c := &m.cells[probe(victim)]; !m.has(s, key) && c.key.CompareAndSwap(keys[victim], key) {
			c.wipe()
		}
	}
}

func (m *mapping) has(s cellRange, key uint64) bool {
	for i := s.first; i < s.first+s.size; i++ {
		if m.cells[i].key.Load() == key {
			return true
		}
	}
	return false
}

// A label is stored as three words (the cell's key, Origin and Account), a byte
// for Hold and one for the length of Upstream, and then the two names.
const labelNames = 3*8 + 2

// setLabel names a cell. Every process that opens the cell does, so a label
// left half-written is soon repaired.
func (m *mapping) setLabel(index int, key uint64, l Label) {
	if old, ok := m.label(index, key); ok && old == l {
		return
	}
	data, _ := binary.Append(nil, binary.LittleEndian, []uint64{key, l.Origin, l.Account})
	data, _ = binary.Append(data, binary.LittleEndian, l.Hold)
	stored := &m.cells[index].label
	stored.put(stored.data[:], append(append(data, byte(len(l.Upstream))), l.Upstream+l.Model...))
}

func (m *mapping) label(index int, key uint64) (Label, bool) {
	stored := &m.cells[index].label
	s := stored.checksum
	data := bytes.Clone(s.of(stored.data[:]))
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(data[8*i:]) }
	if !s.matches(data) || len(data) < labelNames || word(0) != key {
		return Label{}, false
	}
	names := string(data[labelNames:])
	split := min(int(data[labelNames-1]), len(names))
	return Label{names[:split], names[split:], word(1), word(2), data[labelNames-2] != 0}, true
}

func (m *mapping) setReport(data []byte) {
	m.writing.Lock()
	defer m.writing.Unlock()
	if n := &m.reports[m.slot]; !m.left {
		n.put(n.data[:], data)
		n.at.Store(time.Now().UnixNano())
	}
}

func (m *mapping) liveReports() (reports [][]byte) {
	now := time.Now()
	for i := range m.reports {
		n := &m.reports[i]
		if now.Sub(time.Unix(0, n.at.Load())).Abs() > ReportTTL {
			continue
		}
		s := n.checksum
		if data := bytes.Clone(s.of(n.data[:])); len(data) > 0 && s.matches(data) {
			reports = append(reports, data)
		}
	}
	return reports
}
