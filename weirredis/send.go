package weirredis

import (
	"bytes"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/weirredis/internal/replication"
)

const (
	// Facts that nobody waits for are sent every spacing rounds, so that few swaps
	// collide, but within these bounds.
	soonestBatch, latestBatch = 50 * time.Millisecond, time.Second
	spacing                   = 12
	// latestPost is how long a seat waits, which sends every other heartbeat.
	latestPost = queue.Heartbeat * 3 / 2
)

// schedule makes sure that whatever Redis lacks of local is sent in time.
func (c *cell) schedule() {
	facts, seats := differences(c.base.record(), c.local)
	if c.isolated || !facts && !c.lost && len(seats) == 0 {
		c.seatsDue.Stop()
		c.factsDue.Stop()
		return
	}
	// A round is the time that it takes every other process to swap in turn.
	round := time.Duration(c.processes()-1) * c.member.rtt()
	factsAwaited, seatsAwaited := c.awaited()
	if factsAwaited {
		c.factsDue.Within(rand.N(round + 1))
	} else if facts {
		c.factsDue.Within(min(max(spacing*round, soonestBatch), latestBatch))
	}
	if seatsAwaited {
		c.seatsDue.Within(0)
	} else if len(seats) > 0 {
		c.seatsDue.Within(latestPost)
	}
}

// awaited reports which parts of local others are waiting to hear of.
func (c *cell) awaited() (facts, seats bool) {
	d := newDesk(c.base.record(), c.local)
	defer d.clear()
	facts, seats = replication.Awaited(&d.base, &d.mine)
	return facts || c.lost, seats
}

// sendSeats sends the seats alone, since the facts may lose several swaps.
func (c *cell) sendSeats() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.await()
	if _, seats := differences(c.base.record(), c.local); !c.base.whole() {
		c.offer()
	} else if len(seats) > 0 && !c.isolated {
		c.post()
	}
	c.schedule()
}

// sendFacts sends the changes that could wait. If it loses, it leaves room for
// those that cannot before it tries again.
func (c *cell) sendFacts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.offer() {
		c.factsDue.Within(1 + rand.N(4*c.member.rtt()+time.Millisecond))
	}
	c.schedule()
}

// drain sends everything, for a process that is leaving.
func (c *cell) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for sent := false; !sent; {
		sent = c.offer()
	}
}

// offer tries once to give Redis all of local, and reports whether that is done with.
func (c *cell) offer() (done bool) {
	c.await()
	switch facts, seats := differences(c.base.record(), c.local); {
	case c.isolated:
	case facts || c.lost:
		c.lost = false
		return c.swap(bytes.Clone(c.local), replication.Lazy)
	case len(seats) > 0:
		return c.post()
	}
	return true
}
