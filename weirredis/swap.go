package weirredis

import (
	"bytes"
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
)

const (
	// A lazy change is sent within these bounds: later where more processes and
	// longer round trips would make swaps collide.
	soonestSend = 50 * time.Millisecond
	latestSend  = policy.Heartbeat * 3 / 2
	// longestKept bounds how long a swap is kept for a writer, who may never come.
	longestKept = 50 * time.Millisecond
)

// swapScript stores and publishes an edition if the last has the expected tag, or
// is gone. Otherwise it returns the last. A pressing change that has lost keeps
// the next swap for its writer, for about one round trip.
var swapScript = redis.NewScript(`
local last = redis.call('HGET', KEYS[1], ARGV[1])
local writer, kept = string.sub(ARGV[3], 9, 16), redis.call('GET', KEYS[2])
if last and (string.sub(last, 1, 16) ~= ARGV[2] or kept and kept ~= writer) then
	if ARGV[5] ~= '0' and not kept then
		redis.call('SET', KEYS[2], writer, 'PX', ARGV[5])
	end
	return last
end
if kept then
	redis.call('DEL', KEYS[2])
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
redis.call('EXPIRE', KEYS[1], ARGV[4])
redis.call('PUBLISH', KEYS[1], ARGV[3])
return false`)

// swap offers Redis record, which is local or follows from it, and reports
// whether Redis took it. c.mu must be held and no swap on its way. It is
// released meanwhile, so local may gain further changes.
func (c *cell) swap(record []byte, u policy.Urgency) bool {
	m, before, tag := c.member, bytes.Clone(c.local), c.base.tag()
	offer := c.base.next(m.process, record)
	var keep time.Duration
	if u == policy.Pressing {
		keep = min(2*m.rtt()+5*time.Millisecond, longestKept)
	}
	c.swapping = true
	c.mu.Unlock()
	last, err := ask(m.link, c.name, m.timeout, func(ctx context.Context) (string, error) {
		return swapScript.Run(ctx, m.client, []string{c.name, sibling(c.name, "kept")},
			recordField, tag, []byte(offer), idleLife.Seconds(), keep.Milliseconds()).Text()
	})
	c.mu.Lock()
	c.swapping = false
	c.swapped.Broadcast()

	taken := err == nil && last == ""
	switch {
	case err != nil:
		c.isolate()
	case taken:
		if c.adopt(offer, before); c.due && !c.dirty() && c.timer.Stop() {
			c.due = false // What it was set for has gone along.
		}
	default:
		c.adopt(edition(last), c.base.record())
	}
	if c.heard.number() > c.base.number() {
		c.adopt(c.heard, c.base.record())
	}
	c.heard = nil
	return taken
}

// await returns once no swap is on its way.
func (c *cell) await() {
	for c.swapping {
		c.swapped.Wait()
	}
}

func (c *cell) delay(u policy.Urgency) time.Duration {
	if u == policy.Prompt {
		return 0
	}
	return min(max(4*time.Duration(len(c.peers))*c.member.rtt(), soonestSend), latestSend)
}

// sendWithin makes sure that send runs within wait.
func (c *cell) sendWithin(wait time.Duration) {
	if c.isolated || c.due && wait > 0 {
		return
	}
	c.due, c.prompt = true, wait == 0
	if c.timer == nil {
		c.timer = time.AfterFunc(wait, c.send)
	} else {
		c.timer.Reset(wait)
	}
}

// send swaps in the changes that could wait. If it loses and nobody is waiting to
// hear of them, it leaves room for those that cannot before it tries again.
func (c *cell) send() {
	c.mu.Lock()
	defer c.mu.Unlock()
	prompt := c.prompt
	if c.due, c.prompt = false, false; c.offer() {
		return
	}
	if c.due = false; prompt || c.prompt {
		c.sendWithin(0)
	} else {
		c.sendWithin(1 + rand.N(4*c.member.rtt()+time.Millisecond))
	}
}

// drain is send for a process that is leaving.
func (c *cell) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for sent := false; !sent; {
		sent = c.offer()
	}
}

// offer tries once to swap local in, and reports whether that is done with.
func (c *cell) offer() bool {
	if c.await(); c.isolated || !c.dirty() && !c.lost {
		return true
	}
	c.lost = false
	return c.swap(bytes.Clone(c.local), policy.Lazy)
}
