package weirredis

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/state"
)

// A counter set that is in use has its label and its time to live renewed every
// registerEvery, and its time in the index every renewEvery.
const (
	registerEvery = 10 * time.Second
	renewEvery    = 2 * time.Second
)

// addScript adds a batch to a hash's counters. A batch that timed out may still have been
// carried out, so each has a number, and KEYS[2] remembers the sender's last. Sending a
// batch again therefore adds nothing.
const addScript = `
if redis.call('GET', KEYS[2]) ~= ARGV[1] then
	redis.call('SET', KEYS[2], ARGV[1], 'EX', 3600)
	for i = 2, #ARGV, 2 do
		redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1])
	end
end
return 0`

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
	p.flushDue.Stop()
	p.catchUp()
	p.mu.Lock()
	batch := p.pending
	p.pending = nil
	p.mu.Unlock()
	if len(batch) > 0 {
		p.sendCounters(batch)
	}
	p.logs.send(p)
}

// shipment is what one flush sends for a counter set, and the replies to it.
type shipment struct {
	set     *counterSet
	adds    []any // the arguments of addScript, or nil if nothing has been added
	changed bool
	upkeep  upkeep
	steps   []stepEntry

	fields *redis.MapStringStringCmd
	firsts []*redis.BoolCmd // whether each of steps is the first for its step
}

// pack takes what s has to send. It reports false if there is no need to trouble Redis.
func (s *counterSet) pack() (_ *shipment, needed bool) {
	s.queued.Store(false)
	out := &shipment{set: s, adds: s.nextBatch()}
	out.changed = s.touched.Swap(false) || out.adds != nil
	out.upkeep = s.upkeepDue(out.changed)
	s.mu.Lock()
	out.steps, s.stepEntries = s.stepEntries, nil
	s.mu.Unlock()
	return out, s.wanted.Swap(false) || out.adds != nil || out.upkeep != none || len(out.steps) > 0
}

// send adds the shipment's commands to pipe.
func (out *shipment) send(ctx context.Context, pipe redis.Pipeliner) {
	s := out.set
	switch out.upkeep {
	case register:
		s.register(ctx, pipe)
	case renew:
		s.renew(ctx, pipe)
	case none:
	}
	if out.adds != nil {
		pipe.Eval(ctx, addScript, []string{s.name, sibling(s.name, strconv.FormatUint(s.sender, 16))}, out.adds...)
	}
	out.fields, out.firsts = pipe.HGetAll(ctx, s.name), nil
	// Processes race to set a key for each step, and the winner appends its entry.
	for _, e := range out.steps {
		key := sibling(s.name, fmt.Sprint("once:", e.log, ":", e.number))
		out.firsts = append(out.firsts, pipe.SetNX(ctx, key, "", min(e.step+bulkTimeout, keyTTL)))
	}
}

// delivered takes in the replies to the shipment.
func (out *shipment) delivered() {
	s := out.set
	s.acknowledge(out.fields.Val(), out.upkeep)
	for i, e := range out.steps {
		if out.firsts[i].Val() {
			s.process.Append(e.log, e.corrected(s))
		}
	}
}

// failed leaves the shipment for the next flush.
func (out *shipment) failed() {
	s := out.set
	s.mu.Lock()
	s.stepEntries = append(out.steps, s.stepEntries...)
	s.mu.Unlock()
	s.touch()
	s.readAgain()
}

// sendCounters sends what each set in batch has gathered, in one round trip.
func (p *process) sendCounters(batch []*counterSet) {
	var shipments []*shipment
	for _, s := range batch {
		out, needed := s.pack()
		if needed {
			shipments = append(shipments, out)
		}
		if out.changed {
			defer p.listing(s.index).outdate(s.name)
		}
	}
	if len(shipments) == 0 {
		return
	}
	trims := map[index]*redis.Cmd{}
	var cells *redis.IntCmd
	err := p.pipeline(shipments[0].set.name, func(ctx context.Context, pipe redis.Pipeliner) {
		for _, out := range shipments {
			if out.send(ctx, pipe); out.upkeep == register {
				trims[out.set.index] = nil
			}
		}
		for in := range trims {
			if in == cellIndex { // Which cells go is not a matter of time alone.
				cells = pipe.ZCard(ctx, p.key(in.name))
			} else {
				trims[in] = pipe.Eval(ctx, trimScript, []string{p.key(in.name)}, in.size)
			}
		}
	})
	if err != nil {
		for _, out := range shipments {
			out.failed()
		}
		return
	}
	for _, out := range shipments {
		out.delivered()
	}
	for in, trim := range trims {
		if in != cellIndex {
			p.evict(trim)
		} else if cells.Val() > int64(in.size) {
			p.evictCells()
		}
	}
}

// upkeep is what a flush does to keep a counter set in its index.
type upkeep uint8

const (
	none upkeep = iota
	renew
	register
)

// upkeepDue returns what s needs, given whether it has been used. One that is only
// being read needs nothing, so that listings can tell that it is idle.
func (s *counterSet) upkeepDue(used bool) upkeep {
	switch {
	case used && time.Since(s.registered) > registerEvery:
		return register
	case used && time.Since(s.renewed) > renewEvery:
		return renew
	}
	return none
}

// nextBatch returns the arguments of addScript: the last batch if it may not have
// arrived, and otherwise all that has been added since. It returns nil if that is nothing.
func (s *counterSet) nextBatch() []any {
	if s.unacknowledged == ([state.NumCounters]uint64{}) {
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
	if len(args) == 1 {
		return nil
	}
	return args
}

// acknowledge records that Redis has the last batch, and takes in the hash that it
// returned. done is the upkeep that was sent with it.
func (s *counterSet) acknowledge(fields map[string]string, done upkeep) {
	for c, n := range s.unacknowledged {
		s.sent[c] += n
	}
	clear(s.unacknowledged[:])
	if done != none {
		s.renewed = time.Now()
	}
	if done == register {
		s.registered = time.Now()
	} else if fields[labelField] == "" { // Redis has lost it.
		s.registered = time.Time{}
		s.touch()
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
