package weirredis

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
)

// indexEvery is how often a counter set in use has its time in the index renewed.
const indexEvery = 10 * time.Second

// addScript adds a batch to a hash's counters, and returns the hash. A batch that
// timed out may still have been carried out, so each has a number, and KEYS[2]
// remembers the sender's last. Sending a batch again therefore adds nothing.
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
// counter sets that they were for.
func (p *process) flush() {
	p.flushing.Lock()
	defer p.flushing.Unlock()
	if !p.up() {
		return
	}
	p.mu.Lock()
	batch := p.pending
	p.pending = nil
	p.mu.Unlock()
	if len(batch) > 0 {
		p.sendStepEntries(p.sendCounters(batch))
	}
	p.logs.send(p)
}

// sendCounters sends what has been added to each set in batch. It returns batch, or
// nil if that failed and will be tried again.
func (p *process) sendCounters(batch []*counterSet) []*counterSet {
	adds, due := make([][]any, len(batch)), map[*counterSet]bool{}
	for i, s := range batch {
		s.queued.Store(false)
		adds[i] = s.nextBatch()
		if time.Since(s.indexed) > indexEvery {
			due[s] = true
		}
	}
	replies, trims := make([]*redis.Cmd, len(batch)), map[index]*redis.Cmd{}
	err := p.pipeline(batch[0].name, func(ctx context.Context, pipe redis.Pipeliner) {
		for i, s := range batch {
			if due[s] {
				s.register(ctx, pipe)
				trims[s.index] = nil
			}
			replies[i] = pipe.Eval(ctx, addScript, []string{s.name, sibling(s.name, strconv.FormatUint(s.sender, 16))}, adds[i]...)
		}
		for in := range trims {
			trims[in] = pipe.Eval(ctx, trimScript, []string{p.key(in.name)}, in.size)
		}
	})
	for i, s := range batch {
		if err != nil {
			s.enqueue()
			continue
		}
		reply, _ := replies[i].StringSlice() // The pipeline has been checked.
		s.acknowledge(pairs(reply), due[s])
	}
	if err != nil {
		return nil
	}
	for _, trim := range trims {
		p.evict(trim)
	}
	return batch
}

// nextBatch returns the arguments of addScript: the last batch if it may not
// have arrived, and otherwise all that has been added since.
func (s *counterSet) nextBatch() []any {
	if s.unacknowledged == nil {
		s.unacknowledged = new([state.NumCounters]uint64)
		s.batches++
		for c := range s.added {
			s.unacknowledged[c] = s.added[c].Load() - s.sent[c]
		}
	} else {
		s.enqueue()
	}
	args := []any{s.batches}
	for c, n := range s.unacknowledged {
		if n > 0 {
			args = append(args, counterFields[c], n)
		}
	}
	return args
}

// acknowledge records that Redis has the last batch, and takes in the hash that it
// returned. registered says that the set's label and index were written too.
func (s *counterSet) acknowledge(fields map[string]string, registered bool) {
	for c, n := range s.unacknowledged {
		s.sent[c] += n
	}
	s.unacknowledged = nil
	if registered {
		s.indexed = time.Now()
	} else if fields[labelField] == "" { // Redis has lost it.
		s.indexed = time.Time{}
		s.enqueue()
	}
	s.learn(fields, s.sent)
}

// evict deletes the keys that a trimScript returned.
func (p *process) evict(trim *redis.Cmd) {
	if keys, _ := trim.StringSlice(); len(keys) > 0 {
		_ = p.pipeline(keys[0], func(ctx context.Context, pipe redis.Pipeliner) { // They expire in any case.
			for _, key := range keys {
				pipe.Unlink(ctx, key)
			}
		})
	}
}

// sendStepEntries appends the entries of batch that are the first for their steps.
// Processes race to set a key for each step, and the winner appends.
func (p *process) sendStepEntries(batch []*counterSet) {
	var (
		stepEntries []stepEntry
		keys        []string
	)
	for _, s := range batch {
		s.mu.Lock()
		for _, e := range s.stepEntries {
			if !e.stale || e.others == s.sumOfOthers() {
				stepEntries, keys = append(stepEntries, e), append(keys, sibling(s.name, fmt.Sprint("once:", e.log, ":", e.number)))
			} else {
				delete(s.steps, e.log) // The next will have the true counts.
			}
		}
		s.stepEntries = nil
		s.mu.Unlock()
	}
	if len(stepEntries) == 0 {
		return
	}
	firsts := make([]*redis.BoolCmd, len(stepEntries))
	err := p.pipeline(keys[0], func(ctx context.Context, pipe redis.Pipeliner) {
		for i, e := range stepEntries {
			firsts[i] = pipe.SetNX(ctx, keys[i], "", min(e.step+bulkTimeout, keyTTL))
		}
	})
	for i, e := range stepEntries {
		if err == nil && firsts[i].Val() {
			p.Append(e.log, e.entry)
		}
	}
}
