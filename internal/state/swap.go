package state

import (
	"bytes"
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/weir/weir/internal/policy/record"
)

// Records are swapped without any lock that another process could wait for,
// since a process can be stopped or killed at any instruction.
//
// A cell's head names the buffer that holds its record, and each process owns
// one spare buffer. A writer fills its spare and swaps the head to it; the
// buffer that it displaces becomes its new spare. A reader copies the buffer and
// then checks that the head has not moved.
//
//	before:  cell.head -> buffer A (record)    slot.claim -> buffer B (spare)
//	after:   cell.head -> buffer B (record)    slot.claim -> buffer A (spare)
//
// A writer that dies just after the swap leaves its slot naming the wrong spare.
// So before the swap it records its intent in the slot's claim, and whoever is
// about to move the head again first finishes that claim for it. The next owner
// of the slot can then always tell which buffer is its own.

var errDamaged = errors.New("the file is damaged")

// head is a cell's word: from the top, a count of swaps, the slot of the last
// writer and a buffer. Zero is a cell with no record, whose buffer has the
// cell's own index.
type head uint64

const (
	indexBits = 12
	indexMask = 1<<indexBits - 1
)

func (h head) buffer(cell int) int {
	if h == 0 {
		return cell
	}
	return int(h & indexMask)
}

func (h head) swaps() head { return h >> (2 * indexBits) }

func (h head) writer() int { return int(h >> indexBits & indexMask) }

func (h head) next(writer, buffer int) head {
	return (h.swaps()+1)<<(2*indexBits) | head(writer<<indexBits|buffer)
}

// claim is a slot's word: from the top, a count of its swaps, whether one is
// under way, that swap's cell, the buffer that it would displace, and the spare.
// Zero is a slot never used, whose spare follows the cells' first buffers.
type claim uint64

const (
	swapping   claim = 1 << (3 * indexBits)
	claimCount       = swapping << 1
)

func (c claim) spare(slot int) int {
	if c == 0 {
		return MaxCells + slot
	}
	return int(c & indexMask)
}

func (c claim) cell() int { return int(c >> (2 * indexBits) & indexMask) }

func (c claim) count() claim { return c &^ (claimCount - 1) }

func (c claim) begin(cell, displaced, spare int) claim {
	return c.count() + claimCount | swapping | claim(cell<<(2*indexBits)|displaced<<indexBits|spare)
}

func (c claim) won() claim  { return c.count() | c>>indexBits&indexMask }
func (c claim) lost() claim { return c.count() | c&indexMask }

// finish completes the claim of the writer of h, the head of the cell at index,
// if that writer has not.
func (m *mapping) finish(index int, h head) {
	if h == 0 || h.writer() >= MaxProcesses {
		return
	}
	word := &m.slots[h.writer()].claim
	c := claim(word.Load())
	// The head is read again in case the writer has since got this buffer back.
	if c&swapping != 0 && c.cell() == index && c.spare(0) == h.buffer(index) && head(m.cells[index].head.Load()) == h {
		word.CompareAndSwap(uint64(c), uint64(c.won()))
	}
}

// inherit settles whatever the last owner of m's slot left undone.
func (m *mapping) inherit() {
	word := &m.slots[m.slot].claim
	if c := claim(word.Load()); c&swapping != 0 && c.cell() < MaxCells {
		m.finish(c.cell(), head(m.cells[c.cell()].head.Load()))
		word.CompareAndSwap(uint64(c), uint64(c.lost()))
	}
}

// load copies the record of the cell at index into r, if it has one for key.
func (m *mapping) load(index int, key uint64, r *record.Record) (head, error) {
	word := &m.cells[index].head
	for {
		h := head(word.Load())
		if h == 0 {
			return h, nil
		}
		if h.buffer(index) >= buffers {
			return h, errDamaged
		}
		// r is left alone until the copy is known to be whole.
		copied := m.copies.Get().(*buffer)
		b := &m.buffers[h.buffer(index)]
		copied.key, copied.checksum = b.key, b.checksum
		data := copied.of(copied.data[:])
		copy(data, b.data[:])
		fence()
		moved, whole := head(word.Load()) != h, copied.matches(data)
		if !moved && whole && copied.key == key {
			r.Decode(data)
		}
		m.copies.Put(copied)
		switch {
		case moved:
		case whole:
			return h, nil
		default:
			return h, errDamaged
		}
	}
}

// swap stores data in the cell at index if its head is still from.
func (m *mapping) swap(index int, key uint64, data []byte, from head) (head, bool, error) {
	word := &m.cells[index].head
	if from.buffer(index) >= buffers {
		return 0, false, errDamaged
	}
	old := &m.buffers[from.buffer(index)]
	same := from != 0 && old.key == key && bytes.Equal(old.of(old.data[:]), data)
	fence()
	if head(word.Load()) != from {
		return 0, false, nil
	}
	if same {
		return from, true, nil
	}

	m.writing.Lock()
	defer m.writing.Unlock()
	// Another goroutine may have swapped this cell meanwhile, and made its buffer the spare.
	if m.left || head(word.Load()) != from {
		return 0, false, nil
	}
	mine := &m.slots[m.slot].claim
	c := claim(mine.Load())
	spare := c.spare(m.slot)
	if spare >= buffers || spare == from.buffer(index) {
		return 0, false, errDamaged
	}
	b := &m.buffers[spare]
	b.key = key
	b.put(b.data[:], data)

	m.finish(index, from)
	c = c.begin(index, from.buffer(index), spare)
	mine.Store(uint64(c))
	to := from.next(m.slot, spare)
	if !word.CompareAndSwap(uint64(from), uint64(to)) {
		mine.Store(uint64(c.lost()))
		return 0, false, nil
	}
	mine.Store(uint64(c.won()))
	return to, true, nil
}

// fence keeps earlier plain loads ahead of later atomic ones. On amd64 loads
// are never reordered.
func fence() {
	if runtime.GOARCH != "amd64" {
		var word atomic.Uint32
		word.Store(1)
	}
}
