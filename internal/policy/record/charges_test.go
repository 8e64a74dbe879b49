package record_test

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/recordtest"
)

// answer has a call of size s leave, and answers it with that usage and those headers.
func answer(t *testing.T, p *recordtest.Process, s policy.Size, u policy.Usage, h policy.LimitHeaders) {
	t.Helper()
	if a, v := p.Send(s); a == nil {
		t.Fatalf("a call must wait %v", v.Wait)
	}
	p.Reply(0, policy.Result{Status: 200, Usage: u, Limits: []policy.LimitHeaders{h}})
}

func TestSlidingWindowGivesBackEachCallAMinuteLater(t *testing.T) {
	p, left := recordtest.New(), 10.0
	for _, calls := range []int{6, 4} {
		for range calls {
			left--
			answer(t, p, policy.Size{}, policy.Usage{}, policy.LimitHeaders{Limit: 10, Remaining: left, Window: time.Minute, Reset: time.Minute})
		}
		p.Pass(20 * time.Second)
	}
	for _, step := range []struct {
		after time.Duration
		leave int
	}{{19 * time.Second, 0}, {2 * time.Second, 6}, {18 * time.Second, 0}, {2 * time.Second, 4}} {
		p.Pass(step.after)
		if n, _ := p.Drain(policy.Size{}); n != step.leave {
			t.Fatalf("%d left, want %d", n, step.leave)
		}
	}
}

func TestTokensThatAreRoundedDoNotPassForALeak(t *testing.T) {
	p := recordtest.New()
	for i := range 20 {
		// A call leaves 4,500 of 6,000, which is shown as 4,000 or 5,000.
		shown := 5000 - 1000*float64(i%2)
		answer(t, p, policy.Size{Text: 6000}, policy.Usage{Input: 1500}, policy.LimitHeaders{Unit: policy.InputTokens, Limit: 6000, Remaining: shown, Window: time.Minute})
		p.Pass(15 * time.Second)
	}
	if leak := p.Buckets.Leak(); leak > 0 {
		t.Errorf("%.0f%% of the limit is taken to go to others", 100*leak)
	}
}

func TestCapOnOutputIsChargedOnlyWhereHeadersShowIt(t *testing.T) {
	size := policy.Size{Text: 4000, MaxOutput: 20_000, Reserve: policy.ReserveLarger}
	for charged, leave := range map[float64]int{20_001: 3, 1001: 97} {
		p := recordtest.New()
		answer(t, p, size, policy.Usage{Input: 1000, Output: 10}, policy.LimitHeaders{Unit: policy.Tokens, Limit: 100_000, Remaining: 100_000 - charged, Window: time.Minute})
		if n, _ := p.Drain(size); n != leave {
			t.Errorf("where a call was charged %v, %d more left, want %d", charged, n, leave)
		}
	}
}

func TestCachedCallIsTriedOnceWhileItsChargeIsUnknown(t *testing.T) {
	size := policy.Size{Text: 160_000}
	headers := policy.LimitHeaders{Unit: policy.InputTokens, Limit: 60_000, Remaining: 20_001, Window: time.Minute}
	for name, test := range map[string]struct {
		reply policy.Result
		more  bool
	}{
		"it is free": {policy.Result{Status: 200, Usage: policy.Usage{Input: 40_000, Cached: 39_900}, Limits: []policy.LimitHeaders{headers}}, true},
		"it counts":  {policy.Result{Outcome: policy.Throttled, Status: 429, Limits: []policy.LimitHeaders{headers}}, false},
	} {
		p := recordtest.New()
		answer(t, p, size, policy.Usage{Input: 40_000}, headers)
		p.Pass(time.Second)
		send := func() bool {
			a := &recordtest.Attempt{Call: policy.Call{ID: 9, Size: size, Reuse: policy.Reuse{Longest: policy.PrefixUse{Size: size.Text, Share: 0.99}}}}
			var v policy.Verdict
			if a.Ticket, v = p.Admit(&p.Policy, &a.Call, p.Heartbeat(), p.Now); v.Reason == policy.Admitted {
				p.InFlight = append(p.InFlight, a)
			}
			return v.Reason == policy.Admitted
		}
		if !send() || send() {
			t.Fatalf("%s: %d cached calls left, want one", name, len(p.InFlight))
		}
		if p.Reply(0, test.reply); send() != test.more {
			t.Errorf("%s: whether the next leaves is %v", name, !test.more)
		}
	}
}

// The headers round what is left, and waiting for a window when there was room costs a minute.
func TestCallThatNearlyFitsAWindowIsTriedOnce(t *testing.T) {
	p, size := recordtest.New(), policy.Size{Text: 8400}
	h := policy.LimitHeaders{Unit: policy.InputTokens, Limit: 4300, Remaining: 2000, Window: time.Minute, Reset: time.Minute}
	answer(t, p, size, policy.Usage{Input: 2100}, h)
	if a, v := p.Send(size); a == nil {
		t.Fatalf("a call of 2,100 tokens must wait %v where about 2,000 are left", v.Wait)
	}
	p.Reply(0, policy.Result{Status: 429, Outcome: policy.Throttled, Limits: []policy.LimitHeaders{h}})
	p.Pass(5 * time.Second)
	if a, _ := p.Send(size); a != nil {
		t.Error("another was sent after the first had been refused")
	}
}
