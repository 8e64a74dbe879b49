package weirredis

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/weirredis/internal/replication"
)

const (
	// longestKept bounds how long a swap is kept for a writer, who may never come.
	longestKept = 50 * time.Millisecond
	// staleAfter is the age at which a base is no longer acted on, well before it
	// would show live processes as gone.
	staleAfter = 3 * queue.Heartbeat
)

// writeScript stores the [edition] that follows from an offer, and returns it. A
// swap writes the offer's facts, unless the last edition lacks the expected stamp:
// then it writes nothing, and returns that. With no stamp expected, the last facts
// stay. Either way only the seats named are taken from the offer, so that no
// process loses a swap to another's comings and goings. An offer that mends a
// damaged edition, or finds none, is stored whole.
//
// A pressing change that has lost keeps the next swap for its writer, for about
// one round trip.
var writeScript = redis.NewScript(`
local field, offer, expected, named, life, keep, mends, publishes = unpack(ARGV, 1, 8)
local factsAt, idSize = tonumber(ARGV[9]), tonumber(ARGV[10])
local function endOfItem(from, at)
	return at + 2 + struct.unpack('<I2', from, at + 1)
end
local last, writer = redis.call('HGET', KEYS[1], field) or '', offer:sub(9, 16)

if #last > factsAt + 2 and expected ~= '' then
	local kept = redis.call('GET', KEYS[2])
	if last:sub(17, 24) ~= expected or kept and kept ~= writer then
		if keep ~= '0' and not kept then
			redis.call('SET', KEYS[2], writer, 'PX', keep)
		end
		return {'lost', last}
	elseif kept then
		redis.call('DEL', KEYS[2])
	end
end

if #last > factsAt + 2 and mends == '0' then
	local number = math.max(struct.unpack('>I8', last) + 1, (struct.unpack('>I8', offer)))
	local facts = expected == '' and last or offer
	local parts, isNamed = {struct.pack('>I8', number), writer, facts:sub(17, endOfItem(facts, factsAt))}, {}
	for at = 1, #named, idSize do
		isNamed[named:sub(at, at + idSize - 1)] = true
	end
	local function takeSeats(from, which)
		local at = endOfItem(from, factsAt)
		while at + 2 + idSize <= #from do
			local ends = endOfItem(from, at)
			if isNamed[from:sub(at + 3, at + 2 + idSize)] == which then
				parts[#parts + 1] = from:sub(at + 1, ends)
			end
			at = ends
		end
	end
	takeSeats(last, nil)
	takeSeats(offer, true)
	offer = table.concat(parts)
end
redis.call('HSET', KEYS[1], field, offer)
redis.call('EXPIRE', KEYS[1], life)
if publishes == '1' then
	redis.call('PUBLISH', KEYS[1], offer)
end
return {'taken', offer}`)

// swap offers Redis record, which is local or follows from it, and reports
// whether Redis took it.
func (c *cell) swap(record []byte, u replication.Urgency) bool {
	return c.write(record, bytes.Clone(c.local), c.base.stamp(), u)
}

// post gives Redis the changes to local's seats, whatever has become of the facts.
// The base must be whole.
func (c *cell) post() bool {
	_, seats := record.Split(c.local)
	base := c.base.record()
	_, old := record.Split(base)
	data := slices.Concat(base[:len(base)-len(old)], seats)
	return c.write(data, data, nil, replication.Lazy)
}

// write runs writeScript on record, which accounts for all of local up to sent.
// c.mu must be held and no write on its way. It is released meanwhile, so local
// may gain further changes.
func (c *cell) write(data, sent, expected []byte, u replication.Urgency) (taken bool) {
	m, offer := c.member, c.base.next(c.member.process, data)
	_, named := differences(c.base.record(), data)
	mends := !c.base.whole()
	if !mends && time.Since(c.fresh) > staleAfter {
		expected = offer.stamp() // It loses, and so brings the base up to date.
	}
	var keep time.Duration
	if u == replication.Pressing {
		keep = min(2*m.rtt()+5*time.Millisecond, longestKept)
	}
	// Publishing every change would cost the square of the processes. The others
	// come by the rest as they write and read.
	facts, seats := c.awaited()
	publishes := u != replication.Lazy || facts || seats || mends

	c.writing = true
	c.mu.Unlock()
	reply, err := ask(m.link, c.name, m.timeout, func(ctx context.Context) ([]string, error) {
		return writeScript.Run(ctx, m.client, []string{c.name, sibling(c.name, "kept")},
			recordField, []byte(offer), expected, named, idleLife.Seconds(), keep.Milliseconds(), mends, publishes,
			recordAt+record.ChangedSize, record.ProcessSize).StringSlice()
	})
	c.mu.Lock()
	c.writing = false
	c.written.Broadcast()

	if err != nil {
		c.isolate()
	} else if taken = reply[0] == "taken"; taken {
		c.adopt(edition(reply[1]), sent)
	} else {
		c.adopt(edition(reply[1]), c.base.record())
	}
	if c.heard.number() > c.base.number() {
		c.adopt(c.heard, c.base.record())
	}
	c.heard = nil
	return taken
}

// await returns once no write is on its way.
func (c *cell) await() {
	for c.writing {
		c.written.Wait()
	}
}
