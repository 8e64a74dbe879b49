// Package cachetest is the suite that every cache.Store passes.
package cachetest

import (
	"bytes"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/cache"
)

// Pair returns two stores that share one empty cache, as two processes would.
type Pair func(t *testing.T) (a, b cache.Store)

// Run tests the stores that pair makes. It uses the real clock, since a Redis
// server cannot be put on a simulated one.
func Run(t *testing.T, pair Pair) {
	for name, test := range map[string]func(t *testing.T, a, b cache.Store){
		"EntryIsShared":            entryIsShared,
		"OtherKeyMisses":           otherKeyMisses,
		"LaterPutWins":             laterPutWins,
		"ReaderBoundsTheAge":       readerBoundsTheAge,
		"EntryExpires":             entryExpires,
		"TooLargeKeepsTheOldEntry": tooLargeKeepsTheOldEntry,
		"RacingWritesAreNeverTorn": racingWritesAreNeverTorn,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t)
			test(t, a, b)
		})
	}
}

const forever = time.Duration(1<<63 - 1)

func key() cache.Key { return cache.NewKey("test") }

func put(t *testing.T, s cache.Store, value []byte, ttl time.Duration) {
	t.Helper()
	if err := s.Put(key(), value, ttl); err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, s cache.Store, value []byte) cache.Entry {
	t.Helper()
	e, ok := s.Get(key(), forever)
	if !ok || !bytes.Equal(e.Value, value) {
		t.Fatalf("Get = %.20q, %v; want %.20q", e.Value, ok, value)
	}
	return e
}

func entryIsShared(t *testing.T, a, b cache.Store) {
	for _, value := range [][]byte{nil, []byte("\x00\xff\r\n"), make([]byte, cache.MaxValue)} {
		before := time.Now().Add(-time.Second)
		put(t, a, value, forever)
		if e := want(t, b, value); e.Stored.Before(before) || time.Until(e.Stored) > time.Second {
			t.Errorf("stored at %v, which is not now", e.Stored)
		}
	}
}

func otherKeyMisses(t *testing.T, a, b cache.Store) {
	put(t, a, []byte("mine"), time.Hour)
	if e, ok := b.Get(key().With(""), forever); ok {
		t.Errorf("another key found %q", e.Value)
	}
}

func laterPutWins(t *testing.T, a, b cache.Store) {
	put(t, a, []byte("the first"), time.Hour)
	put(t, b, []byte("second"), time.Hour)
	want(t, a, []byte("second"))
}

func readerBoundsTheAge(t *testing.T, a, b cache.Store) {
	put(t, a, []byte("old"), time.Hour)
	time.Sleep(30 * time.Millisecond)
	if _, ok := b.Get(key(), time.Millisecond); ok {
		t.Error("an entry over the age was returned")
	}
	want(t, b, []byte("old")) // another reader may allow more
}

func entryExpires(t *testing.T, a, b cache.Store) {
	put(t, a, []byte("brief"), time.Millisecond)
	time.Sleep(30 * time.Millisecond)
	if _, ok := b.Get(key(), forever); ok {
		t.Error("an entry outlived its time to live")
	}
}

func tooLargeKeepsTheOldEntry(t *testing.T, a, b cache.Store) {
	put(t, a, []byte("good"), time.Hour)
	if err := a.Put(key(), make([]byte, cache.MaxValue+1), time.Hour); !errors.Is(err, cache.ErrTooLarge) {
		t.Errorf("Put = %v; want ErrTooLarge", err)
	}
	want(t, b, []byte("good"))
}

func racingWritesAreNeverTorn(t *testing.T, a, b cache.Store) {
	value := func(n byte) []byte { return bytes.Repeat([]byte{n}, 10_000*(int(n)+1)) }
	var wg sync.WaitGroup
	for n, s := range []cache.Store{a, b, a, b} {
		wg.Go(func() {
			for range 25 {
				_ = s.Put(key(), value(byte(n)), time.Hour) // Windows refuses while the file is read
				if e, ok := s.Get(key(), forever); ok && (len(e.Value) == 0 || !bytes.Equal(e.Value, value(e.Value[0]))) {
					t.Errorf("read %d bytes that nobody wrote", len(e.Value))
				}
			}
		})
	}
	wg.Wait()
	if _, ok := a.Get(key(), forever); !ok {
		t.Error("no write survived")
	}
}
