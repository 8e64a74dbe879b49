package policy

import (
	"bytes"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// bench is a record, and one process that uses it.
type bench struct {
	Record
	policy Policy
	now    Instant
	flying []*flight
	calls  uint64
}

type flight struct {
	call   Call
	ticket Ticket
}

func newBench() *bench { return &bench{policy: ForModels(), now: 1e18} }

func (b *bench) pass(d time.Duration) { b.now = b.now.Add(d) }

func (b *bench) presence() *Presence {
	me := &Presence{Process: 1, InFlight: uint32(len(b.flying))}
	b.Attend(me, b.now)
	return me
}

func (b *bench) admit(s Size) (*flight, Verdict) {
	b.calls++
	f := &flight{call: Call{ID: b.calls, Size: s}}
	var v Verdict
	if f.ticket, v = b.Admit(&b.policy, &f.call, b.presence(), b.now); v.Reason != Admitted {
		return nil, v
	}
	b.flying = append(b.flying, f)
	b.presence()
	return f, v
}

func (b *bench) settle(i int, res Result) {
	f := b.flying[i]
	b.flying = append(b.flying[:i], b.flying[i+1:]...)
	b.Settle(&b.policy, &f.call, &f.ticket, &res, b.presence(), 0.5, b.now)
}

// learn makes one call whose reply carries readings.
func (b *bench) learn(readings ...Reading) {
	b.admit(Size{})
	b.settle(len(b.flying)-1, Result{Status: 200, Readings: readings})
}

// drain admits calls of size s until one must wait, and returns how many left.
func (b *bench) drain(s Size) (n int, v Verdict) {
	for ; n < 100_000; n++ {
		if _, v = b.admit(s); v.Reason != Admitted {
			break
		}
	}
	return n, v
}

func TestAnnouncedLimitsAreFollowed(t *testing.T) {
	const ms, day = time.Millisecond, 24 * time.Hour
	text := Size{Text: 4000, MaxOutput: 10}
	for _, test := range []struct {
		name    string
		reading Reading
		size    Size
		leave   int
		wait    time.Duration // for the next, to within a tenth
	}{
		{"reset means full, not the next slot", Reading{Limit: 600, Remaining: 5, Window: time.Minute, Reset: 59500 * ms, Grain: ms}, Size{}, 4, 100 * ms},
		{"a daily limit under a minute's header", Reading{Limit: 1000, Remaining: 2, Window: time.Minute, Reset: day * 998 / 1000, Grain: ms}, Size{}, 1, 86400 * ms},
		{"a window that returns at once", Reading{Limit: 5000, Remaining: 3, Window: time.Hour, Reset: 5 * time.Minute, Grain: time.Second, Stepped: true}, Size{}, 3, 5 * time.Minute},
		{"a window whose size is not given", Reading{Remaining: 2, Reset: 30 * time.Second, Stepped: true}, Size{}, 2, 30 * time.Second},
		{"input tokens", Reading{Unit: InputTokens, Limit: 60_000, Remaining: 4000, Window: time.Minute}, text, 3, time.Second},
		{"an output cap that is reserved", Reading{Unit: Tokens, Limit: 60_000, Remaining: 12_200, Window: time.Minute}, Size{Text: 4000, MaxOutput: 10_000, Reserve: ReserveSum}, 1, 11 * time.Second},
		{"an output cap that is not", Reading{Unit: Tokens, Limit: 60_000, Remaining: 12_504, Window: time.Minute}, Size{Text: 4000, MaxOutput: 128_000}, 9, 1256 * ms},
		{"images", Reading{Unit: InputTokens, Limit: 60_000, Remaining: 7200, Window: time.Minute}, Size{Media: 3000}, 2, 3 * time.Second},
		{"calls in flight", Reading{Unit: InFlight, Limit: 4}, Size{}, 4, ms},
		{"not a share of a subscription", Reading{Unit: Share, Limit: 1, Reset: time.Hour, Stepped: true}, Size{}, 100_000, 0},
		{"not a remainder with no refill", Reading{Remaining: 1}, Size{}, 100_000, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench()
			b.learn(test.reading)
			if n, v := b.drain(test.size); n != test.leave || (v.Wait-test.wait).Abs() > test.wait/10 {
				t.Errorf("%d left and the next waits %v, want %d and %v", n, v.Wait, test.leave, test.wait)
			}
		})
	}
}

func TestOnlyTheLatestSentReadingCounts(t *testing.T) {
	b := newBench()
	b.learn(Reading{Limit: 100, Remaining: 13, Window: 24 * time.Hour})
	for range 2 {
		b.admit(Size{})
		b.pass(time.Second)
	}
	reading := func(remaining float64) Result {
		return Result{Readings: []Reading{{Limit: 100, Remaining: remaining, Window: 24 * time.Hour}}}
	}
	b.settle(1, reading(11))
	b.settle(0, reading(90))
	if n, _ := b.drain(Size{}); n != 10 {
		t.Errorf("%d left, want 10", n)
	}
}

func TestExhaustedDailyAllowanceIsStillProbedEachMinute(t *testing.T) {
	b := newBench()
	b.learn(Reading{Limit: 50, Window: 24 * time.Hour, Reset: 20 * time.Hour, Stepped: true})
	for _, want := range []int{0, 1, 0, 1} {
		b.pass(30 * time.Second)
		if n, _ := b.drain(Size{}); n != want {
			t.Fatalf("%d left, want %d", n, want)
		}
	}
}

func TestTokensPerByteAreLearnedFromUsage(t *testing.T) {
	b := newBench()
	for _, s := range []Size{{Text: 10_000}, {Text: 10, Media: 1500}} {
		b.admit(s)
		b.settle(0, Result{Usage: Usage{Input: 9000, Free: 4000, Output: 100}})
	}
	if got := b.Estimate(Size{Text: 2000}); got != 1100 {
		t.Errorf("estimate = %v, want half the bytes and the usual output", got)
	}
}

func TestClockThatJumpsBackDoesNotLengthenAWait(t *testing.T) {
	b := newBench()
	b.admit(Size{})
	b.settle(0, Result{Outcome: Throttled, Hint: 10 * time.Second})
	b.pass(-24 * time.Hour)
	if _, v := b.admit(Size{}); v.Wait != 10*time.Second {
		t.Errorf("after the jump, the wait is %v", v.Wait)
	}
	b.pass(10 * time.Second)
	if _, v := b.admit(Size{}); v.Reason != Admitted {
		t.Errorf("ten seconds later: %+v", v)
	}
}

func TestFullLineStillServesTheLongestWaiter(t *testing.T) {
	b := newBench()
	b.policy.Limits.Concurrency = 1
	for i := range uint64(maxSeats + 50) {
		since := b.now - Instant(i) // Each has waited longer than the last.
		b.Attend(&Presence{Process: i + 1, Waiting: 1, Since: since, Oldest: since}, b.now)
	}
	for i, want := range map[uint64]Reason{0: Turn, maxSeats + 48: Turn, maxSeats + 49: Admitted} {
		since, r := b.now-Instant(i), b.Record
		me := &Presence{Process: i + 1, Waiting: 1, Since: since, Oldest: since}
		if _, v := r.Admit(&b.policy, &Call{ID: 1}, me, b.now); v.Reason != want {
			t.Errorf("process %d is waiting for %v", i+1, v.Reason)
		}
	}
}

func anyResult(t *rapid.T) Result {
	span := rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond, time.Second, time.Minute, 24 * time.Hour})
	amount := rapid.SampledFrom([]float64{0, 0.5, 1, 20, 1e6, 1e18})
	res := Result{
		Outcome: Outcome(rapid.IntRange(0, Outcomes-1).Draw(t, "outcome")), Hint: span.Draw(t, "hint"),
		Usage: Usage{Input: rapid.IntRange(0, 1e6).Draw(t, "input"), Free: rapid.IntRange(0, 1e3).Draw(t, "free")},
	}
	for range rapid.IntRange(0, 2).Draw(t, "readings") {
		res.Readings = append(res.Readings, Reading{
			Unit: Unit(rapid.IntRange(0, units-1).Draw(t, "unit")), Limit: amount.Draw(t, "limit"), Remaining: amount.Draw(t, "remaining"),
			Window: span.Draw(t, "window"), Reset: span.Draw(t, "reset"), Grain: span.Draw(t, "grain"), Stepped: rapid.Bool().Draw(t, "stepped"),
		})
	}
	return res
}

func TestInvariantsHoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBench()
		b.policy.Limits.Concurrency = rapid.IntRange(0, 5).Draw(t, "concurrency")
		var paused Instant // by the hints so far
		t.Repeat(map[string]func(*rapid.T){
			"time passes": func(t *rapid.T) {
				b.pass(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 40 * time.Second}).Draw(t, "for"))
			},
			"a call comes": func(t *rapid.T) {
				open := b.Circuit(b.now).Reason.Open() && b.circuit.culprit == 0
				f, v := b.admit(Size{Text: rapid.IntRange(0, 1e6).Draw(t, "text")})
				switch limit := b.policy.Limits.Concurrency; {
				case f == nil && v.Wait <= 0:
					t.Fatalf("refused with no time to come back: %+v", v)
				case f != nil && b.now < paused:
					t.Fatalf("left %v before a hint had passed", paused.Sub(b.now))
				case f != nil && open != f.ticket.canary && b.circuit.culprit == 0:
					t.Fatalf("circuit open: %v, canary: %v", open, f.ticket.canary)
				case limit > 0 && len(b.flying) > limit:
					t.Fatalf("%d in flight", len(b.flying))
				}
			},
			"a reply comes": func(t *rapid.T) {
				if len(b.flying) == 0 {
					t.Skip()
				}
				res := anyResult(t)
				if res.Outcome == Unavailable && res.Hint <= longestHint {
					paused = max(paused, b.now.Add(res.Hint))
				}
				b.settle(rapid.IntRange(0, len(b.flying)-1).Draw(t, "which"), res)
			},
			"": func(t *rapid.T) {
				var copied Record
				if copied.SetBytes(b.Bytes()); !bytes.Equal(copied.Bytes(), b.Bytes()) {
					t.Fatal("the record did not survive its stored form")
				}
				for _, l := range b.View(b.now).Limits {
					if sum := l.Limit + l.Remaining; math.IsNaN(sum) || math.IsInf(sum, 0) {
						t.Fatalf("limit %+v", l)
					}
				}
			},
		})

		// Nothing wedges: once the past has faded, a call leaves.
		b.flying = nil
		b.pass(26 * time.Hour)
		if _, v := b.admit(Size{Text: 100}); v.Reason != Admitted {
			t.Fatalf("a day later: %+v", v)
		}
	})
}

func TestFirstReadingOfAnUnpacedBurstIsNeitherBelievedNorFeared(t *testing.T) {
	for name, test := range map[string]struct {
		first     int
		remaining float64
	}{"a late one that arrived first": {20, 31}, "an early one that arrived last": {2, 0}} {
		b := newBench()
		for range 32 { // They use up the 32 in hand.
			b.admit(Size{})
			b.pass(2 * time.Millisecond)
		}
		b.pass(200 * time.Millisecond)
		b.settle(test.first, Result{Readings: []Reading{{Limit: 1200, Remaining: test.remaining, Window: time.Minute}}})
		if n, _ := b.drain(Size{}); n < 3 || n > 5 {
			t.Errorf("after %s, %d left on a refill of 5", name, n)
		}
	}
}
