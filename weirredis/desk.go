package weirredis

import (
	"sync"

	"github.com/weir/weir/internal/policy"
)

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
