// Package recent keeps a log of what was sent to a dependency in the last minute. A
// provider's sliding window holds just that, so the log tells when there will be room in one.
package recent

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

const (
	// Span is how far back a [Log] reaches.
	Span = time.Minute
	// travel covers the difference in the time that attempts take to arrive.
	travel = 100 * time.Millisecond
	// Attempts that left within slotTime of each other are logged together.
	slotTime = 500 * time.Millisecond
	// Expired slots are dropped once they are one in staleShare. Dropping any moves all the
	// others, and a store that sends only the bytes that changed must then send the whole log.
	staleShare = 8
	maxSlots   = (int((Span+travel)/slotTime) + 3) * staleShare / (staleShare - 1)
)

// Unit indexes an [Amount].
type Unit uint8

// The units.
const (
	Requests Unit = iota
	Tokens
)

// Amount is some attempts, counted in both units.
type Amount [2]float64

// AmountOf converts a cost. A call that uses no tokens counts as one, so that a limit
// on tokens then acts as one on requests does.
func AmountOf(c *policy.Cost) Amount {
	return Amount{c[policy.Requests], max(c[policy.UsedTokens], c[policy.Requests])}
}

// Plus returns the sum of a and b.
func (a Amount) Plus(b Amount) Amount { return Amount{a[0] + b[0], a[1] + b[1]} }

// Minus returns a less b.
func (a Amount) Minus(b Amount) Amount { return a.Plus(b.Times(-1)) }

// Times returns a multiplied by n.
func (a Amount) Times(n float64) Amount { return Amount{a[0] * n, a[1] * n} }

// OrZero returns a with zero in place of a negative count.
func (a Amount) OrZero() Amount { return Amount{max(a[0], 0), max(a[1], 0)} }

// Fields encodes or decodes a.
func (a *Amount) Fields(c *stored.Codec) {
	c.Float(&a[Requests])
	c.Float(&a[Tokens])
}

// Log holds the attempts of the last minute that were not refused. The zero Log is empty.
type Log struct {
	n     int
	slots [maxSlots]slot // oldest first
}

// slot is some attempts, of which the first left at from and the last so many
// milliseconds later.
type slot struct {
	from   policy.Instant
	millis uint16
	Amount
}

// expires returns when the attempts in s have surely left a provider's window.
func (s *slot) expires(window time.Duration) policy.Instant {
	return s.from.Add(time.Duration(s.millis)*time.Millisecond + window + travel)
}

// Fields encodes or decodes l.
func (l *Log) Fields(c *stored.Codec) {
	c.Len(&l.n, maxSlots)
	for i := range l.n {
		s := &l.slots[i]
		stored.Int(c, &s.from)
		c.Short(&s.millis)
		s.Fields(c)
	}
}

// Add logs attempts that left at a moment. To correct what was logged for that moment,
// a holds the difference, which has no more requests.
func (l *Log) Add(a Amount, at policy.Instant) {
	if a[Requests] > 0 && (l.n == 0 || at.Sub(l.slots[l.n-1].from) >= slotTime) {
		l.makeRoom(at)
		l.slots[l.n], l.n = slot{from: at}, l.n+1
	}
	for i := l.n - 1; i >= 0; i-- {
		if s := &l.slots[i]; s.from <= at {
			s.Amount = s.Plus(a).OrZero()
			s.millis = max(s.millis, uint16(min(at.Sub(s.from), slotTime).Milliseconds()))
			return
		}
	}
}

// makeRoom leaves at least one slot free.
func (l *Log) makeRoom(now policy.Instant) {
	old := 0
	for old < l.n && (l.n-old == maxSlots || l.slots[old].expires(Span) <= now) {
		old++
	}
	if old*staleShare >= l.n || l.n == maxSlots {
		kept := copy(l.slots[:], l.slots[old:l.n])
		clear(l.slots[kept:l.n])
		l.n = kept
	}
}

// Since returns what has surely left after a moment.
func (l *Log) Since(t policy.Instant) (sum Amount) {
	for i := l.n - 1; i >= 0 && l.slots[i].from > t; i-- {
		sum = sum.Plus(l.slots[i].Amount)
	}
	return sum
}

// Held returns the most that a provider's sliding window may be holding at now.
func (l *Log) Held(window time.Duration, now policy.Instant) (sum Amount) {
	for i := l.n - 1; i >= 0 && l.slots[i].expires(window) > now; i-- {
		sum = sum.Plus(l.slots[i].Amount)
	}
	return sum
}

// Oldest returns when the first attempt of the last minute left.
func (l *Log) Oldest(now policy.Instant) policy.Instant {
	for i := range l.n {
		if l.slots[i].expires(Span) > now {
			return l.slots[i].from
		}
	}
	return now
}

// Wait returns the time until a sliding window holds no more than room.
func (l *Log) Wait(u Unit, room float64, window time.Duration, now policy.Instant) time.Duration {
	for i := l.n - 1; i >= 0; i-- {
		if room -= l.slots[i].Amount[u]; room < -1e-9 {
			return max(l.slots[i].expires(window).Sub(now), 0)
		}
	}
	return 0
}
