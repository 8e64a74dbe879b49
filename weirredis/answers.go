package weirredis

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/policy"
)

// answers is the [cache.Store]. An entry is a dated string.
type answers struct{ *member }

func (a answers) Get(k cache.Key, maxAge time.Duration) (cache.Entry, bool) {
	key := a.key("answer:" + k.String())
	stored, _ := ask(a.link, key, a.timeout, func(ctx context.Context) ([]byte, error) {
		return a.client.Get(ctx, key).Bytes()
	})
	value, age, ok := a.undated(stored)
	if !ok || age > maxAge {
		return cache.Entry{}, false
	}
	return cache.Entry{Value: value, Stored: time.Now().Add(-age)}, true
}

func (a answers) Put(k cache.Key, value []byte, keep time.Duration) error {
	if len(value) > cache.MaxValue {
		return cache.ErrTooLarge
	}
	// Entries are listed by size class, each with an equal share of the bytes, so
	// that a count bounds them all.
	class := 0
	for size := len(value); size > smallestClass; size = (size + 3) / 4 {
		class++
	}
	room := min(cache.MaxBytes/classes/(smallestClass<<(2*class)), cache.MaxEntries)
	key, index := a.key("answer:"+k.String()), a.key(field('a', class))

	var trim *redis.Cmd
	err := a.pipeline(key, func(ctx context.Context, p redis.Pipeliner) {
		p.Set(ctx, key, a.dated(value), min(max(keep, time.Millisecond), policy.Forever))
		p.ZAdd(ctx, index, redis.Z{Score: time.Duration(a.now()).Seconds(), Member: key})
		p.Expire(ctx, index, min(max(keep, idleLife), policy.Forever))
		trim = p.Eval(ctx, trimScript, []string{index}, room)
	})
	if err == nil {
		a.evict(trim)
	}
	return err
}

// The classes go up by fours, from smallestClass to [cache.MaxValue].
const (
	smallestClass = cache.MaxValue >> (2 * (classes - 1))
	classes       = 5
)
