package weirtest_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirtest"
)

func always(e weirtest.Effect) weirtest.Config {
	return weirtest.Config{Faults: []weirtest.Fault{{Effect: e}}}
}

func TestFaultAffectsOnlyTheCallsThatItNames(t *testing.T) {
	streams := func(r *weirtest.Request) bool { return r.Stream }
	for want, f := range map[string]weirtest.Fault{
		"xxxxxx": {},
		"..xxx.": {After: 2 * time.Second, For: 3 * time.Second},
		".xx...": {Skip: 1, Count: 2},
		".x.x..": {When: streams, Count: 2},
	} {
		f.Effect = weirtest.Status(503)
		simulate(t, weirtest.Config{Faults: []weirtest.Fault{f}}, func(t *testing.T, r *rig) {
			time.Sleep(time.Hour) // the clock has yet to start
			var got strings.Builder
			for i := range 6 {
				got.WriteString(map[int]string{200: ".", 503: "x"}[r.post([]sample{chat, chat.streamed()}[i%2]).status])
				time.Sleep(time.Second)
			}
			if got.String() != want || r.Stats().Faulted != strings.Count(want, "x") {
				t.Errorf("got %s, want %s: %+v", &got, want, r.Stats())
			}
		})
	}
}

func TestInjectedFaultLastsUntilStopped(t *testing.T) {
	simulate(t, weirtest.Config{}, func(t *testing.T, r *rig) {
		r.post(chat)
		time.Sleep(time.Hour)
		stop := r.Inject(weirtest.Fault{Effect: weirtest.Status(500), For: time.Minute})
		during := r.post(chat).status
		if stop(); during != 500 || r.post(chat).status != 200 {
			t.Error(r.Stats())
		}
	})
}

func TestErrorsHaveTheirProvidersStatusAndBody(t *testing.T) {
	for _, c := range []struct {
		effect      weirtest.Effect
		sample      sample
		status      int
		path, value string
	}{
		{weirtest.Status(529), messages, 529, "error.type", "overloaded_error"},
		{weirtest.Status(500), messages, 500, "error.type", "api_error"},
		{weirtest.Status(503), chat, 503, "error.code", "server_is_overloaded"},
		{weirtest.Status(503), gemini, 503, "error.status", "UNAVAILABLE"},
		{weirtest.Status(502), plain, 502, "message", "Bad Gateway"},
		{weirtest.SpentCredit(), responses, 429, "error.type", "insufficient_quota"},
		{weirtest.SpentCredit(), messages, 400, "error.message", "credit balance is too low"},
		{weirtest.SpentCredit(), gemini, 402, "error.message", "credits are depleted"},
		{weirtest.ContextOverflow(), chat, 400, "error.code", "context_length_exceeded"},
		{weirtest.ContextOverflow(), messages, 400, "error.message", "prompt is too long"},
		{weirtest.ContextOverflow(), gemini, 400, "error.message", "exceeds the maximum"},
		{weirtest.ErrorEvent(0), chat, 200, "error.type", "server_error"},
	} {
		simulate(t, always(c.effect), func(t *testing.T, r *rig) {
			got := r.post(c.sample)
			if got.status != c.status || r.Log()[0].Status != c.status || !strings.Contains(gjson.Get(got.body, c.path).Str, c.value) {
				t.Errorf("want %d with %s, got %v", c.status, c.value, got)
			}
		})
	}
}

func TestEachFormOfRetryAfter(t *testing.T) {
	for hint, want := range map[weirtest.Hint]string{
		weirtest.NoHint:             "",
		weirtest.RetryAfter:         "3",
		weirtest.RetryAfterFraction: "2.5",
		weirtest.RetryAfterDate:     "Sat, 01 Jan 2000 00:00:03 GMT",
		weirtest.RetryAfterUnix:     "946684803",
	} {
		simulate(t, always(weirtest.Throttle(2500*ms, hint)), func(t *testing.T, r *rig) {
			wantHeaders(t, r.post(chat).header, map[string]string{"Retry-After": want})
		})
	}
}

func TestSpoiledStreamEndsWhereAndHowItWasTold(t *testing.T) {
	for _, s := range samples {
		for _, c := range []struct {
			effect        weirtest.Effect
			text          string
			errEvent, cut bool
		}{
			{weirtest.ErrorEvent(weirtest.BeforeContent), "", true, false},
			{weirtest.ErrorEvent(weirtest.AfterContent), "Hello ", true, false},
			{weirtest.Cut(0), "", false, true},
			{weirtest.Cut(weirtest.AfterContent), "Hello ", false, true},
			{weirtest.CloseEarly(weirtest.AfterContent), "Hello ", false, false},
		} {
			simulate(t, always(c.effect), func(t *testing.T, r *rig) {
				got := r.post(s.streamed())
				if got.status != http.StatusOK || streamedText(t, s, got.body) != c.text || strings.Contains(got.body, s.final) ||
					strings.Contains(got.body, s.broken) != c.errEvent || errors.Is(got.err, io.ErrUnexpectedEOF) != c.cut {
					t.Errorf("%s, %+v: %v", s.dialect, c, got)
				}
			})
		}
		simulate(t, always(weirtest.CloseEarly(1000)), func(t *testing.T, r *rig) {
			if got := r.post(s.streamed()); strings.Contains(got.body, s.final) || r.Stats().Faulted != 1 {
				t.Errorf("%s: a point past the end spared the last event", s.dialect)
			}
		})
	}
}

func TestCutBodyIsNotJSON(t *testing.T) {
	simulate(t, always(weirtest.Cut(weirtest.AfterContent)), func(t *testing.T, r *rig) {
		if got := r.post(chat); got.err == nil || got.body == "" || gjson.Valid(got.body) {
			t.Error(got)
		}
	})
}

func TestSilenceLastsAsLongAsItWasTold(t *testing.T) {
	for _, c := range []struct {
		effect weirtest.Effect
		took   time.Duration
		result weirtest.Result
	}{
		{weirtest.Stall(weirtest.AfterContent, time.Minute), time.Minute, weirtest.Served},
		{weirtest.Stall(weirtest.AfterContent, 0), time.Hour, weirtest.Abandoned},
		{weirtest.Hang(), time.Hour, weirtest.Faulted},
	} {
		simulate(t, always(c.effect), func(t *testing.T, r *rig) {
			r.post(messages.streamed())
			if synctest.Wait(); r.Elapsed() != c.took || r.Log()[0].Result != c.result || r.Stats().InFlight != 0 {
				t.Errorf("%+v: %s after %v", c, r.Log()[0].Result, r.Elapsed())
			}
		})
	}
}

func TestResetOnARealSocketGivesNoReply(t *testing.T) {
	r := &rig{Provider: weirtest.Start(t, weirtest.Config{Faults: []weirtest.Fault{{Effect: weirtest.Reset(), Count: 1}}})}
	if first, second := r.post(chat), r.post(chat); first.err == nil || first.status != 0 || second.status != http.StatusOK {
		t.Error(first, second)
	}
}
