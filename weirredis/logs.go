package weirredis

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// A log is a Redis stream, whose IDs are a time in milliseconds and a sequence number.
// A cursor is that time in nanoseconds, plus the sequence number.
const perMillisecond = uint64(time.Millisecond)

// maxPrivate is how many events a process keeps from times without Redis.
const maxPrivate = 256

// logs holds the entries that Redis does not have.
type logs struct {
	mu     sync.Mutex
	unsent map[state.Log]*backlog
	// private is the events from times without Redis. They are never sent, since
	// the alarms among them have been delivered already.
	private []state.Entry

	denied atomic.Bool // Redis does not let this user append

	recent recentMinutes
}

// recentFor is how much of the log of minutes a process keeps. It covers what alarms read.
const recentFor = 20 * time.Minute

// recentMinutes is a process's copy of the end of the log of minutes. Alarms read that every
// few seconds, and a log only grows at its end, so no entry needs to be fetched twice.
type recentMinutes struct {
	mu      sync.Mutex
	epoch   string // the link's, when the copy was begun
	entries []state.Entry
}

// since returns the entries after from, which must be within recentFor.
func (r *recentMinutes) since(p *process, from state.Cursor) []state.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.epoch != p.epoch() {
		r.epoch, r.entries = p.epoch(), nil
	}
	after := func(c state.Cursor) []state.Entry {
		return r.entries[sort.Search(len(r.entries), func(i int) bool { return r.entries[i].Next > c }):]
	}
	next := p.recentStart()
	if r.entries = after(next); len(r.entries) > 0 {
		next = r.entries[len(r.entries)-1].Next
	}
	r.entries = append(r.entries, p.readLog(state.MinuteLog, next)...)
	return slices.Clone(after(from))
}

func (p *process) recentStart() state.Cursor { return p.Seek(state.MinuteLog, p.now().Add(-recentFor)) }

// backlog is the entries of one log that have yet to be sent.
type backlog struct {
	entries [][]byte
	bytes   int
	usual   int // the mean size of recent entries, which turns the log's size into a count
	// overflowed says that its oldest entries were dropped, as it alone fills the log.
	overflowed bool
}

func (p *process) logKey(l state.Log) string { return p.key(fmt.Sprint("log", int(l))) }

func (p *process) Append(l state.Log, entry []byte) {
	if len(entry) == 0 || len(entry) > state.MaxEntry {
		return
	}
	g := &p.logs
	g.mu.Lock()
	defer g.mu.Unlock()
	if l == state.EventLog && (!p.up() || g.denied.Load()) {
		now := p.now()
		g.private = append(g.private, state.Entry{Next: state.Cursor(now), At: now, Data: bytes.Clone(entry)})
		g.private = g.private[max(len(g.private)-maxPrivate, 0):]
		return
	}
	p.flushDue.Within(tick)
	if g.unsent == nil {
		g.unsent = map[state.Log]*backlog{}
	}
	b := cmp.Or(g.unsent[l], &backlog{usual: len(entry)})
	g.unsent[l], b.usual = b, max((7*b.usual+len(entry))/8, 1)
	for b.entries, b.bytes = append(b.entries, bytes.Clone(entry)), b.bytes+len(entry); b.bytes > l.Size(); {
		b.entries, b.bytes, b.overflowed = b.entries[1:], b.bytes-len(b.entries[0]), true
	}
}

// send appends the unsent entries. If it fails they are lost, rather than risk
// an alarm that is delivered twice.
func (g *logs) send(p *process) {
	batch := map[state.Log]backlog{}
	g.mu.Lock()
	for l, b := range g.unsent {
		if len(b.entries) > 0 {
			batch[l], *b = *b, backlog{usual: b.usual}
		}
	}
	g.mu.Unlock()
	for l, b := range batch {
		key := p.logKey(l)
		_, err := askOptional(p.link, key, p.bulk(), p.pipelined(func(ctx context.Context, pipe redis.Pipeliner) {
			for _, entry := range b.entries {
				pipe.XAdd(ctx, &redis.XAddArgs{Stream: key, MaxLen: int64(l.Size() / b.usual), Approx: true, Values: []any{"d", entry}})
			}
			if b.overflowed { // Anything older would be followed by a gap.
				pipe.XTrimMaxLen(ctx, key, int64(len(b.entries)))
			}
			pipe.Expire(ctx, key, keyTTL)
		}))
		if isDenied(err) && !g.denied.Swap(true) {
			p.log.Warn("this Redis user may not use streams, so there is no history, and events stay in the process that had them", "cause", err)
		}
	}
}

func (*process) Seek(_ state.Log, at policy.Instant) state.Cursor {
	return state.Cursor(uint64(max(at, 0)) / perMillisecond * perMillisecond)
}

// readLog returns the entries that Redis holds from a position on.
func (p *process) readLog(l state.Log, from state.Cursor) (all []state.Entry) {
	key := p.logKey(l)
	messages, _ := askOptional(p.link, key, p.bulk(), func(ctx context.Context) ([]redis.XMessage, error) {
		return p.client.XRange(ctx, key, fmt.Sprint(uint64(from)/perMillisecond, "-", uint64(from)%perMillisecond), "+").Result()
	})
	for _, message := range messages {
		var ms, seq uint64
		data, ok := message.Values["d"].(string)
		if _, err := fmt.Sscanf(message.ID, "%d-%d", &ms, &seq); ok && err == nil {
			at := ms * perMillisecond
			all = append(all, state.Entry{Next: state.Cursor(at + seq + 1), At: policy.Instant(at), Data: []byte(data)})
		}
	}
	return all
}

func (p *process) Entries(l state.Log, from state.Cursor) []state.Entry {
	p.flush()
	if l == state.MinuteLog && from > p.recentStart() {
		return p.logs.recent.since(p, from)
	}
	all := p.readLog(l, from)
	if l != state.EventLog {
		return all
	}

	p.logs.mu.Lock()
	defer p.logs.mu.Unlock()
	for _, e := range p.logs.private {
		if e.Next > from {
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b state.Entry) int { return cmp.Compare(a.Next, b.Next) })
	return all
}
