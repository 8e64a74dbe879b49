package weirredis

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
	"github.com/weir/weir/weirredis/internal/replication"
)

const (
	// peerLife is how long a process that has changed a record counts as using it.
	peerLife = time.Minute
	// activeFor is how long after its last use a cell is still checked on.
	activeFor = 5 * time.Minute
)

// cell is one process's copy of a record: the last edition that it has seen, and
// its own changes since.
type cell struct {
	*ledger
	opened  sync.Once
	version atomic.Uint64 // of local
	loaded  atomic.Bool   // since the last check
	active  time.Time     // when it was last found to have been; only check uses it

	mu       sync.Mutex
	base     edition
	adopted  time.Time // when base was
	fresh    time.Time // when it was last known to be the latest
	local    []byte
	isolated bool // local is keeping to its share, for want of Redis
	lost     bool // Redis has no record, and is to be given this one
	peers    map[uint64]time.Time

	// One write is on its way at a time, and what is heard meanwhile waits for it.
	writing bool
	written sync.Cond
	heard   edition

	seatsDue, factsDue timer.Earliest
}

func newCell(l *ledger) *cell {
	c := &cell{ledger: l}
	c.written.L, c.seatsDue.Run, c.factsDue.Run = &c.mu, c.sendSeats, c.sendFacts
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.member.up() {
		c.isolate()
	}
	if c.Version() != have && len(c.local) > 0 {
		r.Decode(c.local)
	}
	return c.Version()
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
		d := newDesk(c.base.record(), c.local)
		urgency = replication.UrgencyOf(&d.base, &d.mine, r, c.processes())
		d.clear()
	}
	defer c.schedule()
	// A listed cell is swapped at once, but not tried for ever while Redis is down.
	if urgency == replication.Lazy && (!c.listed || !c.member.up()) {
		c.set(data)
		return c.Version(), true
	}

	if c.await(); from != c.Version() || !c.swap(data, urgency) {
		return 0, false
	}
	r.Decode(c.local) // It may have moved on already.
	return c.Version(), true
}

// adopt makes e the base, and carries over to it local's changes since from.
func (c *cell) adopt(e edition, from []byte) {
	switch {
	case !e.whole(): // What this process knows will replace it.
		c.base, c.lost = c.base.remains(e), true
		return
	case c.isolated && !c.member.up():
		return
	}
	d := newDesk(from, c.local)
	defer d.clear()
	d.theirs.Decode(e.record())
	if c.isolated {
		replication.Rejoin(&d.theirs, &d.mine, c.member.now())
	} else if !bytes.Equal(c.local, from) {
		replication.Merge(&d.theirs, &d.base, &d.mine, c.member.now())
	}
	c.base, c.adopted, c.fresh, c.isolated = e, time.Now(), time.Now(), false
	if merged := d.theirs.Append(nil); !bytes.Equal(c.local, merged) {
		c.set(merged)
	}
	c.meet(e)
}

// meet counts the writer of e among the peers.
func (c *cell) meet(e edition) {
	if e.writer() == c.member.process {
		return
	}
	if c.peers == nil {
		c.peers = map[uint64]time.Time{}
	}
	c.peers[e.writer()] = time.Now()
}

// processes returns how many are known to use the record.
func (c *cell) processes() int {
	_, seats := record.Split(c.base.record())
	n := 0
	for range record.Entries(seats) {
		n++
	}
	return max(len(c.peers)+1, n)
}

// hear takes in an edition that was published or, if asked, that Redis gave as
// its latest.
func (c *cell) hear(e edition, asked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !asked && e.whole() { // It may be out of date already, but its writer is not.
		c.meet(e)
	}
	switch {
	case c.writing:
		if e.number() > c.heard.number() {
			c.heard = e
		}
	case asked && !e.whole():
		c.reseed()
	case e.number() > c.base.number(), asked && c.isolated:
		c.adopt(e, c.base.record())
	case asked && !bytes.Equal(e.header(), c.base.header()) && time.Since(c.adopted) > checkEvery:
		c.adopt(e, c.base.record()) // No late reply is this late: Redis has gone back, as in a failover.
	case asked:
		c.fresh = time.Now()
	}
	c.schedule()
}

// reseed deals with a Redis that has no record, or only the remains of one.
func (c *cell) reseed() {
	if c.isolated {
		d := newDesk(nil, c.local)
		defer d.clear()
		replication.Rejoin(&d.base, &d.mine, c.member.now())
		c.set(d.base.Append(nil))
		c.isolated = false
	}
	c.lost = len(c.local) > 0
}

// isolate has local keep to its share of the limits until Redis is back.
func (c *cell) isolate() {
	if c.isolated {
		return
	}
	d := newDesk(nil, c.local)
	defer d.clear()
	replication.Isolate(&d.mine, c.processes())
	c.set(d.mine.Append(nil))
	c.isolated = true
}

// check has a cell that is in use read afresh, in case some news was missed, and
// forgets the peers that have gone quiet.
func (c *cell) check() {
	if c.loaded.Swap(false) {
		c.active = time.Now()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isolated || time.Since(c.active) < activeFor {
		c.enqueue()
	}
	for peer, seen := range c.peers {
		if !c.isolated && time.Since(seen) > peerLife {
			delete(c.peers, peer)
		}
	}
}
