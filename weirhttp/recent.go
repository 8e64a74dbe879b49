package weirhttp

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// maxRecent bounds the entries of a [recent].
const maxRecent = 1024

// recent is a small map whose entries expire. Its zero value is empty, and it is safe for
// concurrent use.
type recent[K comparable, V any] struct {
	// lastExpiry is when the last entry expires, in Unix nanoseconds. It lets healthy calls
	// do without a lock, and without working out a key.
	lastExpiry atomic.Int64

	mu      sync.Mutex
	entries map[K]recentEntry[V]
}

type recentEntry[V any] struct {
	value  V
	expiry time.Time
}

// isEmpty reports whether there is certainly nothing to find at now.
func (r *recent[K, V]) isEmpty(now time.Time) bool { return now.UnixNano() >= r.lastExpiry.Load() }

// put keeps value for ttl. If the map is full of live entries, it does nothing.
func (r *recent[K, V]) put(key K, value V, ttl time.Duration) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[K]recentEntry[V]{}
	}
	if delete(r.entries, key); len(r.entries) >= maxRecent {
		maps.DeleteFunc(r.entries, func(_ K, e recentEntry[V]) bool { return !now.Before(e.expiry) })
	}
	if len(r.entries) < maxRecent {
		r.entries[key] = recentEntry[V]{value, now.Add(ttl)}
		r.lastExpiry.Store(max(r.lastExpiry.Load(), now.Add(ttl).UnixNano()))
	}
}

func (r *recent[K, V]) get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.findLocked(key)
}

// take is get, and also removes the entry.
func (r *recent[K, V]) take(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.entries, key)
	return r.findLocked(key)
}

func (r *recent[K, V]) findLocked(key K) (value V, ok bool) {
	if e := r.entries[key]; time.Now().Before(e.expiry) {
		return e.value, true
	}
	return value, false
}
