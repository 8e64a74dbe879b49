package engine

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// book holds the ledgers of one [state.Book] that this process has used.
type book struct {
	store  state.Store
	which  state.Book
	byName sync.Map // of *watch.TrackedLedger
	opened atomic.Uint64
}

// get takes no lock for a name that it has seen lately.
func (b *book) get(name string) *watch.TrackedLedger {
	if a, ok := b.byName.Load(name); ok {
		return a.(*watch.TrackedLedger)
	}
	if b.opened.Add(1)%uint64(b.which.Size()) == 0 {
		b.byName.Clear()
	}
	a := &watch.TrackedLedger{Ledger: b.store.Ledger(b.which, name)}
	b.byName.Store(name, a)
	return a
}

// touch returns the ledger of that name, ready to be added to.
func (b *book) touch(name string) state.Ledger {
	a := b.get(name)
	a.Touch(b.store.Now())
	return a.Ledger
}
