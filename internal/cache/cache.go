// Package cache keeps last-known-good answers where every process can find them.
//
// A [Store] holds bytes under a [Key]. [Files] is the Store in the state folder, and
// package weirredis has the one on Redis. [Tier] wraps either for use as a fallback.
//
// A Store knows nothing of what it holds. Whatever decides who may be given an entry,
// the credential above all, must be part of its Key.
package cache

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"time"
)

// MaxValue is the size of the largest value that a Store takes.
const MaxValue = 2 << 20

// ErrTooLarge is what Put returns for a value over MaxValue.
var ErrTooLarge = errors.New("the answer is too large to keep")

// Store holds entries for all the processes that share it, up to a bound of its
// own. It is safe for concurrent use, and never waits for another process.
type Store interface {
	// Get returns the entry under k, if there is one at most maxAge old. Any
	// error counts as a miss.
	Get(k Key, maxAge time.Duration) (Entry, bool)
	// Put atomically replaces the entry under k, which expires after ttl. An error
	// deserves a warning, but must never fail a call.
	Put(k Key, value []byte, ttl time.Duration) error
}

// Entry is a value, and when it was stored.
type Entry struct {
	Value  []byte
	Stored time.Time
}

// Age returns how old e is. It is never negative, even if the clock was set back.
func (e Entry) Age() time.Duration { return max(time.Since(e.Stored), 0) }

// Key identifies an entry. It is a hash, so it can be made from secrets.
type Key [sha256.Size]byte

// NewKey returns the key of parts, in order. By convention the first part says
// what kind of entry it is.
func NewKey(parts ...string) Key {
	h := sha256.New()
	var length [8]byte
	for _, part := range parts {
		// The lengths keep ("ab", "c") apart from ("a", "bc").
		binary.BigEndian.PutUint64(length[:], uint64(len(part)))
		h.Write(length[:])
		_, _ = io.WriteString(h, part) // writing to a hash cannot fail
	}
	return Key(h.Sum(nil))
}

// With returns a key derived from k and parts, as a path is from its folder.
func (k Key) With(parts ...string) Key {
	return NewKey(append([]string{string(k[:])}, parts...)...)
}

// String returns k in hexadecimal.
func (k Key) String() string { return hex.EncodeToString(k[:]) }
