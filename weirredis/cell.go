package weirredis

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
	"github.com/weir/weir/weirredis/internal/replication"
)

const (
	// staleAfter is the age at which a base is too old to agree a change from. The entries
	// of other processes would soon seem to have lapsed, and their calls not be counted.
	staleAfter = heartbeatEvery + tick
	// wholeEvery is how often a record in use is read whole, which repairs any copy that
	// has gone wrong, and how often a writer is counted among the peers again.
	wholeEvery = peerTTL / 2
)

// cell is one process's copy of a record: the last snapshot that it has seen, and its
// own changes since. protocol.go explains how copies are kept in step.
type cell struct {
	*counterSet
	opened  sync.Once
	version atomic.Uint64 // of local
	loaded  atomic.Bool   // Load has been called since the last check
	active  time.Time     // when check last found loaded set; only maintain uses it
	dormant atomic.Bool   // it is no longer read every second, and must be read before it is used

	mu       sync.Mutex
	base     snapshot
	shared   []byte          // the last valid base, as a stored record
	local    []byte          // shared with this process's changes
	own      map[uint64]bool // the IDs of the entries that are this process's to write
	isolated bool            // Redis is down, and local has only this process's share of each limit
	lost     bool            // Redis has no record, and is to be given this one
	losses   int             // how many swaps of changes that must be agreed have lost in a row
	behind   bool            // an exchange is due at once

	// slack is added to the time between exchanges, and grows with the shared queue.
	// lastSlack is what it was at the last heartbeat, and so all that Redis allows the next.
	slack, lastSlack time.Duration

	fresh     time.Time // when base was last known to be the latest
	readWhole time.Time // when it last came whole
	wrote     time.Time // when Redis last took a write, which is also a heartbeat
	joined    time.Time // when this process was last counted among the peers
	offered   time.Time // when a batch of changes that could wait was last sent
	broadcast time.Time // when a change was last sent to every process

	// Only one write is in flight at a time. The deltas received meanwhile are kept until
	// it ends.
	writing  bool
	written  sync.Cond
	received []delta

	// These timers send the two parts of local that Redis does not have yet.
	entriesDue, factsDue timer.Earliest
}

func newCell(s *counterSet) *cell {
	c := &cell{counterSet: s, base: snapshot{parts: parts{}}, own: map[uint64]bool{}}
	c.written.L, c.entriesDue.Run, c.factsDue.Run = &c.mu, c.sendEntries, c.sendFacts
	c.version.Store(rand.Uint64()>>1 | 1)
	return c
}

func (c *cell) Label() state.Label     { return c.label }
func (c *cell) Version() state.Version { return state.Version(c.version.Load()) }

func (c *cell) set(record []byte) {
	c.local = append(c.local[:0], record...)
	c.version.Add(1)
}

func (c *cell) Load(r *record.Record, have state.Version) state.Version {
	if !c.loaded.Load() {
		c.loaded.Store(true)
	}
	if c.dormant.Load() {
		c.wake()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.process.up() {
		c.isolate()
	}
	if c.Version() != have && len(c.local) > 0 {
		r.Decode(c.local)
	}
	return c.Version()
}

// wake reads a dormant cell, if it may have missed something that a call must know. That is
// what others have drawn from a limit or, for a process that gets no messages, even a trip.
func (c *cell) wake() {
	c.mu.Lock()
	work := newScratch(c.shared, nil)
	matters := len(c.shared) > 0 && (replication.Limited(&work.base) || c.process.noChannels.Load())
	work.release()
	c.mu.Unlock()
	if matters {
		c.readIfStale()
	}
	c.dormant.Store(false)
}

// readIfStale returns once the base is up to date, or the cell is isolated.
func (c *cell) readIfStale() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.awaitWrite(); c.stale() {
		c.writeEntries() // The reply brings what is new.
		c.schedule()
	}
}

func (c *cell) stale() bool { return !c.isolated && time.Since(c.fresh) > staleAfter+c.slack }

func (c *cell) Swap(r *record.Record, from state.Version) (state.Version, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if from != c.Version() {
		return 0, false
	}
	work := newScratch(nil, nil)
	defer work.release()
	data := work.encode(r)
	if bytes.Equal(data, c.local) {
		return from, true
	}
	urgency, written := c.judge(r)
	defer c.schedule()
	// A change that can wait is only made to local. But a cell from a listing has no
	// later chance to send it, and so writes at once, unless Redis is down.
	if urgency == replication.Lazy && (!c.listed || !c.process.up()) {
		maps.Copy(c.own, written)
		c.set(data)
		return c.Version(), true
	}

	if c.awaitWrite(); from != c.Version() {
		return 0, false
	}
	if c.hasEntries() && c.stale() {
		c.writeEntries() // The reply brings the base up to date.
		return 0, false
	}
	began := time.Now()
	if maps.Copy(c.own, written); !c.swap(data, urgency) {
		if urgency == replication.Agreed {
			c.backOff(time.Since(began))
		}
		return 0, false
	}
	c.losses = 0
	r.Decode(c.local) // The reply may have brought changes of other processes.
	return c.Version(), true
}

// judge returns how urgent the change from local to r is, and the IDs of the entries that it
// writes.
func (c *cell) judge(r *record.Record) (_ replication.Urgency, written map[uint64]bool) {
	work := newScratch(c.shared, c.local)
	defer work.release()
	written = map[uint64]bool{}
	for i, e := range r.Queue { // An entry that is left alone can only move to the front.
		if was := work.mine.Queue; !slices.Contains(was[min(i, len(was)):], e) {
			written[e.Process] = true
		}
	}
	if c.isolated {
		return replication.Lazy, written
	}
	return replication.UrgencyOf(&work.base, &work.mine, r, c.processes()), written
}

// since returns the number from which to ask Redis for changes.
func (c *cell) since() uint64 {
	if c.isolated || time.Since(c.readWhole) > wholeEvery {
		return 0
	}
	return c.base.number
}

// receiveMessage takes in a delta that was published, to every process or only to followers.
func (c *cell) receiveMessage(d delta, toAll bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if toAll {
		c.broadcast = time.Now()
	}
	c.receive(d)
	c.schedule()
}

// catchUp has the cell read at once.
func (c *cell) catchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.behind = true
	c.schedule()
}

// receiveReply takes in the reply to a read, which was sent when base had that number.
func (c *cell) receiveReply(d delta, number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing && number == c.base.number {
		// Nothing has overtaken it. If its number is lower all the same, Redis has gone
		// back, as it can in a failover.
		c.adopt(d, c.shared)
	} else {
		c.receive(d)
	}
	c.schedule()
}

// receive takes in a delta that may have been overtaken, or may follow one that was missed.
func (c *cell) receive(d delta) {
	switch {
	case c.writing:
		c.received = append(c.received, d)
	case d.to <= c.base.number:
	case d.from > c.base.number:
		c.behind = true
	default:
		c.adopt(d, c.shared)
	}
}

// adopt applies d to the base, and reports whether that gave a record. The changes by which
// local differs from the record from are applied to it again, so that none is lost.
func (c *cell) adopt(d delta, from []byte) bool {
	if c.isolated && !c.process.up() {
		return false
	}
	work := newScratch(from, c.local)
	defer work.release()
	latest, clock := &work.theirs, c.process.now()
	if d.whole() {
		c.base.parts, c.readWhole = parts{}, time.Now()
	}
	undo := c.base.parts.apply(d.changes)
	valid := work.decodeFacts(c.base.parts)
	if !d.whole() && (!valid || len(c.base.parts) != d.size) { // The base is not what Redis had.
		c.base.parts.apply(undo)
		c.readWhole, c.behind = time.Time{}, true
		return false
	}
	c.base.number, c.fresh = d.to, time.Now()
	if !valid {
		c.reseed()
		return false
	}

	now := latest.Time(clock)
	entries := work.decodeEntries(c.base.parts, now)
	latest.Queue.Fill(entries, now)
	if c.slack = latest.Queue.Silence() - heartbeatEvery; c.process.noChannels.Load() {
		c.slack = 0 // Only an exchange would bring news of a trip.
	}
	shared := bytes.Clone(work.encode(latest))
	if c.isolated {
		replication.Rejoin(latest, &work.mine, clock)
	} else if factsDiffer(c.local, from) {
		replication.Merge(latest, &work.base, &work.mine, clock)
	}
	// Only this process knows its own entries, and only Redis those of the others.
	isOwn := func(e queue.Entry) bool { return c.own[e.Process] }
	work.mine.Queue = slices.DeleteFunc(work.mine.Queue, func(e queue.Entry) bool { return !isOwn(e) })
	work.mine.Queue = append(work.mine.Queue, slices.DeleteFunc(entries, isOwn)...)
	latest.Queue.Fill(work.mine.Queue, now)
	c.shared, c.isolated, c.lost = shared, false, false
	if merged := work.encode(latest); !bytes.Equal(c.local, merged) {
		c.set(merged)
	}
	return true
}

// hasEntries reports whether any process had calls waiting or in flight, as of the base.
func (c *cell) hasEntries() bool {
	for name := range c.base.parts {
		if isEntryName(name) {
			return true
		}
	}
	return false
}

// factsDiffer compares the facts of two stored records.
func factsDiffer(a, b []byte) bool {
	factsA, _ := record.Split(a)
	factsB, _ := record.Split(b)
	return !bytes.Equal(factsA, factsB)
}

// processes returns how many are known to use the record.
func (c *cell) processes() int {
	n := int(parseUint(c.base.parts[peersPart]))
	if time.Since(c.joined) > peerTTL { // Redis has not counted this one.
		n++
	}
	return max(n, 1)
}

// reseed deals with a Redis whose record is missing or damaged, by arranging to send
// it this copy.
func (c *cell) reseed() {
	if c.isolated {
		work := newScratch(nil, c.local)
		defer work.release()
		replication.Rejoin(&work.base, &work.mine, c.process.now())
		c.set(work.encode(&work.base))
		c.isolated = false
	}
	c.lost, c.joined = len(c.local) > 0, time.Time{}
}

// isolate cuts local's limits down to this process's share, until Redis is back.
func (c *cell) isolate() {
	if c.isolated {
		return
	}
	work := newScratch(nil, c.local)
	defer work.release()
	replication.Isolate(&work.mine, c.processes())
	c.set(work.encode(&work.mine))
	c.isolated = true
}

// check runs every second. It notes whether the cell is in use, and reports whether it is
// isolated, whether it has lately been brought up to date or soon will be by a heartbeat, and
// its slack.
func (c *cell) check() (isolated, current bool, slack time.Duration) {
	if c.loaded.Swap(false) {
		c.active = time.Now()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isolated, time.Since(c.fresh) < tick+c.slack || c.untilHeartbeat() > 0 && len(c.own) > 0, c.slack
}

// scratch is space in which to decode and encode records. They are large, so it is pooled.
type scratch struct {
	base, mine, theirs record.Record
	entries            queue.Shared
	encoded            []byte
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// newScratch returns scratch space with base and mine decoded. The caller must release
// it.
func newScratch(base, mine []byte) *scratch {
	work := scratchPool.Get().(*scratch)
	work.base.Decode(base)
	work.mine.Decode(mine)
	return work
}

// encode returns the stored form of r, which is valid until the next call or the release.
func (work *scratch) encode(r *record.Record) []byte {
	work.encoded = r.Append(work.encoded[:0])
	return work.encoded
}

func (work *scratch) release() { scratchPool.Put(work) }
