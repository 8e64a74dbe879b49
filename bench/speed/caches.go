package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/cache/similar"
)

const answerSize = 2000

var errMiss = errors.New("an entry was not found")

func question(i int) string { return fmt.Sprintf("How do I fix error %d in my HTTP client?", i) }

func answerKey(i int) cache.Key { return cache.NewKey("answer", question(i)) }

// filled returns a cache that holds the answers to so many questions.
func (b *bench) filled(entries int) cache.Store {
	s := cache.OpenFiles(b.TempDir())
	for i := range entries {
		b.Check(s.Put(answerKey(i), []byte(b.source[i:i+answerSize]), time.Hour))
	}
	return s
}

func (b *bench) cacheRead(entries int) contender {
	s := b.filled(entries)
	return local("cache", func() error {
		if _, ok := s.Get(answerKey(rand.N(entries)), time.Hour); !ok {
			return errMiss
		}
		return nil
	})
}

func (b *bench) cacheWrite(entries int) contender {
	s, answer := b.filled(entries), []byte(b.source[:answerSize])
	return local("cache", func() error { return s.Put(answerKey(rand.N(entries)), answer, time.Hour) })
}

func (b *bench) similarRead(entries int) contender {
	s, scope := b.filled(entries), cache.NewKey("scope")
	for i := range entries {
		b.Check(similar.Remember(s, scope, question(i), answerKey(i), time.Hour))
	}
	return local("similar", func() error {
		if _, ok := similar.Find(s, scope, question(rand.N(entries))+" Thanks!", time.Hour); !ok {
			return errMiss
		}
		return nil
	})
}
