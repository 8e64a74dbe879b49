// Package cache keeps last-known-good answers where every process can find them.
//
// A [Store] knows nothing of what it holds. Whatever decides who may be given an
// entry, the credential above all, belongs in its [Key].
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
	// fault is a miss.
	Get(k Key, maxAge time.Duration) (Entry, bool)
	// Put replaces the entry under k, whole or not at all, and keeps it for at
	// most keep. Its error is worth a warning, and never a failed call.
	Put(k Key, value []byte, keep time.Duration) error
}

// Entry is a value, and when it was stored.
type Entry struct {
	Value  []byte
	Stored time.Time
}

// Age returns how old e is. It is never negative, though clocks be set back.
func (e Entry) Age() time.Duration { return max(time.Since(e.Stored), 0) }

// Key names an entry, and gives away nothing of what it was made from.
type Key [sha256.Size]byte

// NewKey returns the key of parts, in order. By custom the first says what kind
// of entry it is.
func NewKey(parts ...string) Key {
	h := sha256.New()
	var length [8]byte
	for _, part := range parts {
		// With its length before each part, no two lists have the same bytes.
		binary.BigEndian.PutUint64(length[:], uint64(len(part)))
		h.Write(length[:])
		_, _ = io.WriteString(h, part) // a hash takes everything
	}
	return Key(h.Sum(nil))
}

// With returns the key of parts within k.
func (k Key) With(parts ...string) Key {
	return NewKey(append([]string{string(k[:])}, parts...)...)
}

// String returns k in hexadecimal.
func (k Key) String() string { return hex.EncodeToString(k[:]) }
