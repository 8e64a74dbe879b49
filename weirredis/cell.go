package weirredis

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
	"github.com/weir/weir/weirredis/internal/replication"
)

// peerTTL is how long a process that has changed a record counts as using it.
const peerTTL = time.Minute

// cell is one process's copy of a record: the last snapshot that it has seen, and its
// own changes since. protocol.go explains how copies are kept in step.
type cell struct {
	*counterSet
	opened  sync.Once
	version atomic.Uint64 // of local
	loaded  atomic.Bool   // Load has been called since the last check
	active  time.Time     // when check last found loaded set; only maintain uses it

	mu       sync.Mutex
	base     snapshot
	adopted  time.Time            // when base was adopted
	fresh    time.Time            // when base was last known to be the latest
	local    []byte               // base's record with this process's changes, in stored form
	isolated bool                 // Redis is down, and local has only this process's share of each limit
	lost     bool                 // Redis has no record, and is to be given this one
	peers    map[uint64]time.Time // when each other process was last seen to write

	// Only one write is in flight at a time. The latest snapshot received meanwhile is
	// kept until it ends.
	writing  bool
	written  sync.Cond
	received snapshot

	// These timers send the two parts of local that Redis does not have yet.
	entriesDue, factsDue timer.Earliest
}

func newCell(s *counterSet) *cell {
	c := &cell{counterSet: s}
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
	if c.process.noChannels.Load() {
		c.readIfStale()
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

// readIfStale reads a cell that has been idle. It is for a process that gets nothing that
// is published, and would otherwise miss a trip until after its next call.
func (c *cell) readIfStale() {
	c.mu.Lock()
	stale := !c.listed && !c.isolated && c.base.valid() && time.Since(c.fresh) > inUseFor
	c.mu.Unlock()
	if !stale {
		return
	}
	p := c.process
	latest, err := ask(p.link, c.name, p.timeout, func(ctx context.Context) ([]byte, error) {
		return p.client.HGet(ctx, c.name, recordField).Bytes()
	})
	if err == nil {
		c.receive(latest, true)
	}
}

func (c *cell) Swap(r *record.Record, from state.Version) (state.Version, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if from != c.Version() {
		return 0, false
	}
	data := r.Append(make([]byte, 0, len(c.local)+128))
	if bytes.Equal(data, c.local) {
		return from, true
	}
	urgency := replication.Lazy
	if !c.isolated {
		work := newScratch(c.base.record(), c.local)
		urgency = replication.UrgencyOf(&work.base, &work.mine, r, c.processes())
		work.release()
	}
	defer c.schedule()
	// A change that can wait is only made to local. But a cell from a listing has no
	// later chance to send it, and so writes at once, unless Redis is down.
	if urgency == replication.Lazy && (!c.listed || !c.process.up()) {
		c.set(data)
		return c.Version(), true
	}

	if c.awaitWrite(); from != c.Version() || !c.swap(data, urgency) {
		return 0, false
	}
	r.Decode(c.local) // The reply may have brought changes of other processes.
	return c.Version(), true
}

// adopt makes s the base. The changes by which local differs from the record from are
// applied to it again, so that none is lost.
func (c *cell) adopt(s snapshot, from []byte) {
	switch {
	case !s.valid(): // What this process knows will replace it.
		c.base, c.lost = c.base.placeholder(s), true
		return
	case c.isolated && !c.process.up():
		return
	}
	work := newScratch(from, c.local)
	defer work.release()
	work.theirs.Decode(s.record())
	if c.isolated {
		replication.Rejoin(&work.theirs, &work.mine, c.process.now())
	} else if !bytes.Equal(c.local, from) {
		replication.Merge(&work.theirs, &work.base, &work.mine, c.process.now())
	}
	c.base, c.adopted, c.fresh, c.isolated = s, time.Now(), time.Now(), false
	if merged := work.theirs.Append(nil); !bytes.Equal(c.local, merged) {
		c.set(merged)
	}
	c.countPeer(s)
}

// countPeer counts the writer of s among the peers.
func (c *cell) countPeer(s snapshot) {
	if s.writer() == c.process.id || s.writer() == noWriter {
		return
	}
	if c.peers == nil {
		c.peers = map[uint64]time.Time{}
	}
	c.peers[s.writer()] = time.Now()
}

// processes returns how many are known to use the record.
func (c *cell) processes() int {
	_, entries := record.Split(c.base.record())
	n := 0
	for range record.Entries(entries) {
		n++
	}
	return max(len(c.peers)+1, n)
}

// receive takes in a snapshot from Redis. asked says that it is the reply to a read,
// and so the latest; otherwise it was published, and may have been overtaken.
func (c *cell) receive(s snapshot, asked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !asked && s.valid() { // Even an outdated snapshot shows that its writer is alive.
		c.countPeer(s)
	}
	switch {
	case c.writing:
		if s.number() > c.received.number() {
			c.received = s
		}
	case asked && !s.valid():
		c.reseed()
	case s.number() > c.base.number(), asked && c.isolated:
		c.adopt(s, c.base.record())
	case asked && !bytes.Equal(s.header(), c.base.header()) && time.Since(c.adopted) > checkEvery:
		// Redis has an older snapshot than base, and too much time has passed for this to
		// be a late reply. So Redis has gone back, as it can in a failover.
		c.adopt(s, c.base.record())
	case asked:
		c.fresh = time.Now()
	}
	c.schedule()
}

// reseed deals with a Redis whose record is missing or damaged, by arranging to send
// it this copy.
func (c *cell) reseed() {
	if c.isolated {
		work := newScratch(nil, c.local)
		defer work.release()
		replication.Rejoin(&work.base, &work.mine, c.process.now())
		c.set(work.base.Append(nil))
		c.isolated = false
	}
	c.lost = len(c.local) > 0
}

// isolate cuts local's limits down to this process's share, until Redis is back.
func (c *cell) isolate() {
	if c.isolated {
		return
	}
	work := newScratch(nil, c.local)
	defer work.release()
	replication.Isolate(&work.mine, c.processes())
	c.set(work.mine.Append(nil))
	c.isolated = true
}

// check runs every second. It notes whether the cell is in use, has an isolated one read
// again, and forgets the peers that have gone quiet.
func (c *cell) check() {
	if c.loaded.Swap(false) {
		c.active = time.Now()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isolated {
		c.enqueue()
	}
	for peer, seen := range c.peers {
		if !c.isolated && time.Since(seen) > peerTTL {
			delete(c.peers, peer)
		}
	}
}

// scratch is space in which to decode records. They are large, so it is pooled.
type scratch struct{ base, mine, theirs record.Record }

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// newScratch returns scratch space with base and mine decoded. The caller must release
// it.
func newScratch(base, mine []byte) *scratch {
	work := scratchPool.Get().(*scratch)
	work.base.Decode(base)
	work.mine.Decode(mine)
	return work
}

func (work *scratch) release() { scratchPool.Put(work) }
