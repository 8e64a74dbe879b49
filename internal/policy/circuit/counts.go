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
		if t.n == len(t.slots) {
			t.remove(0)
		}
		t.slots[t.n] = slot{from: now}
		t.n++
	}
	last := &t.slots[t.n-1]
	last.good = min(last.good+good, policy.Off)
	last.bad = min(last.bad+bad, policy.Off)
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

// GoodSince returns the good results that t has counted since it was base.
func (t *Counts) GoodSince(base *Counts) (good uint32) {
	for _, s := range t.slots[:t.n] {
		if i := slices.IndexFunc(base.slots[:base.n], func(b slot) bool { return b.from == s.from }); i >= 0 {
			s.good -= min(base.slots[i].good, s.good)
		}
		good = min(good+s.good, policy.Off)
	}
	return good
}
