package weirredis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
)

// Alarms and views list every cell every few seconds, and most cells are idle. So a process
// keeps what it last listed, and reads again only what may have changed. The index tells it
// which: whoever changes a hash also renews its time there (see flush.go).

const (
	// settledAfter is how long after its time in the index a hash may still change without
	// that time being renewed.
	settledAfter = renewEvery + tick + bulkTimeout
	// listingLife is how often everything is read afresh, in case a process was killed
	// between a change and its renewal.
	listingLife = 15 * time.Minute
)

// listing is a process's copy of one index, and of the hashes in it.
type listing struct {
	mu      sync.Mutex
	began   time.Time      // when it was last empty
	epoch   string         // the link's, at that time
	updated policy.Instant // when its last update started
	hashes  map[string]listedHash
}

type listedHash struct {
	used   policy.Instant // its time in the index
	fields map[string]string
}

// list returns the counter sets of an index as they stand in Redis or, if that is
// down, those that this process holds.
func (p *process) list(in index) []*counterSet {
	p.flush()
	all, _, err := p.listSent(in)
	if err != nil {
		return p.held(in)
	}
	return all
}

// listSent is list without what this process has yet to send. It also returns the names in
// the index whose hashes have expired or are damaged.
func (p *process) listSent(in index) (all []*counterSet, unreadable []string, _ error) {
	p.mu.Lock()
	l := p.listings[in]
	if l == nil {
		l = new(listing)
		p.listings[in] = l
	}
	p.mu.Unlock()

	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.update(p, p.key(in.name)); err != nil {
		l.hashes = nil
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(l.hashes)) {
		if s := listedCounterSet(p, in, l.hashes[name].fields); s != nil {
			s.used.Store(int64(time.Duration(l.hashes[name].used).Truncate(time.Second)))
			all = append(all, s)
		} else {
			unreadable = append(unreadable, name)
		}
	}
	return all, unreadable, nil
}

// update brings l up to date with the index at key.
func (l *listing) update(p *process, key string) error {
	if l.hashes == nil || time.Since(l.began) > listingLife || l.epoch != p.epoch() {
		l.began, l.epoch, l.updated, l.hashes = time.Now(), p.epoch(), 0, map[string]listedHash{}
	}
	started, unsettled := p.now(), l.updated.Add(-settledAfter)
	members, total, err := p.readIndex(key, unsettled)
	for name, used := range members {
		l.hashes[name] = listedHash{used: used}
	}
	if err == nil && total != len(l.hashes) { // Some have been evicted, or were added with old times.
		members, _, err = p.readIndex(key, 0)
		maps.DeleteFunc(l.hashes, func(name string, _ listedHash) bool { _, stays := members[name]; return !stays })
		for name, used := range members {
			if l.hashes[name].used != used {
				l.hashes[name] = listedHash{used: used}
			}
		}
	}
	if err != nil {
		return err
	}
	l.updated = started
	return l.readHashes(p, key)
}

// readHashes reads the fields of each hash that lacks them.
func (l *listing) readHashes(p *process, indexKey string) error {
	var names []string
	for name, h := range l.hashes {
		if h.fields == nil {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	replies := make([]*redis.MapStringStringCmd, len(names))
	err := p.pipeline(indexKey, func(ctx context.Context, pipe redis.Pipeliner) {
		for i, name := range names {
			replies[i] = pipe.HGetAll(ctx, name)
		}
	})
	if err != nil {
		return err
	}
	for i, name := range names {
		l.hashes[name] = listedHash{l.hashes[name].used, replies[i].Val()}
	}
	return nil
}

// readIndex returns the members of the index at key that have been used since a time, and
// how many it has in all.
func (p *process) readIndex(key string, since policy.Instant) (used map[string]policy.Instant, total int, _ error) {
	replies, err := ask(p.link, key, p.timeout, func(ctx context.Context) ([]redis.Cmder, error) {
		return p.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.ZRangeByScoreWithScores(ctx, key, &redis.ZRangeBy{Min: strconv.FormatFloat(scoreOf(since), 'f', -1, 64), Max: "+inf"})
			pipe.ZCard(ctx, key)
			return nil
		})
	})
	if err != nil {
		return nil, 0, err
	}
	used = map[string]policy.Instant{}
	for _, z := range replies[0].(*redis.ZSliceCmd).Val() {
		used[fmt.Sprint(z.Member)] = policy.Instant(z.Score * float64(time.Second))
	}
	return used, int(replies[1].(*redis.IntCmd).Val()), nil
}

// scoreOf returns a time as an index holds it.
func scoreOf(t policy.Instant) float64 { return time.Duration(t).Seconds() }

// evictCells cuts the cells down to the size of their index.
func (p *process) evictCells() {
	all, unreadable, err := p.listSent(cellIndex)
	if err != nil {
		return
	}
	victims, cells := unreadable, make([]state.Candidate, len(all))
	for i, s := range all {
		cells[i] = state.Candidate{Index: i, Used: s.Used()}
	}
	for _, i := range state.Evictions(cells, max(len(all)-cellIndex.size, 0), func(i int, r *record.Record) { all[i].cell.Load(r, 0) }) {
		victims = append(victims, all[i].name)
	}
	indexKey := p.key(cellIndex.name)
	_ = p.pipeline(indexKey, func(ctx context.Context, pipe redis.Pipeliner) { // Failing that, the next new cell does.
		for _, name := range victims {
			pipe.ZRem(ctx, indexKey, name)
			pipe.Unlink(ctx, name)
		}
	})
}
