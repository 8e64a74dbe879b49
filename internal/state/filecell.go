package state

import (
	"math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy/record"
)

// fileCell is a Cell of a File. It follows its dependency to another place when
// the file is replaced or the cell is evicted.
type fileCell struct {
	file  *File
	shelf shelf
	// identify is nil for a cell that was listed, which cannot follow.
	identify func(salt []byte) (uint64, Label)
	place    atomic.Pointer[place]
}

type place struct {
	table *table
	cell  *cell
	index int
	key   uint64
	label Label
	// mask turns a head into a Version that no other place gives.
	mask uint64
}

func newPlace(t *table, index int, key uint64, label Label) *place {
	return &place{t, &t.cells[index], index, key, label, rand.Uint64() | 1<<63}
}

// bind returns c's place in t, or nil if c was listed and has lost its place.
func (c *fileCell) bind(t *table) *place {
	if p := c.place.Load(); p != nil && p.table == t && p.cell.key.Load() == p.key {
		return p
	}
	if c.identify == nil {
		return nil
	}
	salt := t.salt
	key, label := c.identify(salt[:])
	p := newPlace(t, t.find(c.shelf, key), key, label)
	t.setLabel(p.index, key, label)
	c.place.Store(p)
	return p
}

func (c *fileCell) Label() Label { return c.place.Load().label }

// Version and Add are on the path of every healthy call. They leave a fault for
// the next Load to find.

func (c *fileCell) Version() Version {
	var err error
	p := c.place.Load()
	defer p.table.rescue(debug.SetPanicOnFault(true), &err)
	return Version(p.cell.head.Load() ^ p.mask)
}

func (c *fileCell) Add(counter Counter, n uint64) {
	var err error
	p := c.place.Load()
	defer p.table.rescue(debug.SetPanicOnFault(true), &err)
	p.cell.counters[counter].Add(n)
}

func (c *fileCell) Count(counter Counter) uint64 {
	var err error
	p := c.place.Load()
	defer p.table.rescue(debug.SetPanicOnFault(true), &err)
	return p.cell.counters[counter].Load()
}

func (c *fileCell) Load(r *record.Record, have Version) (v Version) {
	c.file.use(func(t *table) error {
		p := c.bind(t)
		if p == nil {
			v = 0
			return nil
		}
		if v = Version(p.cell.head.Load() ^ p.mask); v == have {
			return nil
		}
		h, err := t.load(p.index, p.key, r)
		v = Version(uint64(h) ^ p.mask)
		return err
	})
	return v
}

func (c *fileCell) Swap(r *record.Record, from Version) (to Version, ok bool) {
	p := c.place.Load()
	err := p.table.guard(func() error {
		if p.table != c.file.table.Load() || p.cell.key.Load() != p.key {
			ok = c.identify == nil // There is nothing left to change.
			return nil
		}
		old := head(uint64(from) ^ p.mask)
		if uint64(old) != p.cell.head.Load() {
			return nil
		}
		scratch := p.table.copies.Get().(*buffer)
		defer p.table.copies.Put(scratch)
		h, swapped, err := p.table.swap(p.index, p.key, r.Append(scratch.data[:0]), old)
		// A busy record changes many times a second, and the clock is not free.
		if to, ok = Version(uint64(h)^p.mask), swapped; swapped && h != old && (h>>(2*indexBits))%16 == 1 {
			p.cell.used.Store(time.Now().Unix())
		}
		return err
	})
	if err != nil {
		c.file.abandon(p.table, err)
	}
	return to, ok
}
