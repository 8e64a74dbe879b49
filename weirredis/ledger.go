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

// A ledger is a hash. Its counters and words are fields named by a letter and a
// number, beside these.
const (
	labelField  = "label"
	recordField = "record"
)

// shelf is a bounded set of ledgers, listed in a sorted set by their last use.
type shelf struct {
	name string
	size int
}

var cells = shelf{"cells", state.MaxCells}

func shelfOf(b state.Table) shelf { return shelf{"book" + strconv.Itoa(int(b)), b.Size()} }

// ledger is one process's handle on a [state.CounterSet].
type ledger struct {
	member *member
	shelf  shelf
	key    uint64
	name   string // of its hash
	label  state.Label
	cell   *cell // nil for a ledger of a book
	listed bool  // it came from a listing, which read it whole

	// A counter is what this handle has added, and what all others are known to have.
	added, others [state.NumCounters]atomic.Uint64
	used          atomic.Int64
	queued        atomic.Bool // it is among the member's pending

	// The member's flushing guards these.
	handle  uint64
	batches uint64
	sent    [state.NumCounters]uint64 // of added, as Redis has acknowledged
	unsure  *[state.NumCounters]uint64
	indexed time.Time

	mu    sync.Mutex
	words [state.NumWords]uint64
	read  time.Time // when Redis last gave its fields
	marks []mark
	steps map[state.Log]int64 // in which each log was last marked
}

// mark is an entry that is appended if no other process has one for its step.
type mark struct {
	log   state.Log
	step  time.Duration
	index int64
	entry []byte
	// The entry holds the counters. If they had not been read for a while, it is
	// good only if the others' sum turns out to have stayed at this.
	stale  bool
	others uint64
}

type storedLabel struct {
	Key uint64
	state.Label
}

func newLedger(m *member, s shelf, key uint64, label state.Label) *ledger {
	l := &ledger{member: m, shelf: s, key: key, name: m.key(strconv.FormatUint(key, 16)), label: label, handle: rand.Uint64()}
	if s == cells {
		l.cell = newCell(l)
	}
	return l
}

// listedLedger returns a handle on the ledger whose hash has fields, or nil if
// there is none.
func listedLedger(m *member, s shelf, fields map[string]string) *ledger {
	var stored storedLabel
	if json.Unmarshal([]byte(fields[labelField]), &stored) != nil {
		return nil
	}
	l := newLedger(m, s, stored.Key, stored.Label)
	l.listed = true
	l.learn(fields, l.sent)
	return l
}

func field(letter byte, n int) string { return string(letter) + strconv.Itoa(n) }

func number(s string) uint64 {
	n, _ := strconv.ParseUint(s, 10, 64) // A field that is missing is zero.
	return n
}

// learn takes in the fields of the hash, whose counters hold own from this handle.
func (l *ledger) learn(fields map[string]string, own [state.NumCounters]uint64) {
	for c := range l.others {
		l.others[c].Store(number(fields[field('c', c)]) - own[c])
	}
	l.learnWords(fields)
	if l.cell != nil {
		l.cell.hear([]byte(fields[recordField]), true)
	}
}

// fetch reads the ledger for the first time, and has it listed.
func (l *ledger) fetch() {
	m := l.member
	fields, err := ask(m.link, l.name, m.timeout, func(ctx context.Context) (map[string]string, error) {
		var reply *redis.MapStringStringCmd
		_, err := m.client.Pipelined(ctx, func(p redis.Pipeliner) error {
			l.register(ctx, p)
			reply = p.HGetAll(ctx, l.name)
			return nil
		})
		return reply.Val(), err
	})
	if err == nil {
		// Nothing has been added yet, and a flush may be using sent.
		l.learn(fields, [state.NumCounters]uint64{})
	}
	l.used.Store(int64(m.now()))
}

// register labels the ledger and lists it as just used.
func (l *ledger) register(ctx context.Context, p redis.Pipeliner) {
	label, _ := json.Marshal(storedLabel{l.key, l.label}) // Strings and numbers cannot fail.
	p.HSet(ctx, l.name, labelField, label)
	p.Expire(ctx, l.name, idleLife)
	index := l.member.key(l.shelf.name)
	p.ZAdd(ctx, index, redis.Z{Score: time.Duration(l.member.now()).Seconds(), Member: l.name})
	p.Expire(ctx, index, idleLife)
}

// touch notes that the ledger is in use.
func (l *ledger) touch() {
	l.used.Store(int64(l.member.now()))
	l.enqueue()
}

// enqueue has the ledger sent and read at the next flush.
func (l *ledger) enqueue() {
	if !l.queued.Load() && !l.queued.Swap(true) {
		m := l.member
		m.mu.Lock()
		defer m.mu.Unlock()
		m.pending = append(m.pending, l)
	}
}

func (l *ledger) Name() string         { return l.label.Name() }
func (l *ledger) Key() uint64          { return l.key }
func (l *ledger) Used() policy.Instant { return policy.Instant(l.used.Load()) }

func (l *ledger) Add(c state.Counter, n uint64) {
	l.added[c].Add(n)
	l.enqueue()
}

func (l *ledger) Count(c state.Counter) uint64 { return l.others[c].Load() + l.added[c].Load() }

func (l *ledger) sumOfOthers() (sum uint64) {
	for c := range l.others {
		sum += l.others[c].Load()
	}
	return sum
}

func (l *ledger) AppendOnce(log state.Log, step time.Duration, entry []byte) {
	defer l.touch()
	index := int64(l.member.now()) / int64(step)
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, ok := l.steps[log]; ok && last == index || !l.member.up() {
		return
	}
	if l.steps == nil {
		l.steps = map[state.Log]int64{}
	}
	l.steps[log] = index
	l.marks = append(l.marks, mark{log, step, index, append([]byte(nil), entry...), time.Since(l.read) > 2*checkEvery, l.sumOfOthers()})
}
