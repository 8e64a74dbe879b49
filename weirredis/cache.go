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
	stored, _ := askOptional(a.link, key, a.timeout, func(ctx context.Context) ([]byte, error) {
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
	key, indexKey := a.cacheKey("answer:"+k.String()), a.indexKey(class)

	if err := a.set(key, a.withTime(value), min(max(keep, time.Millisecond), policy.Forever)); err != nil {
		return err
	}
	var trim *redis.Cmd
	_, err := askOptional(a.link, key, a.bulk(), makingRoom(a.link, a.pipelined(func(ctx context.Context, pipe redis.Pipeliner) {
		pipe.ZAdd(ctx, indexKey, redis.Z{Score: scoreOf(a.now()), Member: key})
		pipe.Expire(ctx, indexKey, min(max(keep, keyTTL), policy.Forever))
		trim = pipe.Eval(ctx, trimScript, []string{indexKey}, room)
	})))
	if err == nil {
		a.evict(trim)
	}
	return err
}

func (a answerCache) indexKey(class int) string { return a.cacheKey("a" + strconv.Itoa(class)) }

// reserve is the most memory that the cache leaves free for the state, which needs less.
const reserve = 64 << 20

// setScript is SET with a time to live in milliseconds. On a Redis that never evicts, it
// refuses to use the last quarter of the memory, or the last ARGV[3] bytes if that is less.
// A user who may not ask about memory finds the limit by reaching it.
var setScript = redis.NewScript(`
local info = redis.pcall('INFO', 'memory')
if type(info) == 'string' and info:find('maxmemory_policy:noeviction') then
	local used, most = tonumber(info:match('used_memory:(%d+)')), tonumber(info:match('maxmemory:(%d+)'))
	if most > 0 and used + #ARGV[1] > most - math.min(most / 4, tonumber(ARGV[3])) then
		return redis.error_reply('OOM Redis is nearly at its maxmemory, and the rest is kept for the shared state')
	end
end
return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])`)

// set stores an entry, in place of the oldest ones if Redis has no room. It makes room only
// once, so that one answer that could never fit does not cost all the others.
func (a answerCache) set(key string, stored []byte, keep time.Duration) error {
	_, err := askOptional(a.link, key, a.bulk(), func(ctx context.Context) (struct{}, error) {
		set := func() error {
			return setScript.Run(ctx, a.client, []string{key}, stored, keep.Milliseconds(), reserve).Err()
		}
		err := set()
		if isFull(err) && a.dropOldest(ctx) {
			err = set()
		}
		return struct{}{}, err
	})
	return err
}

// popScript takes the oldest quarter out of a sorted set, and returns it.
const popScript = `
local last = math.ceil(redis.call('ZCARD', KEYS[1]) / 4) - 1
local old = redis.call('ZRANGE', KEYS[1], 0, last)
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, last)
return old`

// dropOldest deletes the oldest quarter of the entries, and reports whether there were any.
// It uses the client directly, since a full Redis may have taken the link down.
func (a answerCache) dropOldest(ctx context.Context) (dropped bool) {
	for class := range classes {
		keys, _ := a.client.Eval(ctx, popScript, []string{a.indexKey(class)}).StringSlice() // none on any error
		_, _ = a.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {                   // They expire in any case.
			for _, key := range keys {
				pipe.Del(ctx, key)
			}
			return nil
		})
		dropped = dropped || len(keys) > 0
	}
	return dropped
}

// The classes go up by fours, from smallestClass to [cache.MaxValue].
const (
	smallestClass = cache.MaxValue >> (2 * (classes - 1))
	classes       = 5
)
