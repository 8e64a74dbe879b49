package cache

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// warnEvery is the shortest time between two of a Tier's warnings. A full disk
// fails every write, and must not flood the log.
const warnEvery = 10 * time.Minute

// Tier is the cache as a step in a chain of fallbacks: it stores the answers of
// a healthy dependency, and gives them back while they are recent enough.
//
// A Tier is a [Store] that logs its own failures, so a caller can ignore them
// and no call fails because of the cache. It is safe for concurrent use.
type Tier struct {
	store    Store
	log      *slog.Logger
	warnedAt atomic.Int64 // the last warning, in Unix nanoseconds
}

// NewTier returns a Tier that keeps its answers in store, and warns on log.
func NewTier(store Store, log *slog.Logger) *Tier {
	return &Tier{store: store, log: log}
}

// Get returns the answer under k, if there is one at most staleFor old.
func (t *Tier) Get(k Key, staleFor time.Duration) (Entry, bool) {
	return t.store.Get(k, staleFor)
}

// Put stores an answer under k for staleFor. A failure is logged, except for
// [ErrTooLarge], which is no fault of the store. The error is returned only for
// a caller whose next step depends on the answer being there.
func (t *Tier) Put(k Key, answer []byte, staleFor time.Duration) error {
	err := t.store.Put(k, answer, staleFor)
	if err != nil && !errors.Is(err, ErrTooLarge) {
		t.Warn(err)
	}
	return err
}

// Warn logs that an answer was not stored because of err, unless t has warned
// within the last ten minutes. Call it for a failure that comes before Put, such
// as a value that cannot be encoded.
func (t *Tier) Warn(err error) {
	last, now := t.warnedAt.Load(), time.Now().UnixNano()
	if now-last > int64(warnEvery) && t.warnedAt.CompareAndSwap(last, now) {
		t.log.Warn("answers are not being kept for the cache tier: " + err.Error())
	}
}

// Ago formats the age of an entry for people, as in "5 minutes ago".
func Ago(age time.Duration) string {
	var stored time.Time
	return humanize.RelTime(stored, stored.Add(max(age, time.Second)), "ago", "")
}
