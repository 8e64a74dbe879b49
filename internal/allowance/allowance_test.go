package allowance

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

// timed holds limits of ten a second.
var timed = map[string]func() Limit{
	"bucket":  func() Limit { return NewBucket(10, 10, 10) },
	"fixed":   func() Limit { return NewFixedWindow(10, time.Second, 300*ms) },
	"sliding": func() Limit { return NewSlidingWindow(10, time.Second) },
}

func TestEachModelRefillsInItsOwnWay(t *testing.T) {
	for name, want := range map[string][2]time.Duration{
		"bucket":  {100 * ms, 900 * ms},
		"fixed":   {500 * ms, 500 * ms},
		"sliding": {800 * ms, 1000 * ms},
	} {
		l := timed[name]()
		l.Charge(0, 4)
		l.Charge(200*ms, 7)
		if got := [2]time.Duration{l.Wait(200*ms, 2), l.UntilFull(200 * ms)}; got != want {
			t.Errorf("%s: wait and until full = %v, want %v", name, got, want)
		}
		if got := l.Wait(200*ms, 11); got != Never {
			t.Errorf("%s: more than the size fits in %v", name, got)
		}
	}
}

func TestWaitIsExactAndGreedNeverBeatsTheBound(t *testing.T) {
	for name, build := range timed {
		rng := rand.New(rand.NewPCG(1, 2))
		l, now := build(), time.Duration(0)
		var work Work
		for range 500 {
			n := float64(1 + rng.IntN(10))
			wait := l.Wait(now, n)
			if wait > ms && Take(l, now+wait-ms, n) {
				t.Fatalf("%s: %v fitted before its wait was over", name, n)
			}
			if now += wait; !Take(l, now, n) {
				t.Fatalf("%s: %v did not fit after its wait", name, n)
			}
			work = append(work, []Call{{n, 50 * ms}})
		}
		if bound := Shortest(work, build()); bound > now+50*ms || bound < now/2 {
			t.Errorf("%s: bound %v, but greed took %v", name, bound, now+50*ms)
		}
	}
}

func TestResizeTakesEffectAtOnce(t *testing.T) {
	for name, build := range timed {
		l := build()
		l.Resize(0, 5)
		if !Take(l, 0, 5) || Take(l, 0, 1) || l.Size() != 5 {
			t.Errorf("%s does not hold exactly 5", name)
		}
	}
}

func TestBucketDebtIsBounded(t *testing.T) {
	b := NewBucket(10, 10, 0)
	b.Charge(0, 1000)
	if got := b.UntilFull(0); got != 2*time.Second || b.Remaining(0) != 0 {
		t.Errorf("full in %v with %v left, want 2s and 0", got, b.Remaining(0))
	}
}

func TestInFlightFreesRoomOnlyOnRelease(t *testing.T) {
	c := NewInFlight(2)
	if !Take(c, 0, 2) || Take(c, time.Hour, 1) {
		t.Fatal("the cap is not 2")
	}
	if c.Release(1); !Take(c, time.Hour, 1) {
		t.Error("a released place stayed taken")
	}
}

func TestShortestIsTheTightestBound(t *testing.T) {
	work := slices.Repeat(Work{slices.Repeat([]Call{{1, 400 * ms}}, 15)}, 32)
	for want, limits := range map[time.Duration][]Limit{
		6000 * ms:  nil,
		22800 * ms: {NewBucket(20, 1200, 32)},
		23150 * ms: {NewBucket(20, 1200, 1200), NewFixedWindow(20, time.Second, 250*ms)},
		24000 * ms: {NewInFlight(8)},
	} {
		if got := Shortest(work, limits...); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
