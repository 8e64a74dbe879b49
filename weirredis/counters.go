package weirredis

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// index is a sorted set that lists the cells, or the rows of one table, by their last
// use. It is trimmed to size, and the keys that drop out are deleted.
type index struct {
	name string
	size int
}

var cellIndex = index{"cells", state.MaxCells}

func tableIndex(t state.Table) index { return index{"table" + strconv.Itoa(int(t)), t.Size()} }

// counterSet is one process's copy of a [state.CounterSet]. Additions gather in it,
// and flush.go sends them in batches.
type counterSet struct {
	process *process
	index   index
	key     uint64
	name    string // of its hash
	label   state.Label
	cell    *cell // nil for a counter set of a table
	listed  bool  // it came from a listing, which read it whole

	// A counter's value is what has been added through this copy, plus what all other
	// copies are known to have added.
	added, others [state.NumCounters]atomic.Uint64
	used          atomic.Int64
	touched       atomic.Bool // it has been used or changed since the last flush
	wanted        atomic.Bool // the next flush is to read it, even if it has nothing to send
	queued        atomic.Bool // it is in process.pending

	// These are guarded by process.flushing.
	sender         uint64 // random; with batches, it identifies a batch
	batches        uint64
	sent           [state.NumCounters]uint64 // how much of added Redis has acknowledged
	unacknowledged [state.NumCounters]uint64 // the batch in flight, or one that timed out
	registered     time.Time                 // when register was last sent for it
	renewed        time.Time                 // when its time in the index was last renewed

	mu          sync.Mutex
	words       [state.NumWords]uint64
	read        time.Time // when Redis last gave its fields
	stepEntries []stepEntry
	steps       map[state.Log]int64 // in which each log last got an entry
}

// stepEntry is an entry given to AppendOnce. It is appended if no other process has one
// for the same step, which number identifies.
type stepEntry struct {
	log    state.Log
	step   time.Duration
	number int64
	entry  []byte
	// The entry is a [state.Sample] of the counters as this copy knew them. If they had not
	// been read from Redis for a while, others is what it then knew other copies to have added.
	others *[state.NumCounters]uint64
}

// corrected returns e's entry, with what other copies had added unknown to s. Without that,
// their earlier calls would seem to belong to this step. s must have just been read.
func (e *stepEntry) corrected(s *counterSet) []byte {
	var sample state.Sample
	if e.others == nil || !sample.Decode(e.entry) {
		return e.entry
	}
	for c, n := range s.knownOfOthers() {
		sample.Totals[c] += n - e.others[c]
	}
	return sample.Encode()
}

// storedLabel is the JSON in a hash's label field.
type storedLabel struct {
	Key             uint64
	Upstream, Model string
	Origin, Account uint64
	Hold            bool
}

func newCounterSet(p *process, in index, key uint64, label state.Label) *counterSet {
	s := &counterSet{process: p, index: in, key: key, name: p.key(strconv.FormatUint(key, 16)), label: label, sender: rand.Uint64()}
	if in == cellIndex {
		s.cell = newCell(s)
	}
	return s
}

// listedCounterSet returns a copy of the counter set whose hash has fields, or nil if
// the hash has expired or is damaged.
func listedCounterSet(p *process, in index, fields map[string]string) *counterSet {
	var stored storedLabel
	if json.Unmarshal([]byte(fields[labelField]), &stored) != nil {
		return nil
	}
	s := newCounterSet(p, in, stored.Key, state.Label{
		Upstream: stored.Upstream, Model: stored.Model, Origin: stored.Origin, Account: stored.Account, Hold: stored.Hold,
	})
	s.listed = true
	s.learn(fields, s.sent)
	return s
}

func parseUint(s string) uint64 {
	if s == "" { // Most fields are missing, and an error would allocate.
		return 0
	}
	n, _ := strconv.ParseUint(s, 10, 64) // A field that is damaged is zero too.
	return n
}

// learn updates the copy from the fields of its hash. own is how much of each counter
// there came from this copy.
func (s *counterSet) learn(fields map[string]string, own [state.NumCounters]uint64) {
	for c := range s.others {
		s.others[c].Store(parseUint(fields[counterFields[c]]) - own[c])
	}
	s.learnWords(fields)
}

// fetch reads a cell's counters and record for the first time, and adds it to its index.
func (s *counterSet) fetch() {
	p := s.process
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(s.cell.readIfStale)
	fields, err := ask(p.link, s.name, p.timeout, func(ctx context.Context) (map[string]string, error) {
		var reply *redis.MapStringStringCmd
		_, err := p.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			s.register(ctx, pipe)
			reply = pipe.HGetAll(ctx, s.name)
			return nil
		})
		return reply.Val(), err
	})
	if err == nil {
		// Nothing has been added yet, and a flush may be using sent.
		s.learn(fields, [state.NumCounters]uint64{})
	}
	s.touch()
}

// register labels the counter set and lists it as just used.
func (s *counterSet) register(ctx context.Context, pipe redis.Pipeliner) {
	l := s.label
	label, _ := json.Marshal(storedLabel{s.key, l.Upstream, l.Model, l.Origin, l.Account, l.Hold}) // Strings and numbers cannot fail.
	pipe.HSet(ctx, s.name, labelField, label)
	pipe.Expire(ctx, s.name, keyTTL)
	if s.cell != nil {
		pipe.Expire(ctx, partsKey(s.name), keyTTL)
	}
	s.renew(ctx, pipe)
	pipe.Expire(ctx, s.process.key(s.index.name), keyTTL)
}

// renew sets the counter set's time in its index to now.
func (s *counterSet) renew(ctx context.Context, pipe redis.Pipeliner) {
	pipe.ZAdd(ctx, s.process.key(s.index.name), redis.Z{Score: scoreOf(s.process.now()), Member: s.name})
}

// touch records that the counter set is in use, or has been changed.
func (s *counterSet) touch() {
	s.used.Store(int64(s.process.now()))
	s.touched.Store(true)
	s.enqueue()
}

// readAgain has the counter set read at the next flush.
func (s *counterSet) readAgain() {
	s.wanted.Store(true)
	s.enqueue()
}

// age returns the time since Redis last gave the counter set's fields.
func (s *counterSet) age() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.read)
}

// enqueue has the next flush send whatever the counter set has to send.
func (s *counterSet) enqueue() {
	if !s.queued.Load() && !s.queued.Swap(true) {
		p := s.process
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pending = append(p.pending, s)
		p.flushDue.Within(tick)
	}
}

func (s *counterSet) Name() string         { return s.label.Name() }
func (s *counterSet) Key() uint64          { return s.key }
func (s *counterSet) Used() policy.Instant { return policy.Instant(s.used.Load()) }

func (s *counterSet) Add(c state.Counter, n uint64) {
	s.added[c].Add(n)
	s.enqueue()
}

func (s *counterSet) Count(c state.Counter) uint64 { return s.others[c].Load() + s.added[c].Load() }

func (s *counterSet) knownOfOthers() *[state.NumCounters]uint64 {
	var known [state.NumCounters]uint64
	for c := range s.others {
		known[c] = s.others[c].Load()
	}
	return &known
}

func (s *counterSet) AppendOnce(log state.Log, step time.Duration, entry []byte) {
	defer s.touch()
	number := int64(s.process.now()) / int64(step)
	s.mu.Lock()
	defer s.mu.Unlock()
	if last, ok := s.steps[log]; ok && last == number || !s.process.up() {
		return
	}
	if s.steps == nil {
		s.steps = map[state.Log]int64{}
	}
	s.steps[log] = number
	e := stepEntry{log: log, step: step, number: number, entry: append([]byte(nil), entry...)}
	if time.Since(s.read) > 2*checkEvery {
		e.others = s.knownOfOthers()
	}
	s.stepEntries = append(s.stepEntries, e)
}

// wordsTTL is how long words that were read from Redis are used without asking again.
const wordsTTL = 100 * time.Millisecond

func (s *counterSet) learnWords(fields map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.words {
		s.words[w] = parseUint(fields[wordField(w)])
	}
	s.read = time.Now()
}

// swapWordScript sets a word if it is as expected, and returns whether it was.
const swapWordScript = `
if (redis.call('HGET', KEYS[1], ARGV[1]) or '0') ~= ARGV[2] then
	return 0
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
redis.call('EXPIRE', KEYS[1], ARGV[4])
return 1`

// readWords sends the commands that first adds to pipe, and then updates the copy's words.
func (s *counterSet) readWords(first func(context.Context, redis.Pipeliner)) error {
	var fields *redis.MapStringStringCmd
	err := s.process.pipeline(s.name, func(ctx context.Context, pipe redis.Pipeliner) {
		first(ctx, pipe)
		fields = pipe.HGetAll(ctx, s.name)
	})
	if err == nil {
		s.learnWords(fields.Val())
	}
	return err
}

func (s *counterSet) Word(w state.Word) uint64 {
	if s.age() > wordsTTL && !s.listed {
		_ = s.readWords(func(context.Context, redis.Pipeliner) {}) // Failing that, the last known will do.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.words[w]
}

func (s *counterSet) SwapWord(w state.Word, from, to uint64) bool {
	var swap *redis.Cmd
	err := s.readWords(func(ctx context.Context, pipe redis.Pipeliner) {
		swap = pipe.Eval(ctx, swapWordScript, []string{s.name}, wordField(int(w)), from, to, keyTTL.Seconds())
	})
	if err == nil {
		won, _ := swap.Bool() // The pipeline has been checked.
		if won {
			s.touch()
		}
		return won
	}
	// Without Redis, each process must raise and deliver its own alarms.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.words[w] != from {
		return false
	}
	s.words[w] = to
	return true
}
