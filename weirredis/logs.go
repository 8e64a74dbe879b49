package weirredis

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// A log is a stream. A cursor is the millisecond of an entry's id, as an Instant,
// plus the id's sequence number.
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
}

type backlog struct {
	entries [][]byte
	bytes   int
	usual   int // the size of recent entries
}

func (m *member) logKey(l state.Log) string { return m.key(fmt.Sprint("log", int(l))) }

func (m *member) Append(l state.Log, entry []byte) {
	if len(entry) == 0 || len(entry) > state.MaxEntry {
		return
	}
	g := &m.logs
	g.mu.Lock()
	defer g.mu.Unlock()
	if l == state.EventLog && !m.up() {
		now := m.now()
		g.private = append(g.private, state.Entry{Next: state.Cursor(now), At: now, Data: bytes.Clone(entry)})
		g.private = g.private[max(len(g.private)-maxPrivate, 0):]
		return
	}
	if g.unsent == nil {
		g.unsent = map[state.Log]*backlog{}
	}
	b := cmp.Or(g.unsent[l], &backlog{usual: len(entry)})
	g.unsent[l], b.usual = b, max((7*b.usual+len(entry))/8, 1)
	for b.entries, b.bytes = append(b.entries, bytes.Clone(entry)), b.bytes+len(entry); b.bytes > l.Size(); {
		b.entries, b.bytes = b.entries[1:], b.bytes-len(b.entries[0])
	}
}

// send appends the unsent entries. If it fails they are lost, rather than risk
// an alarm that is delivered twice.
func (g *logs) send(m *member) {
	batch := map[state.Log]backlog{}
	g.mu.Lock()
	for l, b := range g.unsent {
		if len(b.entries) > 0 {
			batch[l], *b = *b, backlog{usual: b.usual}
		}
	}
	g.mu.Unlock()
	for l, b := range batch {
		key := m.logKey(l)
		_ = m.pipeline(key, func(ctx context.Context, p redis.Pipeliner) {
			for _, entry := range b.entries {
				p.XAdd(ctx, &redis.XAddArgs{Stream: key, MaxLen: int64(l.Size() / b.usual), Approx: true, Values: []any{"d", entry}})
			}
			p.Expire(ctx, key, idleLife)
		})
	}
}

func (*member) Seek(_ state.Log, at policy.Instant) state.Cursor {
	return state.Cursor(uint64(max(at, 0)) / perMillisecond * perMillisecond)
}

func (m *member) Entries(l state.Log, from state.Cursor) (all []state.Entry) {
	m.flush()
	key := m.logKey(l)
	messages, _ := ask(m.link, key, m.bulk(), func(ctx context.Context) ([]redis.XMessage, error) {
		return m.client.XRange(ctx, key, fmt.Sprint(uint64(from)/perMillisecond, "-", uint64(from)%perMillisecond), "+").Result()
	})
	for _, message := range messages {
		var ms, seq uint64
		data, ok := message.Values["d"].(string)
		if _, err := fmt.Sscanf(message.ID, "%d-%d", &ms, &seq); ok && err == nil {
			at := ms * perMillisecond
			all = append(all, state.Entry{Next: state.Cursor(at + seq + 1), At: policy.Instant(at), Data: []byte(data)})
		}
	}
	if l != state.EventLog {
		return all
	}

	m.logs.mu.Lock()
	defer m.logs.mu.Unlock()
	for _, e := range m.logs.private {
		if e.Next > from {
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b state.Entry) int { return cmp.Compare(a.Next, b.Next) })
	return all
}
