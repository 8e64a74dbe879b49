package weirredis

import (
	"sync"

	"github.com/weir/weir/internal/policy/record"
)

// desk is room to work on records, which are large.
type desk struct{ base, mine, theirs record.Record }

var desks = sync.Pool{New: func() any { return new(desk) }}

// newDesk returns a desk with base and mine laid out. The caller must clear it.
func newDesk(base, mine []byte) *desk {
	d := desks.Get().(*desk)
	d.base.Decode(base)
	d.mine.Decode(mine)
	return d
}

func (d *desk) clear() { desks.Put(d) }
