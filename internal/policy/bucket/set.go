package bucket

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

const (
	// estimateError is the factor by which an estimate of tokens may be wrong.
	estimateError = 1.25

	// windowDoubt is the share of a call's tokens by which what a window has left may be understated.
	windowDoubt = 0.1

	// longWait is the wait for an announced allowance past which it is treated
	// like a spent quota, and tested now and then.
	longWait = 10 * time.Minute

	// longestSmoothed is the longest window whose bursts are worth giving up.
	longestSmoothed = 10 * time.Second
	// smoothingSlack is the share of a smoothed limit that is left unused, for
	// calls that arrive closer together than they left.
	smoothingSlack = 0.04
)

// Set holds a bucket for each limit that is announced, or that some process has
// configured. Every attempt takes from all of them, but a process waits only for
// the announced ones and its own.
type Set struct {
	n       int
	buckets [8]Bucket
}

// All returns the buckets, which may be changed in place.
func (s *Set) All() []Bucket { return s.buckets[:s.n] }

// Fields encodes or decodes s.
func (s *Set) Fields(c *stored.Codec) {
	c.Len(&s.n, len(s.buckets))
	for i := range s.n {
		item := c.Item()
		s.buckets[i].Fields(c)
		c.End(item)
	}
}

// Find returns the bucket of a limit, or nil.
func (s *Set) Find(id ID) *Bucket {
	for i := range s.n {
		if b := &s.buckets[i]; b.ID() == id {
			return b
		}
	}
	return nil
}

// Add puts b in the set, in place of the bucket least recently seen if it is full.
func (s *Set) Add(b Bucket) *Bucket {
	at := s.n
	if s.n < len(s.buckets) {
		s.n++
	} else {
		at = 0
		for i := range s.buckets {
			if s.buckets[i].Seen < s.buckets[at].Seen {
				at = i
			}
		}
	}
	s.buckets[at] = b
	return &s.buckets[at]
}

// Refresh drops the buckets that have expired, and adds a full one for each of
// the limits l that has none.
func (s *Set) Refresh(l *policy.Limits, now policy.Instant) {
	s.n = len(slices.DeleteFunc(s.All(), func(b Bucket) bool { return b.expired(now) }))
	for i, rate := range [...]policy.Rate{policy.Requests: l.Requests, policy.Tokens: l.Tokens} {
		if unit, n := policy.Unit(i), float64(rate.N); n != 0 && s.Find(configuredID(unit, rate)) == nil {
			s.Add(Bucket{
				Unit: unit, Configured: true, Window: rate.Per,
				Limit: n, Rate: n / rate.Per.Seconds(), Level: n, At: now, Seen: now,
			})
		}
	}
}

// Hopeful returns the least that a window on tokens may seem to have left, and yet have room for
// cost. A call that waits for a window can lose a minute, and one that is refused loses nothing.
func (s *Set) Hopeful(cost policy.Cost) policy.Cost {
	for i := range s.n {
		if b := &s.buckets[i]; !b.Configured && (b.Stepped || b.Sliding) && (b.Unit == policy.Tokens || b.Unit == policy.InputTokens) {
			cost[b.Unit] *= 1 - windowDoubt
		}
	}
	return cost
}

// Wait returns how long a call must wait until every bucket that binds it holds its
// cost, and that of each waiter ahead of it. probe lets the call test an announced
// limit that is used up for long: an allowance can return early, and only a reply
// would tell.
func (s *Set) Wait(l *policy.Limits, cost *policy.Cost, q *queue.Summary, log *recent.Log, probe bool, now policy.Instant) (v policy.Verdict) {
	for i := range s.n {
		b := &s.buckets[i]
		if !b.binds(l) || b.Part(cost) == 0 {
			continue
		}
		need, ahead := b.Part(cost), q.Tokens
		if b.Unit == policy.Requests || b.Unit == policy.OutputTokens {
			ahead = float64(q.Ahead) * need
		}
		alone := b.wait(need, 0, log, now)
		if alone > longWait && !b.Configured && probe {
			continue
		}
		v.Wait = max(v.Wait, b.wait(need, ahead, log, now))
		v.Gap = max(v.Gap, policy.Seconds(need/b.Refill()))
		if q.InFlight == 0 { // Otherwise a reply may yet correct the level.
			v.AtLeast = max(v.AtLeast, alone)
		}
	}
	return v
}

// Take charges every bucket with cost, for a process whose own limits are l.
func (s *Set) Take(l *policy.Limits, cost *policy.Cost, now policy.Instant) {
	for i := range s.n {
		b := &s.buckets[i]
		if !b.Drains() {
			continue
		}
		b.Advance(now)
		b.Level = min(b.Level-b.Part(cost), b.Limit)
		if b.Configured && b.binds(l) {
			b.Seen = now
		} else if b.Configured {
			b.Level = max(b.Level, 0) // Others must not run up a debt for the process that set it.
		}
	}
}

// Correct gives back, or takes, the difference between an attempt's estimate and its
// actual cost, on each bucket that headers have not corrected already. Limits that are
// configured may count another cost than those that are announced.
func (s *Set) Correct(t *policy.Ticket, configured, announced *policy.Cost) {
	for i := range s.n {
		b, actual := &s.buckets[i], announced
		if b.Configured {
			actual = configured
		}
		if b.Drains() && (b.Configured || b.HeadersSeq < t.Seq) {
			b.Level = min(b.Level+b.Part(&t.Cost)-b.Part(actual), b.Limit)
		}
	}
}

// Smooth makes the short configured limits on requests spread their calls evenly.
// It is called on a throttle. A full bucket lets up to twice its limit through in
// one window: what it holds, and what flows in meanwhile. A service that counts in
// windows refuses that, although the user configured the right number.
func (s *Set) Smooth(now policy.Instant) {
	for i := range s.n {
		if b := &s.buckets[i]; b.Configured && !b.Smoothed && b.Unit == policy.Requests && b.Window <= longestSmoothed {
			b.Advance(now)
			b.Smoothed, b.Leak = true, b.Rate*smoothingSlack
		}
	}
}

// AnyAnnounced reports whether the dependency has announced a limit.
func (s *Set) AnyAnnounced() bool {
	return slices.ContainsFunc(s.All(), func(b Bucket) bool { return !b.Configured })
}

// Slots returns the announced cap on attempts in flight, or [policy.Off].
func (s *Set) Slots() int {
	slots := policy.Off
	for i := range s.n {
		if b := &s.buckets[i]; b.Unit == policy.InFlight {
			slots = min(slots, int(policy.Clamp(b.Limit, 1, policy.Off)))
		}
	}
	return slots
}

// RequestRate returns the refill per second of the slowest announced limit on
// requests that is stated by the minute or less, and how much of that limit is
// used. The rate is zero if there is no such limit.
func (s *Set) RequestRate(now policy.Instant) (rate, used float64) {
	for i := range s.n {
		b := &s.buckets[i]
		if !b.Configured && b.Unit == policy.Requests && b.Rate > 0 && b.period() < 2*time.Minute && (rate == 0 || b.Rate < rate) {
			rate, used = b.Rate, b.Limit-b.LevelAt(now)
		}
	}
	return rate, used
}

// Oversize reports whether cost is far more than an announced limit ever allows.
func (s *Set) Oversize(cost *policy.Cost) bool {
	for i := range s.n {
		b := &s.buckets[i]
		if !b.Configured && (b.Unit == policy.Tokens || b.Unit == policy.InputTokens) && cost[b.Unit] > estimateError*b.Limit {
			return true
		}
	}
	return false
}

// View returns the limits in force.
func (s *Set) View(log *recent.Log, now policy.Instant) (limits []policy.Limit) {
	for _, b := range s.All() {
		if b.slide(log, now); !b.expired(now) {
			limits = append(limits, b.view(now))
		}
	}
	return limits
}
