package weirredis

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
)

// indexEvery is how often a ledger in use is listed as such.
const indexEvery = 10 * time.Second

// addScript adds a numbered batch to a ledger's counters, once however often it
// is sent, and returns the ledger. A batch that timed out may yet be carried out.
const addScript = `
if #ARGV > 1 and redis.call('GET', KEYS[2]) ~= ARGV[1] then
	redis.call('SET', KEYS[2], ARGV[1], 'EX', 3600)
	for i = 2, #ARGV, 2 do
		redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1])
	end
end
return redis.call('HGETALL', KEYS[1])`

// trimScript cuts a sorted set of keys down to its newest, and returns the rest.
const trimScript = `
local old = redis.call('ZRANGE', KEYS[1], 0, -ARGV[1] - 1)
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[1] - 1)
return old`

// flush sends the figures and log entries that have gathered, and reads back the
// ledgers that they were for.
func (m *member) flush() {
	m.flushing.Lock()
	defer m.flushing.Unlock()
	if !m.up() {
		return
	}
	m.mu.Lock()
	batch := m.pending
	m.pending = nil
	m.mu.Unlock()
	if len(batch) > 0 {
		m.sendMarks(m.sendLedgers(batch))
	}
	m.logs.send(m)
}

// sendLedgers returns the ledgers that it sent.
func (m *member) sendLedgers(batch []*ledger) []*ledger {
	adds, due := make([][]any, len(batch)), map[*ledger]bool{}
	for i, l := range batch {
		l.queued.Store(false)
		adds[i] = l.nextBatch()
		if time.Since(l.indexed) > indexEvery {
			due[l] = true
		}
	}
	replies, trims := make([]*redis.Cmd, len(batch)), map[shelf]*redis.Cmd{}
	err := m.pipeline(batch[0].name, func(ctx context.Context, p redis.Pipeliner) {
		for i, l := range batch {
			if due[l] {
				l.register(ctx, p)
				trims[l.shelf] = nil
			}
			replies[i] = p.Eval(ctx, addScript, []string{l.name, sibling(l.name, strconv.FormatUint(l.handle, 16))}, adds[i]...)
		}
		for s := range trims {
			trims[s] = p.Eval(ctx, trimScript, []string{m.key(s.name)}, s.size)
		}
	})
	for i, l := range batch {
		if err != nil {
			l.enqueue()
			continue
		}
		reply, _ := replies[i].StringSlice() // The pipeline has been checked.
		l.acknowledge(pairs(reply), due[l])
	}
	if err != nil {
		return nil
	}
	for _, trim := range trims {
		m.evict(trim)
	}
	return batch
}

// nextBatch returns the arguments of addScript: the last batch if it may not
// have arrived, and otherwise all that has been added since.
func (l *ledger) nextBatch() []any {
	if l.unsure == nil {
		l.unsure = new([state.NumCounters]uint64)
		l.batches++
		for c := range l.added {
			l.unsure[c] = l.added[c].Load() - l.sent[c]
		}
	} else {
		l.enqueue()
	}
	args := []any{l.batches}
	for c, n := range l.unsure {
		if n > 0 {
			args = append(args, field('c', c), n)
		}
	}
	return args
}

func (l *ledger) acknowledge(fields map[string]string, registered bool) {
	for c, n := range l.unsure {
		l.sent[c] += n
	}
	l.unsure = nil
	if registered {
		l.indexed = time.Now()
	} else if fields[labelField] == "" { // Redis has lost it.
		l.indexed = time.Time{}
		l.enqueue()
	}
	l.learn(fields, l.sent)
}

// evict deletes the keys that a trimScript returned.
func (m *member) evict(trim *redis.Cmd) {
	if keys, _ := trim.StringSlice(); len(keys) > 0 {
		_ = m.pipeline(keys[0], func(ctx context.Context, p redis.Pipeliner) { // They expire in any case.
			for _, key := range keys {
				p.Unlink(ctx, key)
			}
		})
	}
}

// sendMarks appends each mark of batch that is the first for its step.
func (m *member) sendMarks(batch []*ledger) {
	var (
		marks []mark
		keys  []string
	)
	for _, l := range batch {
		l.mu.Lock()
		for _, k := range l.marks {
			if !k.stale || k.others == l.sumOfOthers() {
				marks, keys = append(marks, k), append(keys, sibling(l.name, fmt.Sprint("mark:", k.log, ":", k.index)))
			} else {
				delete(l.steps, k.log) // The next will have the true counts.
			}
		}
		l.marks = nil
		l.mu.Unlock()
	}
	if len(marks) == 0 {
		return
	}
	firsts := make([]*redis.BoolCmd, len(marks))
	err := m.pipeline(keys[0], func(ctx context.Context, p redis.Pipeliner) {
		for i, k := range marks {
			firsts[i] = p.SetNX(ctx, keys[i], "", min(k.step+bulkTimeout, idleLife))
		}
	})
	for i, k := range marks {
		if err == nil && firsts[i].Val() {
			m.Append(k.log, k.entry)
		}
	}
}
