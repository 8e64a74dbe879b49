package weirtest_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/weirtest"
)

func limited(limits ...weirtest.Limit) weirtest.Config { return weirtest.Config{Limits: limits} }

func wantHeaders(t *testing.T, got http.Header, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got.Get(name) != value {
			t.Errorf("%s: %q, want %q", name, got.Get(name), value)
		}
	}
}

func TestLimitsAreAnnouncedInEachProvidersForm(t *testing.T) {
	c := limited(
		weirtest.Limit{N: 5000},
		weirtest.Limit{Unit: weirtest.Tokens, N: 60_000, Used: 2400},
		weirtest.Limit{Unit: weirtest.InputTokens, N: 100, Silent: true},
	)
	for s, want := range map[sample]map[string]string{
		chat: {
			"x-ratelimit-limit-requests": "5000", "x-ratelimit-remaining-requests": "4999", "x-ratelimit-reset-requests": "12ms",
			"x-ratelimit-remaining-tokens": "57550", "x-ratelimit-reset-tokens": "2.45s", // max_tokens is reserved
		},
		messages: {
			"anthropic-ratelimit-requests-remaining": "4999", "anthropic-ratelimit-tokens-remaining": "58000",
			"anthropic-ratelimit-tokens-reset": "2000-01-01T00:00:02Z", "anthropic-ratelimit-input-tokens-limit": "",
		},
		gemini: {"x-ratelimit-limit-requests": ""},
		plain:  {"ratelimit-policy": `"default";q=5000;w=60`, "ratelimit": `"default";r=4999;t=1`},
	} {
		simulate(t, c, func(t *testing.T, r *rig) { wantHeaders(t, r.post(s).header, want) })
	}
}

// greedy calls ten times a second for ten seconds, and returns how many were served.
func (r *rig) greedy() int {
	before := r.Stats().Served
	for range 100 {
		r.post(chat)
		time.Sleep(100 * ms)
	}
	return r.Stats().Served - before
}

func TestGreedyClientGetsTheAllowanceAndNoMore(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		config weirtest.Config
		served int
	}{
		"bucket":      {limited(weirtest.Limit{N: 2, Per: s, Burst: 10}), 10 + 19},
		"drained":     {limited(weirtest.Limit{N: 120, Used: 120}), 19},
		"fixed":       {limited(weirtest.Limit{N: 2, Per: s, Shape: weirtest.FixedWindow, Phase: s / 2}), 22},
		"sliding":     {limited(weirtest.Limit{N: 3, Per: 2 * s, Shape: weirtest.SlidingWindow}), 15},
		"per second":  {limited(weirtest.Limit{N: 120}, weirtest.Limit{N: 2, Per: s, Shape: weirtest.FixedWindow, Silent: true}), 20},
		"outsider":    {limited(weirtest.Limit{N: 80, Per: 10 * s, Shape: weirtest.FixedWindow, Outside: 100}), 40},
		"other model": {limited(weirtest.Limit{N: 1, Model: "other"}), 100},
		"charged":     {weirtest.Config{Limits: []weirtest.Limit{{N: 2, Per: s, Burst: 9}}, ChargeRefused: true}, 11},
	} {
		simulate(t, c.config, func(t *testing.T, r *rig) {
			if got := r.greedy(); got != c.served || r.Stats().Refused != 100-got {
				t.Errorf("%s: %+v, want %d served", name, r.Stats(), c.served)
			}
		})
	}
}

func TestLimitCanChangeMidRun(t *testing.T) {
	simulate(t, limited(weirtest.Limit{N: 120, Used: 120}), func(t *testing.T, r *rig) {
		slow := r.greedy()
		r.SetLimit(0, 300)
		if fast := r.greedy(); slow != 19 || fast != 50 {
			t.Errorf("served %d, then %d", slow, fast)
		}
		wantHeaders(t, r.post(chat).header, map[string]string{"x-ratelimit-limit-requests": "300"})
	})
}

func TestEachModelHasItsOwnAllowance(t *testing.T) {
	other := chat
	other.body = strings.Replace(chat.body, `"m"`, `"n"`, 1)
	simulate(t, limited(weirtest.Limit{N: 1}), func(t *testing.T, r *rig) {
		if got := [3]int{r.post(chat).status, r.post(other).status, r.post(chat).status}; got != [3]int{200, 200, 429} {
			t.Error(got)
		}
	})
}

func TestRefusalsHintIsEnoughToWait(t *testing.T) {
	c := limited(weirtest.Limit{N: 40, Used: 40})
	c.Hint = weirtest.RetryAfter | weirtest.RetryAfterMs | weirtest.InBody
	for s, words := range map[sample]string{
		chat:     `Limit 40, Used 40, Requested 1. Please try again in 1.5s.`,
		messages: `"rate_limit_error"`,
		gemini:   `PerMinute","quotaValue":"40"}]},{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"1s"`,
	} {
		simulate(t, c, func(t *testing.T, r *rig) {
			got := r.post(s)
			wantHeaders(t, got.header, map[string]string{"retry-after": "2", "retry-after-ms": "1500"})
			if time.Sleep(1500 * ms); !strings.Contains(got.body, words) || r.post(s).status != http.StatusOK {
				t.Errorf("%s: %s", s.dialect, got.body)
			}
		})
	}
}

func TestCallLargerThanTheLimitIsToldSo(t *testing.T) {
	simulate(t, limited(weirtest.Limit{Unit: weirtest.Tokens, N: 30}), func(t *testing.T, r *rig) {
		if got := r.post(chat); got.status != 429 || !strings.Contains(got.body, "Request too large for m on tokens per min: Limit 30, Requested 50") {
			t.Error(got)
		}
	})
}

func TestCacheReadsAreFreeOnlyInMessages(t *testing.T) {
	c := limited(weirtest.Limit{Unit: weirtest.InputTokens, N: 30})
	c.CacheHit = 1
	for s, free := range map[sample]bool{messages: true, responses: false} {
		simulate(t, c, func(t *testing.T, r *rig) {
			for range 5 {
				r.post(s)
			}
			if got := r.Stats(); (got.Refused == 0) != free || got.Usage.Cached != got.Usage.Input {
				t.Errorf("%s: %+v", s.dialect, got)
			}
		})
	}
}

func TestOutputIsChargedAsTheAnswerEnds(t *testing.T) {
	simulate(t, limited(weirtest.Limit{Unit: weirtest.OutputTokens, N: 5}), func(t *testing.T, r *rig) {
		if got := [2]int{r.post(messages).status, r.post(messages).status}; got != [2]int{200, 429} {
			t.Error(got)
		}
	})
}

func TestCapRefusesOnlyWhileItIsFull(t *testing.T) {
	c := limited(weirtest.Limit{Unit: weirtest.InFlight, N: 3})
	c.Latency.Min = time.Second
	simulate(t, c, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() {
				if r.post(chat.streamed()).status == http.StatusOK {
					r.post(chat)
				}
			})
		}
		wg.Wait()
		if s := r.Stats(); s.Served != 6 || s.Refused != 2 || s.PeakInFlight != 3 || s.InFlight != 0 {
			t.Errorf("%+v", s)
		}
		oneAgent := func(q *weirtest.Request) string { return q.URL.Path }
		if got := r.Shortest(oneAgent); got != 6*time.Second {
			t.Errorf("six calls of one agent could take %v", got)
		}
	})
}

func TestInvalidLimitPanicsWithItsPlace(t *testing.T) {
	for _, l := range []weirtest.Limit{{}, {N: 1, Unit: "bytes"}} {
		func() {
			defer func() {
				if text, _ := recover().(string); !strings.Contains(text, "Limits[0]") {
					t.Errorf("%+v: %q", l, text)
				}
			}()
			weirtest.New(limited(l))
		}()
	}
}
