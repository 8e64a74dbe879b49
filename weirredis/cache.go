package weirredis

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/policy"
)

// answerCache is the [cache.Store] on Redis. An entry is a string: the time at which
// it was stored, and then its value.
type answerCache struct{ *process }

func (a answerCache) Get(k cache.Key, maxAge time.Duration) (cache.Entry, bool) {
	key := a.cacheKey("answer:" + k.String())
	stored, _ := ask(a.link, key, a.timeout, func(ctx context.Context) ([]byte, error) {
		return a.client.Get(ctx, key).Bytes()
	})
	value, age, ok := a.splitTime(stored)
	if !ok || age > maxAge {
		return cache.Entry{}, false
	}
	return cache.Entry{Value: value, Stored: time.Now().Add(-age)}, true
}

func (a answerCache) Put(k cache.Key, value []byte, keep time.Duration) error {
	if len(value) > cache.MaxValue {
		return cache.ErrTooLarge
	}
	// Redis can trim an index by count but not by bytes. So there is an index for each
	// class of sizes, each with an equal share of the bytes, which gives it a count.
	class := 0
	for size := len(value); size > smallestClass; size = (size + 3) / 4 {
		class++
	}
	room := min(cache.MaxBytes/classes/(smallestClass<<(2*class)), cache.MaxEntries)
	key, indexKey := a.cacheKey("answer:"+k.String()), a.cacheKey("a"+strconv.Itoa(class))

	var trim *redis.Cmd
	err := a.pipeline(key, func(ctx context.Context, pipe redis.Pipeliner) {
		pipe.Set(ctx, key, a.withTime(value), min(max(keep, time.Millisecond), policy.Forever))
		pipe.ZAdd(ctx, indexKey, redis.Z{Score: time.Duration(a.now()).Seconds(), Member: key})
		pipe.Expire(ctx, indexKey, min(max(keep, keyTTL), policy.Forever))
		trim = pipe.Eval(ctx, trimScript, []string{indexKey}, room)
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
