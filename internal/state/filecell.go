package state

import (
	"math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
)

// fileCell is a Cell or a CounterSet of a File. A table's row is a cell whose record
// is never used. When the file is replaced or the cell is evicted, a fileCell finds or
// makes its cell again.
type fileCell struct {
	file   *File
	within cellRange
	// identify gives the cell's key and label in a file with that salt. It is nil for
	// a cell that came from a listing, which therefore cannot be found again.
	identify func(salt []byte) (uint64, Label)
	place    atomic.Pointer[place]
}

// place is where a fileCell is at present.
type place struct {
	mapping *mapping
	cell    *cell
	index   int
	key     uint64
	label   Label
	// mask is random, and a Version is the cell's head XOR mask. A version from one
	// place therefore never matches one from another.
	mask uint64
}

func newPlace(m *mapping, index int, key uint64, label Label) *place {
	return &place{m, &m.cells[index], index, key, label, rand.Uint64() | 1<<63}
}

// bind returns c's place in m, or nil if c was listed and has lost its place.
func (c *fileCell) bind(m *mapping) *place {
	if p := c.place.Load(); p != nil && p.mapping == m && p.cell.key.Load() == p.key {
		return p
	}
	if c.identify == nil {
		return nil
	}
	salt := m.salt
	key, label := c.identify(salt[:])
	p := newPlace(m, m.find(c.within, key), key, label)
	m.setLabel(p.index, key, label)
	c.place.Store(p)
	return p
}

func (c *fileCell) Label() Label { return c.place.Load().label }

// Version, Add and Count are on the path of every healthy call, so they do not check
// the file. If it has been cut short they survive the fault, and the next Load
// replaces the file.

func (c *fileCell) Version() Version {
	var err error
	p := c.place.Load()
	defer p.mapping.recoverFault(debug.SetPanicOnFault(true), &err)
	return Version(p.cell.head.Load() ^ p.mask)
}

func (c *fileCell) Add(counter Counter, n uint64) {
	var err error
	p := c.place.Load()
	defer p.mapping.recoverFault(debug.SetPanicOnFault(true), &err)
	p.cell.counters[counter].Add(n)
}

func (c *fileCell) Count(counter Counter) uint64 {
	var err error
	p := c.place.Load()
	defer p.mapping.recoverFault(debug.SetPanicOnFault(true), &err)
	return p.cell.counters[counter].Load()
}

func (c *fileCell) Load(r *record.Record, have Version) (v Version) {
	c.file.use(func(m *mapping) error {
		p := c.bind(m)
		if p == nil {
			v = 0
			return nil
		}
		if v = Version(p.cell.head.Load() ^ p.mask); v == have {
			return nil
		}
		h, err := m.load(p.index, p.key, r)
		v = Version(uint64(h) ^ p.mask)
		return err
	})
	return v
}

func (c *fileCell) Swap(r *record.Record, from Version) (to Version, ok bool) {
	p := c.place.Load()
	err := p.mapping.guard(func() error {
		if p.mapping != c.file.mapping.Load() || p.cell.key.Load() != p.key {
			ok = c.identify == nil // A listed cell that is gone has nothing left to change.
			return nil
		}
		old := head(uint64(from) ^ p.mask)
		if uint64(old) != p.cell.head.Load() {
			return nil
		}
		scratch := p.mapping.copies.Get().(*buffer)
		defer p.mapping.copies.Put(scratch)
		h, swapped, err := p.mapping.swap(p.index, p.key, r.Append(scratch.data[:0]), old)
		// Reading the clock takes time, so only every 16th swap records the use.
		if to, ok = Version(uint64(h)^p.mask), swapped; swapped && h != old && h.swaps()%16 == 1 {
			p.cell.used.Store(time.Now().Unix())
		}
		return err
	})
	if err != nil {
		c.file.abandon(p.mapping, err)
	}
	return to, ok
}

// CounterSet implements [Store].
func (f *File) CounterSet(table Table, name string) CounterSet {
	return f.open(tableCells(table), func(salt []byte) (uint64, Label) { return table.Identify(salt, name) })
}

// CounterSets implements [Store].
func (f *File) CounterSets(table Table) (sets []CounterSet) {
	for _, c := range f.list(tableCells(table)) {
		sets = append(sets, c)
	}
	return sets
}

// visit runs fn on c's place, unless c was listed and has lost it.
func (c *fileCell) visit(fn func(*place)) {
	c.file.use(func(m *mapping) error {
		if p := c.bind(m); p != nil {
			fn(p)
		}
		return nil
	})
}

func (c *fileCell) Name() string { return c.Label().Name() }

func (c *fileCell) Key() uint64 {
	if c.identify != nil {
		c.visit(func(*place) {}) // A new file has new keys.
	}
	return c.place.Load().key
}

func (c *fileCell) Word(w Word) (value uint64) {
	c.visit(func(p *place) { value = p.cell.words[w].Load() })
	return value
}

func (c *fileCell) SwapWord(w Word, from, to uint64) (ok bool) {
	c.visit(func(p *place) { ok = p.cell.words[w].CompareAndSwap(from, to) })
	return ok
}

func (c *fileCell) AppendOnce(l Log, step time.Duration, entry []byte) {
	c.visit(func(p *place) {
		now, lastStep := c.file.Now(), &p.cell.lastSteps[l]
		p.cell.used.Store(int64(now) / int64(time.Second))
		present := int64(now)/int64(step) + 1 // Zero means never.
		// A step far ahead means that the clock has been set back.
		if last := lastStep.Load(); (last < present || last > present+1) && lastStep.CompareAndSwap(last, present) {
			p.mapping.ring(l).append(entry, now)
		}
	})
}

func (c *fileCell) Used() (at policy.Instant) {
	c.visit(func(p *place) { at = policy.Instant(p.cell.used.Load() * int64(time.Second)) })
	return at
}
