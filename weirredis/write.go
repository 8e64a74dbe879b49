package weirredis

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/weirredis/internal/replication"
)

const (
	// longestReservation bounds how long the next swap is reserved for a writer, which
	// may have died.
	longestReservation = 50 * time.Millisecond
	// longestBackoff bounds the pause of a writer whose swaps keep losing.
	longestBackoff = 500 * time.Millisecond

	// Up to fewProcesses, each hears at once of every change that another may be waiting for.
	// Each further one adds gapPerProcess to the time between such broadcasts, and between each
	// process's batches. So their number a second does not grow with the size of the swarm.
	fewProcesses  = 8
	gapPerProcess = 20 * time.Millisecond
)

// swarmGap returns that time.
func (c *cell) swarmGap() time.Duration {
	return time.Duration(c.processes()-fewProcesses) * gapPerProcess
}

// swap offers Redis a record that is local or follows from it, by compare-and-swap. It
// reports whether Redis took it.
func (c *cell) swap(data []byte, u replication.Urgency) bool {
	r := &request{changes: c.base.parts.factChanges(data), expected: c.base.parts[headPart]}
	maps.Copy(r.changes, c.ownEntries(data))
	r.broadcasts = c.concernsAll(data, u)
	if u == replication.Pressing {
		r.reserve = min(2*c.process.rtt()+5*time.Millisecond, longestReservation)
	}
	return c.write(r, data)
}

// backOff may pause after a swap that lost, and took so long. When many processes can all have
// a turn, each swap that wins makes all the others lose. Trying again at once would then cost
// the square of their number, and slow Redis down for all.
//
// The pause leaves the base out of date, so the swap after it only catches up. That is why
// there is a pause after every second loss. c.mu must be held, and is released meanwhile.
func (c *cell) backOff(took time.Duration) {
	if c.losses++; c.losses%2 != 0 || c.isolated {
		return
	}
	longest := min(c.swarmGap()/10, longestBackoff)
	if window := min(took<<min(c.losses/2, 10), longest); window > 0 {
		c.mu.Unlock()
		defer c.mu.Lock()
		time.Sleep(rand.N(window))
	}
}

// writeEntries sends this process's entries, and leaves the facts in Redis as they are.
func (c *cell) writeEntries() bool {
	_, awaited := c.awaited()
	return c.write(&request{changes: c.ownEntries(c.local), broadcasts: awaited && c.mayBroadcast()}, nil)
}

// concernsAll reports whether a swap of the record in data is to be sent to every process.
func (c *cell) concernsAll(data []byte, u replication.Urgency) bool {
	work := newScratch(c.shared, data)
	defer work.release()
	factsAwaited, entriesAwaited := c.awaited()
	return u == replication.Pressing || factsAwaited || replication.EndsSpareAllowance(&work.base, &work.mine, c.processes()) ||
		(u == replication.Agreed || entriesAwaited) && c.mayBroadcast()
}

// mayBroadcast reports whether it is time to send every process a change that most can do without.
// In a large swarm it never is, since each would have read the change by then anyway.
func (c *cell) mayBroadcast() bool {
	gap := c.swarmGap()
	return gap < checkEvery && time.Since(c.broadcast) >= gap
}

// ownEntries returns the parts for this process's entries in a stored record. Those that it
// has given up, or has not kept alive, are empty.
func (c *cell) ownEntries(data []byte) parts {
	work := newScratch(nil, data)
	defer work.release()
	p, own := c.process, parts{}
	for id := range c.own {
		own[entryName(p.id, id)] = ""
	}
	now := work.mine.Time(p.now())
	for _, e := range work.mine.Queue {
		if c.own[e.Process] && !work.mine.Queue.Lapsed(&e, now) {
			own[entryName(p.id, e.Process)] = encodeEntry(e)
		}
	}
	return own
}

// unsentEntries reports whether this process's entries differ from those in Redis, and whether
// it has any. It forgets those that are gone from both.
func (c *cell) unsentEntries() (unsent, exist bool) {
	if len(c.own) == 0 {
		return false, false
	}
	own := c.ownEntries(c.local)
	for id := range c.own {
		name := entryName(c.process.id, id)
		unsent, exist = unsent || own[name] != c.base.parts[name], exist || own[name] != ""
		if own[name] == "" && c.base.parts[name] == "" && !c.writing {
			delete(c.own, id)
		}
	}
	return unsent, exist
}

// write completes r, sends it and adopts the reply. offer is the record that r swaps in,
// or nil if it has only entries.
//
// c.mu must be held, with no write in flight. It is released during the round trip, so
// local may gain further changes.
func (c *cell) write(r *request, offer []byte) (taken bool) {
	p, from, wasBehind := c.process, c.shared, c.behind
	var before []byte
	if offer != nil {
		before = bytes.Clone(c.local)
	}
	undo := c.base.parts.apply(r.changes)
	r.since, r.slack, r.followers = c.since(), c.slack, c.base.parts.followers()
	c.base.parts.apply(undo)
	r.joins = len(r.changes) > 0 && time.Since(c.joined) > wholeEvery

	c.writing, c.behind = true, false
	c.mu.Unlock()
	replies, err := p.exchange(p.timeout, map[string]*request{c.name: r})
	c.mu.Lock()
	c.writing = false
	c.written.Broadcast()
	received := c.received
	c.received = nil
	if err != nil {
		c.isolate()
		return false
	}

	reply := replies[c.name]
	if r.joins {
		c.joined = time.Now()
	}
	if reply.taken {
		if c.wrote, c.lastSlack = time.Now(), r.slack; offer != nil || len(r.changes) > 0 && !c.hasEntries() {
			c.touch() // Listings have to read it again.
		}
		if !reply.whole() { // Redis does not send back what it has just been given.
			maps.Copy(reply.changes, r.changes)
		}
	}
	if reply.taken && offer != nil {
		c.takeEntries(offer, before)
		from = before
	}
	taken = c.adopt(reply.delta, from) && reply.taken
	for _, d := range received {
		c.receive(d)
	}
	// The list of followers was made from the old base. One more write puts it right.
	if taken && !wasBehind && c.base.parts.followers() != c.base.parts[followersPart] {
		c.behind = true
	}
	return taken
}

// takeEntries makes in local the changes to entries that lie between the records before and
// offer, unless local has changed those entries again since.
func (c *cell) takeEntries(offer, before []byte) {
	work := newScratch(before, c.local)
	defer work.release()
	work.theirs.Decode(offer)
	replication.MergeQueue(&work.theirs.Queue, work.base.Queue, work.mine.Queue)
	work.mine.Queue = append(work.mine.Queue[:0], work.theirs.Queue...)
	c.set(work.encode(&work.mine))
}

// awaitWrite returns once no write is in flight. c.mu must be held.
func (c *cell) awaitWrite() {
	for c.writing {
		c.written.Wait()
	}
}

const (
	// Changes to the facts that nobody is waiting for are sent in batches, once in
	// spacing rounds (see schedule), so that few swaps collide. The time between
	// batches stays within these bounds.
	soonestBatch, latestBatch = 50 * time.Millisecond, time.Second
	spacing                   = 12
	// swapsPerBatch is how often a batch is offered before it waits for the next.
	swapsPerBatch = 3
	// latestEntries is the longest that a change to an entry waits.
	latestEntries = 375 * time.Millisecond
)

// schedule sets the timers that send whatever part of local Redis does not have.
func (c *cell) schedule() {
	if c.isolated || c.listed {
		c.entriesDue.Stop()
		c.factsDue.Stop()
		return
	}
	facts := c.lost || factsDiffer(c.shared, c.local)
	entries, haveEntries := c.unsentEntries()
	var factsAwaited, entriesAwaited bool
	if facts || entries {
		factsAwaited, entriesAwaited = c.awaited()
	}

	// A round is the time that it takes every other process to swap in turn.
	switch round := time.Duration(c.processes()-1) * c.process.rtt(); {
	case factsAwaited:
		c.factsDue.Within(rand.N(round + 1))
	case facts:
		c.factsDue.Within(min(max(spacing*round, c.swarmGap(), soonestBatch), latestBatch))
	default:
		c.factsDue.Stop()
	}
	switch {
	case c.behind, entries && entriesAwaited:
		c.entriesDue.Within(0)
	case entries:
		c.entriesDue.Within(latestEntries)
	case haveEntries:
		c.entriesDue.Stop()
		c.entriesDue.Within(c.untilHeartbeat())
	default:
		c.entriesDue.Stop()
	}
}

// untilHeartbeat returns how soon this process's entries must be written again, if it has any.
func (c *cell) untilHeartbeat() time.Duration {
	return max(heartbeatEvery+min(c.slack, c.lastSlack)-time.Since(c.wrote), 0)
}

// awaited reports which parts of local other processes are waiting for.
func (c *cell) awaited() (facts, entries bool) {
	work := newScratch(c.shared, c.local)
	defer work.release()
	facts, entries = replication.Awaited(&work.base, &work.mine)
	return facts || c.lost, entries
}

// sendEntries sends the process entries alone, so that they do not wait for the facts,
// which may lose several swaps.
func (c *cell) sendEntries() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.awaitWrite()
	switch unsent, exist := c.unsentEntries(); {
	case c.isolated:
	case !c.behind && (c.lost || len(c.shared) == 0):
		c.offer()
	case c.behind, unsent, exist && c.untilHeartbeat() == 0:
		// In a large swarm, a swap wins only from a base that has just been read, as this one has.
		if c.writeEntries() && time.Since(c.offered) > latestBatch {
			c.offer()
		}
	}
	c.schedule()
}

// sendFacts sends a batch of changes that could wait. A swap that loses brings the base up to
// date, so the next is likely to win. If they go on losing, the record is too busy, and further
// tries would only get in the way of urgent changes. The rest then waits for the next batch.
func (c *cell) sendFacts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for range swapsPerBatch {
		if c.offer() {
			break
		}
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

// offer tries once to give Redis all of local. It reports false if it should be tried
// again.
func (c *cell) offer() (done bool) {
	c.awaitWrite()
	switch unsent, _ := c.unsentEntries(); {
	case c.isolated:
	case c.lost || factsDiffer(c.shared, c.local):
		c.offered = time.Now()
		return c.swap(bytes.Clone(c.local), replication.Lazy)
	case unsent:
		return c.writeEntries()
	}
	return true
}
