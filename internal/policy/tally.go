package policy

import "time"

// tally counts results over a recent stretch of time, in a few slices. It keeps
// no window of its own, since each process brings one.
type tally struct {
	n      uint64
	slices [10]slice // oldest first
}

type slice struct {
	from      Instant
	good, bad uint32
}

// add counts results, to the nearest eighth of window.
func (t *tally) add(now Instant, window time.Duration, good, bad uint32) {
	if t.n == 0 || now.Sub(t.slices[t.n-1].from) >= window/8 {
		if int(t.n) == len(t.slices) {
			t.remove(0)
		}
		t.slices[t.n] = slice{from: now}
		t.n++
	}
	last := &t.slices[t.n-1]
	last.good = min(last.good+good, Off)
	last.bad = min(last.bad+bad, Off)
}

// mark counts one bad result at its exact time. Past the room for those, the two
// closest slices become one, dated to the earlier.
func (t *tally) mark(now Instant) {
	if int(t.n) == len(t.slices) {
		t.merge()
	}
	t.slices[t.n] = slice{from: now, bad: 1}
	t.n++
}

func (t *tally) merge() {
	closest := 1
	for i := 2; i < len(t.slices); i++ {
		if t.slices[i].from-t.slices[i-1].from < t.slices[closest].from-t.slices[closest-1].from {
			closest = i
		}
	}
	t.slices[closest-1].bad += t.slices[closest].bad
	t.remove(closest)
}

func (t *tally) remove(i int) {
	copy(t.slices[i:], t.slices[i+1:])
	t.n--
}

// expire forgets the slices that began more than window ago.
func (t *tally) expire(now Instant, window time.Duration) {
	for t.n > 0 && now.Sub(t.slices[0].from) > window {
		t.remove(0)
	}
}

func (t *tally) within(now Instant, window time.Duration) (good, bad int) {
	for _, s := range t.slices[:t.n] {
		if now.Sub(s.from) <= window {
			good, bad = good+int(s.good), bad+int(s.bad)
		}
	}
	return good, bad
}
