package circuit

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// Counts is a rolling count of good and bad results, kept in a few time slots. The
// length of the window is an argument, since each process may configure its own.
type Counts struct {
	n     int
	slots [10]slot // oldest first
}

type slot struct {
	from      policy.Instant
	good, bad uint32
}

func (t *Counts) fields(c *stored.Codec) {
	c.Len(&t.n, len(t.slots))
	for i := range t.n {
		stored.Int(c, &t.slots[i].from)
		stored.Int(c, &t.slots[i].good)
		stored.Int(c, &t.slots[i].bad)
	}
}

// Add counts results, dated to the nearest eighth of window.
func (t *Counts) Add(now policy.Instant, window time.Duration, good, bad uint32) {
	if t.n == 0 || now.Sub(t.slots[t.n-1].from) >= window/8 {
		t.begin(now)
	}
	last := &t.slots[t.n-1]
	last.good = min(last.good+good, policy.Off)
	last.bad = min(last.bad+bad, policy.Off)
}

// begin adds an empty slot, in place of the oldest if there is no room.
func (t *Counts) begin(now policy.Instant) *slot {
	if t.n == len(t.slots) {
		t.remove(0)
	}
	t.slots[t.n] = slot{from: now}
	t.n++
	return &t.slots[t.n-1]
}

// addExactly counts one bad result in a slot of its own, and so at its exact time.
// If window holds too many for that, the two closest slots become one, dated to
// the earlier.
func (t *Counts) addExactly(now policy.Instant, window time.Duration) {
	for t.n > 0 && now.Sub(t.slots[0].from) > window {
		t.remove(0)
	}
	if t.n == len(t.slots) {
		closest := 1
		for i := 2; i < t.n; i++ {
			if t.slots[i].from-t.slots[i-1].from < t.slots[closest].from-t.slots[closest-1].from {
				closest = i
			}
		}
		t.slots[closest-1].bad += t.slots[closest].bad
		t.remove(closest)
	}
	t.slots[t.n] = slot{from: now, bad: 1}
	t.n++
}

func (t *Counts) remove(i int) { t.n = len(slices.Delete(t.slots[:t.n], i, i+1)) }

func (t *Counts) within(now policy.Instant, window time.Duration) (good, bad int) {
	for _, s := range t.slots[:t.n] {
		if now.Sub(s.from) <= window {
			good, bad = good+int(s.good), bad+int(s.bad)
		}
	}
	return good, bad
}

// MergeGood adds to t the good results that mine has counted since it was base, which
// t also follows from. shift converts an instant of mine to the time of t.
//
// It needs no window. Where mine began a new slot, its own window called for one, so t
// gets one too, unless another process has begun one since base.
func (t *Counts) MergeGood(base, mine *Counts, shift time.Duration) {
	othersBegan := t.n > 0 && base.find(t.slots[t.n-1].from) == nil
	for _, s := range mine.slots[:mine.n] {
		var into *slot
		if old := base.find(s.from); old != nil {
			s.good -= min(old.good, s.good)
			into = t.find(s.from) // nil if it has been dropped as too old
		} else if othersBegan {
			into = &t.slots[t.n-1]
		} else {
			into = t.begin(s.from.Add(shift))
		}
		if into != nil {
			into.good = min(into.good+s.good, policy.Off)
		}
	}
}

// find returns the slot that began at from, or nil.
func (t *Counts) find(from policy.Instant) *slot {
	if i := slices.IndexFunc(t.slots[:t.n], func(s slot) bool { return s.from == from }); i >= 0 {
		return &t.slots[i]
	}
	return nil
}
