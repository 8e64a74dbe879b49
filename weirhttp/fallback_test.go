package weirhttp_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

func TestFallbackAnswersInTheCallersDialectAndSaysSo(t *testing.T) {
	const gemini = `{"contents":[{"role":"user","parts":[{"text":"hi"}]}]}`
	for name, c := range map[string][2]string{
		"chat": {chatURL, ask}, "chat streamed": {chatURL, askStreamed},
		"messages": {messagesURL, ask}, "messages streamed": {messagesURL, askStreamed},
		"responses": {responsesURL, `{"model":"m","input":"hi","stream":true}`}, "gemini": {geminiURL, gemini},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newTiered(t, "backup/spare")
			r.throughGateway("api")
			r.down()
			got := r.post(c[0], callersKey, c[1])
			r.expect(got, 200, "weir-source: backup/spare\nweir-degraded: fallback")
			r.contains("the body", got.body, "backup", `"spare"`)
			r.contains("the reason", reasons(got), "api/m: ")
			if len(r.told) != 1 || r.told[0].Notice() != "api/m could not answer, so backup/spare did." {
				t.Errorf("told %+v", r.told)
			}
			if _, inFlight := r.totals(); inFlight != 0 || r.primary.Stats().Calls > 3 {
				t.Errorf("%d in flight, after %d attempts on the primary", inFlight, r.primary.Stats().Calls)
			}
			for _, d := range r.weir.Status().Dependencies {
				if d.Name == "backup/spare" && (d.Calls != 1 || d.Errors != 0 || d.OutputTokens == 0) {
					t.Errorf("the backup's figures: %+v", d)
				}
			}
		})
	}
}

func TestHealthyPrimaryKeepsItsBytesAndItsPromptCache(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		const body = `{ "model":"m", "x":1.0, "system":[{"type":"text","text":"s","cache_control":{"type":"ephemeral"}}],"messages":[]}`
		s := play(respond(200, "content-type: application/json\nx-own: 1", answer))
		r := newTiered(t, "backup/spare cache similar", func(_, _ *weirhttp.Upstream, h hosts) { h["api.test"] = s })
		got := r.post(messagesURL, "anthropic-beta: a,b", body)
		r.expect(got, 200, "x-own: 1\nweir-source: api/m")
		if got.body != answer || s.sent[0] != body || s.seen[0].Header.Get("Anthropic-Beta") != "a,b" || len(r.told) > 0 ||
			got.header.Get("Weir-Degraded")+reasons(got) != "" {
			t.Errorf("sent %s with %v; got %s with %v", s.sent[0], s.seen[0].Header, got.body, got.header)
		}
	})
}

func TestWhatMovesACallOnAndWhatDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		effect weirtest.Effect
		status int
		source string
	}{
		"a short wait stays":  {weirtest.Throttle(5*time.Second, weirtest.RetryAfter), 200, "api/m"},
		"a long wait":         {weirtest.Throttle(time.Minute, weirtest.RetryAfter), 200, "backup/spare"},
		"spent credit":        {weirtest.SpentCredit(), 200, "backup/spare"},
		"a context overflow":  {weirtest.ContextOverflow(), 200, "backup/spare"},
		"a bad request stays": {weirtest.Status(400), 400, "api/m"},
		"a bad key stays":     {weirtest.Status(401), 401, "api/m"},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newTiered(t, "backup/spare")
			r.primary.Inject(weirtest.Fault{Effect: c.effect, Count: 1})
			r.expect(r.post(chatURL, "", askStreamed), c.status, "weir-source: "+c.source)
		})
	}
	simulate(t, "a content filter stays", func(t *testing.T) {
		filter := respond(400, "content-type: application/json", `{"error":{"code":"content_filter","message":"filtered"}}`)
		r := newTiered(t, "backup/spare", func(_, _ *weirhttp.Upstream, h hosts) { h["api.test"] = filter })
		r.expect(r.post(chatURL, "", ask), 400, "weir-source: api/m")
	})
}

func TestOnlyGenerationsGoToAnotherModel(t *testing.T) {
	for path, body := range map[string]string{
		"/v1/embeddings": `{"model":"m","input":"hi"}`, "/v1/batches": `{}`,
		"/v1/responses": `{"model":"m","input":"hi","background":true}`,
	} {
		simulate(t, path, func(t *testing.T) {
			r := newTiered(t, "backup/spare cache")
			r.down()
			if got := r.post("http://api.test"+path, "", body); got.status != 503 || len(r.backup.Log()) > 0 {
				t.Errorf("status %d, after %d calls to the backup", got.status, len(r.backup.Log()))
			}
		})
	}
}

func TestCountingTokensDoesNotHoldUpAnAgentThatHasAFallback(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare", func(_, _ *weirhttp.Upstream, h hosts) { h["api.test"] = respond(503, "") })
		began := time.Now()
		if r.expect(r.post(messagesURL+"/count_tokens", "", ask), 503, ""); time.Since(began) > 10*time.Second {
			t.Errorf("it waited %v", time.Since(began))
		}
	})
}

func TestTrafficLeavesAtOnceAndReturnsWithoutFlapping(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare")
		r.primary.Inject(weirtest.Fault{Effect: weirtest.Status(503), After: time.Second, For: 10 * time.Second})
		var path strings.Builder
		for began := time.Now(); time.Since(began) < 30*time.Second; time.Sleep(200 * time.Millisecond) {
			at := time.Since(began)
			got := r.post(chatURL, "", ask)
			path.WriteString(got.header.Get("Weir-Source")[:1])
			if at > 6*time.Second && got.header.Get("Weir-Waited") != "0" || at > 16*time.Second && says(got) != weirtest.DefaultText {
				t.Errorf("at %v: %v", at, got.header)
			}
		}
		if strings.Count(path.String(), "ab") != 1 || strings.Count(path.String(), "ba") != 1 {
			t.Errorf("the calls went %s", &path)
		}
	})
}

func TestWithEveryTierDownTheCallWaitsForTheFirstBack(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare cache")
		r.down()
		r.backup.Inject(weirtest.Fault{Effect: weirtest.Status(529), For: 100 * time.Second})
		// The stream is opened, and kept alive, long before either returns.
		got := r.post(chatURL, "x-stainless-timeout: 20", askStreamed)
		if r.expect(got, 200, ""); says(got) != backupText || !strings.HasPrefix(got.body, ":") || len(r.told) != 1 {
			t.Errorf("told %v of %.300q", r.told, got.body)
		}
	})
}

func TestBrokenStreamIsNeverSplicedNorEndedCleanly(t *testing.T) {
	simulate(t, "on the primary", func(t *testing.T) {
		r := newTiered(t, "backup/spare")
		r.primary.Inject(always(weirtest.Stall(weirtest.AfterContent, 0)))
		if r.contains("the stream", r.post(chatURL, "", askStreamed).body, `"error"`); len(r.backup.Log()) > 0 {
			t.Error("the backup was called")
		}
	})
	simulate(t, "on a fallback", func(t *testing.T) {
		r := newTiered(t, "backup/spare")
		r.down()
		r.backup.Inject(always(weirtest.Cut(weirtest.AfterContent)))
		got := r.post(chatURL, "", askStreamed)
		if _, inFlight := r.totals(); strings.Count(got.body, `"error"`) != 1 || strings.Contains(got.body, "[DONE]") || inFlight > 0 {
			t.Errorf("%d in flight after %q", inFlight, got.body)
		}
	})
}

func TestCallerThatHangsUpOnAFallbackFreesIt(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare")
		r.down()
		r.backup.Inject(always(weirtest.Stall(weirtest.AfterContent, 0)))
		resp, err := r.entry.RoundTrip(r.request(t.Context(), http.MethodPost, chatURL, "", askStreamed))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if _, inFlight := r.totals(); inFlight > 0 || r.backup.Stats().InFlight > 0 {
			t.Error("the call is still under way")
		}
	})
}

func TestStreamThatIsOpenedEarlySaysWhoAnsweredOnlyOnceThatIsKnown(t *testing.T) {
	for _, entry := range []string{"library", "gateway"} {
		for source, degraded := range map[string]string{"backup/spare": "fallback", "api/m": ""} {
			simulate(t, entry+" "+source, func(t *testing.T) {
				r := newTiered(t, "backup/spare", func(_, _ *weirhttp.Upstream, h hosts) {
					healthy := h["api.test"]
					h["api.test"] = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
						if time.Sleep(time.Minute); degraded != "" {
							w.WriteHeader(http.StatusNotFound)
							return
						}
						healthy.ServeHTTP(w, req)
					})
				})
				if entry == "gateway" {
					r.throughGateway("api")
				}
				resp, err := r.entry.RoundTrip(r.request(t.Context(), http.MethodPost, chatURL, "x-stainless-timeout: 20", askStreamed))
				if err != nil {
					t.Fatal(err)
				}
				defer resp.Body.Close()
				_, err = io.Copy(io.Discard, resp.Body)
				r.expect(reply{status: resp.StatusCode, header: resp.Header, err: err}, 200, "weir-source: pending\nweir-degraded: pending")
				if got := resp.Trailer; got.Get("Weir-Source") != source || got.Get("Weir-Degraded") != degraded {
					t.Errorf("the trailers are %v", got)
				}
			})
		}
	}
}

func TestFallbacksThatCannotWorkAreRefused(t *testing.T) {
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	for want, f := range map[string]weirhttp.Fallbacks{
		"no upstream": {"opnai": {"cache"}}, "not an upstream": {"openai": {"gpt-4o"}},
		"cannot answer": {"github": {"similar"}}, "needs a FallbackKey": {"openai/*": {"anthropic/haiku"}},
	} {
		if _, err := weirhttp.New(w, weirhttp.Options{Fallbacks: f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", f, err, want)
		}
	}
}
