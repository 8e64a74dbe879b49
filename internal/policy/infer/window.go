package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

const (
	slotTime = 500 * time.Millisecond
	// windowSpan is a minute, and some slack for attempts that travel at different speeds.
	windowSpan = time.Minute + 100*time.Millisecond
	maxSlots   = int(windowSpan/slotTime) + 2
)

// unit indexes an amount.
type unit uint8

const (
	requests unit = iota
	tokens
)

// amount is some attempts, counted in both units.
type amount [2]float64

// amountOf converts a cost. A call that uses no tokens counts as one, so that the
// candidates in tokens then predict as those in requests do.
func amountOf(c *policy.Cost) amount {
	return amount{c[policy.Requests], max(c[policy.UsedTokens], c[policy.Requests])}
}

func (a amount) plus(b amount) amount   { return amount{a[0] + b[0], a[1] + b[1]} }
func (a amount) minus(b amount) amount  { return a.plus(b.times(-1)) }
func (a amount) times(n float64) amount { return amount{a[0] * n, a[1] * n} }
func (a amount) orZero() amount         { return amount{max(a[0], 0), max(a[1], 0)} }

func (a *amount) fields(c *stored.Codec) {
	c.Float(&a[requests])
	c.Float(&a[tokens])
}

// window is a sliding window over the attempts of the last minute that were not
// refused. Attempts that left within slotTime of each other share a slot.
type window struct {
	n     int
	slots [maxSlots]slot // oldest first
}

type slot struct {
	from policy.Instant
	amount
}

func (w *window) fields(c *stored.Codec) {
	c.Len(&w.n, maxSlots)
	for i := range w.n {
		stored.Int(c, &w.slots[i].from)
		w.slots[i].fields(c)
	}
}

// add counts attempts that left at a moment. The amount is negative to take some back.
func (w *window) add(a amount, at policy.Instant) {
	if a[requests] > 0 && (w.n == 0 || at.Sub(w.slots[w.n-1].from) >= slotTime) {
		old := 0
		for old < w.n && (w.n-old == maxSlots || w.slots[old].expires() <= at) {
			old++
		}
		kept := copy(w.slots[:], w.slots[old:w.n])
		clear(w.slots[kept:w.n])
		w.slots[kept], w.n = slot{from: at}, kept+1
	}
	for i := w.n - 1; i >= 0; i-- {
		if s := &w.slots[i]; s.from <= at {
			s.amount = s.plus(a).orZero()
			return
		}
	}
}

// expires returns when the last attempt in s has surely left a provider's minute.
func (s *slot) expires() policy.Instant { return s.from.Add(slotTime + windowSpan) }

// since sums the slots that began after a moment.
func (w *window) since(t policy.Instant) (sum amount) {
	for i := w.n - 1; i >= 0 && w.slots[i].from > t; i-- {
		sum = sum.plus(w.slots[i].amount)
	}
	return sum
}

// held returns the most that a provider's sliding minute may be holding at now, and
// surelyHeld the least.
func (w *window) held(now policy.Instant) amount { return w.since(now.Add(-slotTime - windowSpan)) }

func (w *window) surelyHeld(now policy.Instant) amount { return w.since(now.Add(-time.Minute)) }

// oldest returns when the first attempt that is held left.
func (w *window) oldest(now policy.Instant) policy.Instant {
	for i := range w.n {
		if w.slots[i].expires() > now {
			return w.slots[i].from
		}
	}
	return now
}

// wait returns the time until no more than room is held.
func (w *window) wait(u unit, room float64, now policy.Instant) time.Duration {
	for i := w.n - 1; i >= 0; i-- {
		if room -= w.slots[i].amount[u]; room < 0 {
			return w.slots[i].expires().Sub(now)
		}
	}
	return 0
}
