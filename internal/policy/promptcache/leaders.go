package promptcache

import (
	"math/bits"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// A prefix is cached only once the answer to its first request has begun. Calls that
// leave together with the same long prefix therefore each pay for all of it. So the
// first becomes the leader, and the others wait for its first content.

const (
	// leastShared is the smallest prefix, in bytes, that is worth waiting for.
	leastShared = 16 << 10
	// LongestFollow bounds the wait for a leader. It may be thinking, with the prefix
	// long since cached.
	LongestFollow = 15 * time.Second
	// longestUnstreamed takes its place for a leader whose answer comes all at once.
	longestUnstreamed = 5 * time.Second
)

// SharedPrefix returns the prefix of p by which it finds a leader, if p is long enough
// to have one. It ends near a power of two, between a quarter and a half of the way
// through p, so that prompts of different lengths choose the same one.
func SharedPrefix(p policy.Prompt) (_ policy.Prefix, ok bool) {
	if len(p) == 0 || p.Whole().Size < 2*leastShared {
		return policy.Prefix{}, false
	}
	size := 1 << (bits.Len(uint(p.Whole().Size)) - 2)
	for _, prefix := range p {
		if prefix.Landmark && prefix.Size >= size {
			return prefix, true
		}
	}
	return policy.Prefix{}, false
}

// Leaders holds the latest long prefixes that were new to the provider.
type Leaders struct {
	n       int
	leaders [8]leader // oldest first
}

type leader struct {
	prefix uint64
	// call is the ID of the call whose attempt is being read, or zero once it has been.
	call uint64
	// until is when to stop waiting for it or, after that, when the prefix expires.
	until policy.Instant
}

// Fields encodes or decodes l.
func (l *Leaders) Fields(c *stored.Codec) {
	c.Len(&l.n, len(l.leaders))
	for i := range l.n {
		stored.Int(c, &l.leaders[i].prefix)
		stored.Int(c, &l.leaders[i].call)
		stored.Int(c, &l.leaders[i].until)
	}
}

func (l *Leaders) find(prefix uint64, now policy.Instant) *leader {
	for i := range l.n {
		if k := &l.leaders[i]; k.prefix == prefix && now < k.until {
			return k
		}
	}
	return nil
}

// Wait returns the longest that c must still wait for a leader. Zero means that it
// has none.
func (l *Leaders) Wait(c *policy.Call, now policy.Instant) time.Duration {
	if k := l.find(c.SharedPrefix, now); k != nil && k.call != 0 && k.call != c.ID {
		return k.until.Sub(now)
	}
	return 0
}

// Send makes c the leader for its prefix as it leaves, unless that has had one.
func (l *Leaders) Send(c *policy.Call, now policy.Instant) {
	if c.SharedPrefix == 0 || l.find(c.SharedPrefix, now) != nil {
		return
	}
	longest := LongestFollow
	if !c.Streamed {
		longest = longestUnstreamed
	}
	l.remove(func(i int, k *leader) bool { return now >= k.until || i == 0 && l.n == len(l.leaders) })
	l.leaders[l.n] = leader{c.SharedPrefix, c.ID, now.Add(longest)}
	l.n++
}

// Accepted lets the followers of c go, if it is a leader. Its prefix stays cached for life.
func (l *Leaders) Accepted(c *policy.Call, life time.Duration, now policy.Instant) {
	if k := l.find(c.SharedPrefix, now); k != nil && k.call == c.ID {
		k.call, k.until = 0, now.Add(life)
	}
}

// Failed lets another call take the place of c, if it is a leader.
func (l *Leaders) Failed(c *policy.Call) {
	l.remove(func(_ int, k *leader) bool { return k.call == c.ID })
}

func (l *Leaders) remove(unwanted func(int, *leader) bool) {
	var kept Leaders
	for i := range l.n {
		if !unwanted(i, &l.leaders[i]) {
			kept.leaders[kept.n] = l.leaders[i]
			kept.n++
		}
	}
	*l = kept
}
