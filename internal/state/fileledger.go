package state

import (
	"time"

	"github.com/weir/weir/internal/policy"
)

// shelf is a stretch of a table's cells. The ledgers of a book are cells whose
// records are never used, on a shelf of their own.
type shelf struct{ first, size int }

var dependencies = shelf{0, MaxCells}

func (b Table) shelf() shelf {
	s := shelf{MaxCells, b.Size()}
	for earlier := range b {
		s.first += earlier.Size()
	}
	return s
}

// CounterSet implements [Store].
func (f *File) CounterSet(b Table, name string) CounterSet {
	return f.open(b.shelf(), func(salt []byte) (uint64, Label) { return b.Identify(salt, name) })
}

// CounterSets implements [Store].
func (f *File) CounterSets(b Table) (ledgers []CounterSet) {
	for _, c := range f.list(b.shelf()) {
		ledgers = append(ledgers, c)
	}
	return ledgers
}

// visit runs fn on c's place, unless c was listed and has lost it.
func (c *fileCell) visit(fn func(*place)) {
	c.file.use(func(t *table) error {
		if p := c.bind(t); p != nil {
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
		now, mark := c.file.Now(), &p.cell.marks[l]
		p.cell.used.Store(int64(now) / int64(time.Second))
		present := int64(now)/int64(step) + 1 // Zero is none.
		// A mark far ahead means that the clock has been set back.
		if last := mark.Load(); (last < present || last > present+1) && mark.CompareAndSwap(last, present) {
			p.table.ring(l).append(entry, now)
		}
	})
}

func (c *fileCell) Used() (at policy.Instant) {
	c.visit(func(p *place) { at = policy.Instant(p.cell.used.Load() * int64(time.Second)) })
	return at
}
