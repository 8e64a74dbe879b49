package record_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/testkit/recordtest"
)

func TestAnnouncedLimitsAreFollowed(t *testing.T) {
	const ms, day = time.Millisecond, 24 * time.Hour
	text := policy.Size{Text: 4000, MaxOutput: 10}
	for _, test := range []struct {
		name    string
		headers policy.LimitHeaders
		size    policy.Size
		leave   int
		wait    time.Duration // for the next, to within a tenth
	}{
		{"reset means full, not the next slot", policy.LimitHeaders{Limit: 600, Remaining: 5, Window: time.Minute, Reset: 59500 * ms, Grain: ms}, policy.Size{}, 4, 100 * ms},
		{"a daily limit under a minute's header", policy.LimitHeaders{Limit: 1000, Remaining: 2, Window: time.Minute, Reset: day * 998 / 1000, Grain: ms}, policy.Size{}, 1, 86400 * ms},
		{"a window that returns at once", policy.LimitHeaders{Limit: 5000, Remaining: 3, Window: time.Hour, Reset: 5 * time.Minute, Grain: time.Second, Stepped: true}, policy.Size{}, 3, 5 * time.Minute},
		{"a window whose size is not given", policy.LimitHeaders{Remaining: 2, Reset: 30 * time.Second, Stepped: true}, policy.Size{}, 2, 30 * time.Second},
		{"input tokens", policy.LimitHeaders{Unit: policy.InputTokens, Limit: 60_000, Remaining: 4000, Window: time.Minute}, text, 3, time.Second},
		{"an output cap that is reserved", policy.LimitHeaders{Unit: policy.Tokens, Limit: 60_000, Remaining: 12_200, Window: time.Minute}, policy.Size{Text: 4000, MaxOutput: 10_000, Reserve: policy.ReserveSum}, 1, 11 * time.Second},
		{"an output cap that is not", policy.LimitHeaders{Unit: policy.Tokens, Limit: 60_000, Remaining: 12_504, Window: time.Minute}, policy.Size{Text: 4000, MaxOutput: 128_000}, 9, 1256 * ms},
		{"images", policy.LimitHeaders{Unit: policy.InputTokens, Limit: 60_000, Remaining: 7200, Window: time.Minute}, policy.Size{Media: 3000}, 2, 3 * time.Second},
		{"calls in flight", policy.LimitHeaders{Unit: policy.InFlight, Limit: 4}, policy.Size{}, 4, ms},
		{"not a share of a subscription", policy.LimitHeaders{Unit: policy.Share, Limit: 1, Reset: time.Hour, Stepped: true}, policy.Size{}, 100_000, 0},
		{"not a remainder with no refill", policy.LimitHeaders{Remaining: 1}, policy.Size{}, 100_000, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := recordtest.New()
			b.Learn(test.headers)
			if n, v := b.Drain(test.size); n != test.leave || (v.Wait-test.wait).Abs() > test.wait/10 {
				t.Errorf("%d left and the next waits %v, want %d and %v", n, v.Wait, test.leave, test.wait)
			}
		})
	}
}

func TestOnlyTheLatestSentReadingCounts(t *testing.T) {
	b := recordtest.New()
	b.Learn(policy.LimitHeaders{Limit: 100, Remaining: 13, Window: 24 * time.Hour})
	for range 2 {
		b.Send(policy.Size{})
		b.Pass(time.Second)
	}
	headers := func(remaining float64) policy.Result {
		return policy.Result{Limits: []policy.LimitHeaders{{Limit: 100, Remaining: remaining, Window: 24 * time.Hour}}}
	}
	b.Reply(1, headers(11))
	b.Reply(0, headers(90))
	if n, _ := b.Drain(policy.Size{}); n != 10 {
		t.Errorf("%d left, want 10", n)
	}
}

func TestExhaustedDailyAllowanceIsStillProbedEachMinute(t *testing.T) {
	b := recordtest.New()
	b.Learn(policy.LimitHeaders{Limit: 50, Window: 24 * time.Hour, Reset: 20 * time.Hour, Stepped: true})
	for _, want := range []int{0, 1, 0, 1} {
		b.Pass(30 * time.Second)
		if n, _ := b.Drain(policy.Size{}); n != want {
			t.Fatalf("%d left, want %d", n, want)
		}
	}
}

func TestTokensPerByteAreLearnedFromUsage(t *testing.T) {
	b := recordtest.New()
	for _, s := range []policy.Size{{Text: 10_000}, {Text: 10, Media: 1500}} {
		b.Send(s)
		b.Reply(0, policy.Result{Usage: policy.Usage{Input: 9000, Free: 4000, Output: 100}})
	}
	if got := b.Estimate(&policy.Call{Size: policy.Size{Text: 2000}}); got != 1100 {
		t.Errorf("estimate = %v, want half the bytes and the usual output", got)
	}
}

func TestClockThatJumpsBackDoesNotLengthenAWait(t *testing.T) {
	b := recordtest.New()
	b.Send(policy.Size{})
	b.Reply(0, policy.Result{Outcome: policy.Throttled, Hint: 10 * time.Second})
	b.Pass(-24 * time.Hour)
	if _, v := b.Send(policy.Size{}); v.Wait != 10*time.Second {
		t.Errorf("after the jump, the wait is %v", v.Wait)
	}
	b.Pass(10 * time.Second)
	if _, v := b.Send(policy.Size{}); v.Reason != policy.Admitted {
		t.Errorf("ten seconds later: %+v", v)
	}
}

func TestFullQueueStillServesTheLongestWaiter(t *testing.T) {
	b := recordtest.New()
	b.Policy.Limits.Concurrency = 1
	for i := range uint64(queue.MaxEntries + 50) {
		since := b.Now - policy.Instant(i) // Each has waited longer than the last.
		b.Publish(&queue.Entry{Process: i + 1, Waiting: 1, Place: since, Oldest: since}, b.Now)
	}
	for i, want := range map[uint64]policy.Reason{0: policy.Turn, queue.MaxEntries + 48: policy.Turn, queue.MaxEntries + 49: policy.Admitted} {
		since, r := b.Now-policy.Instant(i), b.Clone()
		me := &queue.Entry{Process: i + 1, Waiting: 1, Place: since, Oldest: since}
		if _, v := r.Admit(&b.Policy, &policy.Call{ID: 1}, me, b.Now); v.Reason != want {
			t.Errorf("process %d is waiting for %v", i+1, v.Reason)
		}
	}
}

func anyResult(t *rapid.T) policy.Result {
	span := rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond, time.Second, time.Minute, 24 * time.Hour})
	amount := rapid.SampledFrom([]float64{0, 0.5, 1, 20, 1e6, 1e18})
	res := policy.Result{
		Outcome: policy.Outcome(rapid.IntRange(0, policy.Outcomes-1).Draw(t, "outcome")), Hint: span.Draw(t, "hint"),
		Usage: policy.Usage{Input: rapid.IntRange(0, 1e6).Draw(t, "input"), Free: rapid.IntRange(0, 1e3).Draw(t, "free")},
	}
	for range rapid.IntRange(0, 2).Draw(t, "limits") {
		res.Limits = append(res.Limits, policy.LimitHeaders{
			Unit: policy.Unit(rapid.IntRange(0, policy.Units-1).Draw(t, "unit")), Limit: amount.Draw(t, "limit"), Remaining: amount.Draw(t, "remaining"),
			Window: span.Draw(t, "window"), Reset: span.Draw(t, "reset"), Grain: span.Draw(t, "grain"), Stepped: rapid.Bool().Draw(t, "stepped"),
		})
	}
	return res
}

func TestInvariantsHoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := recordtest.New()
		b.Policy.Limits.Concurrency = rapid.IntRange(0, 5).Draw(t, "concurrency")
		var paused policy.Instant // by the hints so far
		t.Repeat(map[string]func(*rapid.T){
			"time passes": func(t *rapid.T) {
				b.Pass(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 40 * time.Second}).Draw(t, "for"))
			},
			"a call comes": func(t *rapid.T) {
				open := b.CircuitVerdict(b.Now).Reason.Open() && b.Circuit.Culprit == 0
				private := b.Circuit.Hints.Private(b.Now)
				f, v := b.Send(policy.Size{Text: rapid.IntRange(0, 1e6).Draw(t, "text")})
				switch limit := b.Policy.Limits.Concurrency; {
				case f == nil && v.Wait <= 0:
					t.Fatalf("refused with no time to come back: %+v", v)
				case f != nil && b.Now < paused && !f.Ticket.TestsPause && !private:
					t.Fatalf("left %v before a hint had passed", paused.Sub(b.Now))
				case f != nil && open != f.Ticket.Canary && b.Circuit.Culprit == 0 && !b.Circuit.Partial:
					t.Fatalf("circuit open: %v, canary: %v", open, f.Ticket.Canary)
				case limit > 0 && len(b.InFlight) > limit:
					t.Fatalf("%d in flight", len(b.InFlight))
				}
			},
			"a reply comes": func(t *rapid.T) {
				if len(b.InFlight) == 0 {
					t.Skip()
				}
				res := anyResult(t)
				if res.Outcome == policy.Unavailable && res.Hint <= time.Hour {
					paused = max(paused, b.Now.Add(res.Hint))
				}
				b.Reply(rapid.IntRange(0, len(b.InFlight)-1).Draw(t, "which"), res)
			},
			"": func(t *rapid.T) {
				var copied record.Record
				if copied.Decode(b.Append(nil)); !bytes.Equal(copied.Append(nil), b.Append(nil)) {
					t.Fatal("the record did not survive its stored form")
				}
				for _, l := range b.View(b.Now).Limits {
					if sum := l.Limit + l.Remaining; math.IsNaN(sum) || math.IsInf(sum, 0) {
						t.Fatalf("limit %+v", l)
					}
				}
			},
		})

		// Nothing wedges: once the past has faded, a call leaves.
		b.InFlight = nil
		b.Pass(26 * time.Hour)
		if _, v := b.Send(policy.Size{Text: 100}); v.Reason != policy.Admitted {
			t.Fatalf("a day later: %+v", v)
		}
	})
}

func TestFirstHeadersOfAnUnpacedBurstAreNeitherBelievedNorFeared(t *testing.T) {
	for name, test := range map[string]struct {
		first     int
		remaining float64
	}{"a late one that arrived first": {20, 31}, "an early one that arrived last": {2, 0}} {
		b := recordtest.New()
		for range 32 { // They use up the 32 in hand.
			b.Send(policy.Size{})
			b.Pass(2 * time.Millisecond)
		}
		b.Pass(500 * time.Millisecond) // The first 300 ms may have gone on connecting.
		b.Reply(test.first, policy.Result{Limits: []policy.LimitHeaders{{Limit: 1200, Remaining: test.remaining, Window: time.Minute}}})
		if n, _ := b.Drain(policy.Size{}); n < 3 || n > 5 {
			t.Errorf("after %s, %d left on a refill of 5", name, n)
		}
	}
}
