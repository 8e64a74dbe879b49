package weirhttp

import (
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// exhaustedFor outlasts the pause before any client's next retry.
	exhaustedFor = 2 * time.Minute
	maxExhausted = 1024
)

// exhausted remembers the requests that have just failed for good. A client that
// retries one gets a single attempt, so that its retries add to weir's and do not
// multiply them. Requests are known by their bytes, since the clients that
// retry most do not mark their retries.
type exhausted struct {
	count atomic.Int64 // of until, so that healthy calls need no lock and no hash

	mu    sync.Mutex
	until map[uint64]time.Time
}

var fingerprintSeed = sync.OnceValue(maphash.MakeSeed)

func (t *target) fingerprint() uint64 {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed())
	for _, part := range [...]string{t.req.Method, t.req.URL.String(), t.id.Account} {
		maphash.WriteComparable(&h, part)
	}
	maphash.WriteComparable(&h, maphash.Bytes(fingerprintSeed(), t.body))
	return h.Sum64()
}

// take reports whether t's request is remembered, and forgets it.
func (e *exhausted) take(t *target, now time.Time) bool {
	if e.count.Load() == 0 {
		return false
	}
	key := t.fingerprint()
	e.mu.Lock()
	defer e.mu.Unlock()
	found := now.Before(e.until[key])
	maps.DeleteFunc(e.until, func(k uint64, until time.Time) bool { return k == key || !now.Before(until) })
	e.count.Store(int64(len(e.until)))
	return found
}

func (e *exhausted) add(t *target, now time.Time) {
	key := t.fingerprint()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.until == nil {
		e.until = make(map[uint64]time.Time)
	}
	if len(e.until) < maxExhausted {
		e.until[key] = now.Add(exhaustedFor)
	}
	e.count.Store(int64(len(e.until)))
}
