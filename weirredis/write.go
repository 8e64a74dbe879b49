package weirredis

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/weirredis/internal/replication"
)

const (
	// longestReservation bounds how long the next swap is reserved for a writer, which
	// may have died.
	longestReservation = 50 * time.Millisecond
	// staleAfter is the age at which a base is too old to write from. An older one
	// would show the entries of live processes as expired, and the write would remove
	// them.
	staleAfter = 3 * queue.Heartbeat
)

// writeScript is the one way in which a record changes in Redis: see protocol.go. It
// returns "taken" or "lost", and the snapshot that Redis then holds. Its arguments
// are:
//
//	field      the hash field that holds the snapshot
//	offer      the snapshot that the writer proposes
//	expected   the stamp that the last snapshot must have, or empty to keep its facts
//	named      the IDs of the processes whose entries are taken from the offer
//	life       the key's time to live, in seconds
//	reserve    for how many milliseconds a writer that loses gets the next swap, or 0
//	repairs    whether the offer is stored whole, in place of a damaged snapshot
//	publishes  whether the result is published
//
// The last two are where a snapshot's facts begin, and the size of a process ID.
var writeScript = redis.NewScript(`
local field, offer, expected, named, life, reserve, repairs, publishes = unpack(ARGV, 1, 8)
local factsAt, idSize = tonumber(ARGV[9]), tonumber(ARGV[10])
local function endOfItem(from, at)
	return at + 2 + struct.unpack('<I2', from, at + 1)
end
local last, writer = redis.call('HGET', KEYS[1], field) or '', offer:sub(9, 16)

if #last > factsAt + 2 and expected ~= '' then
	local reserved = redis.call('GET', KEYS[2])
	if last:sub(17, 24) ~= expected or reserved and reserved ~= writer then
		if reserve ~= '0' and not reserved then
			redis.call('SET', KEYS[2], writer, 'PX', reserve)
		end
		return {'lost', last}
	elseif reserved then
		redis.call('DEL', KEYS[2])
	end
end

if #last > factsAt + 2 and repairs == '0' then
	local number = math.max(struct.unpack('>I8', last) + 1, (struct.unpack('>I8', offer)))
	local facts = expected == '' and last or offer
	local parts, isNamed = {struct.pack('>I8', number), writer, facts:sub(17, endOfItem(facts, factsAt))}, {}
	for at = 1, #named, idSize do
		isNamed[named:sub(at, at + idSize - 1)] = true
	end
	local function takeEntries(from, which)
		local at = endOfItem(from, factsAt)
		while at + 2 + idSize <= #from do
			local ends = endOfItem(from, at)
			if isNamed[from:sub(at + 3, at + 2 + idSize)] == which then
				parts[#parts + 1] = from:sub(at + 1, ends)
			end
			at = ends
		end
	end
	takeEntries(last, nil)
	takeEntries(offer, true)
	offer = table.concat(parts)
end
redis.call('HSET', KEYS[1], field, offer)
redis.call('EXPIRE', KEYS[1], life)
if publishes == '1' then
	redis.pcall('PUBLISH', KEYS[1], offer) -- The user may have no channels.
end
return {'taken', offer}`)

// swap offers Redis a record that is local or follows from it, by compare-and-swap. It
// reports whether Redis took it.
func (c *cell) swap(record []byte, u replication.Urgency) bool {
	return c.write(record, bytes.Clone(c.local), c.base.stamp(), u)
}

// writeEntries sends the changes to local's process entries, and leaves the facts in
// Redis as they are. The base must be valid.
func (c *cell) writeEntries() bool {
	_, entries := record.Split(c.local)
	base := c.base.record()
	_, old := record.Split(base)
	data := slices.Concat(base[:len(base)-len(old)], entries)
	return c.write(data, data, nil, replication.Lazy)
}

// write offers Redis the record in data, and adopts the reply. sent is the value of
// local that data includes, and expected is the stamp to compare, if any.
//
// c.mu must be held, with no write in flight. It is released during the round trip, so
// local may gain further changes.
func (c *cell) write(data, sent, expected []byte, u replication.Urgency) (taken bool) {
	p, offer := c.process, c.base.next(c.process.id, data)
	_, named := differences(c.base.record(), data)
	repairs := !c.base.valid()
	if !repairs && time.Since(c.fresh) > staleAfter {
		expected = offer.stamp() // It loses, and so brings the base up to date.
	}
	var reserve time.Duration
	if u == replication.Pressing {
		reserve = min(2*p.rtt()+5*time.Millisecond, longestReservation)
	}
	// To publish every change would send a number of messages that grows with the
	// square of the processes. What can wait reaches the others when they next read or
	// write.
	facts, entries := c.awaited()
	publishes := u != replication.Lazy || facts || entries || repairs

	c.writing = true
	c.mu.Unlock()
	reply, err := ask(p.link, c.name, p.timeout, func(ctx context.Context) ([]string, error) {
		return writeScript.Run(ctx, p.client, []string{c.name, sibling(c.name, "reserved")},
			recordField, []byte(offer), expected, named, keyTTL.Seconds(), reserve.Milliseconds(), repairs, publishes,
			recordAt+record.ChangedSize, record.ProcessSize).StringSlice()
	})
	c.mu.Lock()
	c.writing = false
	c.written.Broadcast()

	if err != nil {
		c.isolate()
	} else if taken = reply[0] == "taken"; taken {
		c.adopt(snapshot(reply[1]), sent)
		c.touch()
	} else {
		c.adopt(snapshot(reply[1]), c.base.record())
	}
	if c.received.number() > c.base.number() {
		c.adopt(c.received, c.base.record())
	}
	c.received = nil
	return taken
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
	// latestEntries is the longest that a change to an entry waits. At one and a half
	// heartbeats, every second heartbeat is sent.
	latestEntries = queue.Heartbeat * 3 / 2
)

// schedule sets the timers that send whatever part of local Redis does not have.
func (c *cell) schedule() {
	facts, entries := differences(c.base.record(), c.local)
	if c.isolated || !facts && !c.lost && len(entries) == 0 {
		c.entriesDue.Stop()
		c.factsDue.Stop()
		return
	}
	// A round is the time that it takes every other process to swap in turn.
	round := time.Duration(c.processes()-1) * c.process.rtt()
	factsAwaited, entriesAwaited := c.awaited()
	if factsAwaited {
		c.factsDue.Within(rand.N(round + 1))
	} else if facts {
		c.factsDue.Within(min(max(spacing*round, soonestBatch), latestBatch))
	}
	if entriesAwaited {
		c.entriesDue.Within(0)
	} else if len(entries) > 0 {
		c.entriesDue.Within(latestEntries)
	}
}

// awaited reports which parts of local other processes are waiting for.
func (c *cell) awaited() (facts, entries bool) {
	work := newScratch(c.base.record(), c.local)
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
	if _, entries := differences(c.base.record(), c.local); !c.base.valid() {
		c.offer()
	} else if len(entries) > 0 && !c.isolated {
		c.writeEntries()
	}
	c.schedule()
}

// sendFacts sends a batch of changes that could wait. If the swap loses, it pauses
// before the next try, so that urgent changes of other processes get through.
func (c *cell) sendFacts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.offer() {
		c.factsDue.Within(1 + rand.N(4*c.process.rtt()+time.Millisecond))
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
	switch facts, entries := differences(c.base.record(), c.local); {
	case c.isolated:
	case facts || c.lost:
		c.lost = false
		return c.swap(bytes.Clone(c.local), replication.Lazy)
	case len(entries) > 0:
		return c.writeEntries()
	}
	return true
}
