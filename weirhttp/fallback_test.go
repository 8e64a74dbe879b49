package weirhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

const (
	callersKey = "authorization: Bearer callers-own-key"
	backupText = "Hello from the backup."
)

// hosts sends each request to the handler of its host.
type hosts map[string]http.Handler

func (h hosts) ServeHTTP(w http.ResponseWriter, r *http.Request) { h[r.Host].ServeHTTP(w, r) }

// tiered is a rig whose model API has a backup at another origin, which speaks Messages.
type tiered struct {
	*rig
	primary, backup *weirtest.Provider

	mu   sync.Mutex
	told []weirhttp.Degradation
}

// newTiered puts the tiers behind every model. Each edit may change the primary,
// the backup and who serves them.
func newTiered(t *testing.T, tiers string, edits ...func(primary, backup *weirhttp.Upstream, h hosts)) *tiered {
	r := &tiered{primary: provider(t)}
	r.backup = weirtest.New(weirtest.Config{Answer: func(*weirtest.Request) weirtest.Answer { return weirtest.Answer{Text: backupText} }})
	t.Cleanup(r.backup.Close)
	h := hosts{"api.test": r.primary, "backup.test": r.backup}
	upstreams := []weirhttp.Upstream{{}, {Name: "backup", URL: "http://backup.test", API: weirhttp.Anthropic, FallbackKey: "backups-key"}}
	for _, edit := range edits {
		edit(&upstreams[0], &upstreams[1], h)
	}
	r.rig = newRig(t, h, weirhttp.Options{
		Upstreams: upstreams, Fallbacks: weirhttp.Fallbacks{"api/*": strings.Fields(tiers)},
		OnDegraded: func(d weirhttp.Degradation) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.told = append(r.told, d)
		},
	})
	return r
}

func always(e weirtest.Effect) weirtest.Fault { return weirtest.Fault{Effect: e} }

func (r *tiered) down() { r.primary.Inject(always(weirtest.Status(503))) }

// says returns the text of a Chat Completions answer, streamed or not.
func says(got reply) string {
	var text strings.Builder
	for line := range strings.Lines(got.body) {
		text.WriteString(gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta.content").Str)
	}
	if strings.HasPrefix(got.body, "{") {
		return gjson.Get(got.body, "choices.0.message.content").Str
	}
	return text.String()
}

func (r *rig) contains(what, got string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.Errorf("%s lacks %q: %.600q", what, part, got)
		}
	}
}

func reasons(got reply) string { return strings.Join(got.header["Weir-Reason"], "\n") }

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

func TestTierThatCannotTakeTheRequestIsSkippedWithItsReason(t *testing.T) {
	const start = `{"model":"m","messages":[{"role":"user","content":`
	for reason, c := range map[string]struct {
		capacity  weirhttp.Capacity
		url, body string
	}{
		"context of 1000": {weirhttp.Capacity{Context: 1000}, chatURL, start + `"` + strings.Repeat("word ", 1000) + `"}]}`},
		"no tools":        {weirhttp.Capacity{NoTools: true}, chatURL, start + `"hi"}],"tools":[{"type":"function","function":{"name":"f"}}]}`},
		"no images": {
			weirhttp.Capacity{NoImages: true}, chatURL, start + `[{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}]}]}`,
		},
		"previous_response_id": {url: responsesURL, body: `{"model":"m","input":"hi","previous_response_id":"resp_1"}`},
	} {
		simulate(t, reason, func(t *testing.T) {
			r := newTiered(t, "backup/small", func(_, backup *weirhttp.Upstream, _ hosts) {
				backup.Capacities = map[string]weirhttp.Capacity{"small": c.capacity}
			})
			r.primary.Inject(always(weirtest.Status(500)))
			got := r.post(c.url, "", c.body)
			r.expect(got, 500, "weir-source: api/m")
			if r.contains("the reason", reasons(got), "backup/small: ", reason); len(r.backup.Log()) > 0 {
				t.Error("the request was sent")
			}
		})
	}
}

func TestTiersErrorNeverMasksThePrimarys(t *testing.T) {
	for name, tier := range map[string]http.HandlerFunc{
		"overflow":   respond(400, "", `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long"}}`),
		"bad key":    respond(401, "", `{"error":{"message":"backups-key is wrong"}}`),
		"a web page": respond(200, "content-type: text/html", "<html>"),
		"a redirect": respond(307, "location: http://elsewhere.test"),
	} {
		for _, body := range []string{ask, askStreamed} {
			simulate(t, name, func(t *testing.T) {
				r := newTiered(t, "backup/spare cache", func(_, _ *weirhttp.Upstream, h hosts) {
					h["api.test"], h["backup.test"] = respond(500, "x-own: 1", "the primary's words"), tier
				})
				got := r.post(chatURL, "", body)
				r.expect(got, 500, "x-own: 1\nweir-source: api/m")
				if got.body != "the primary's words" || len(r.told) > 0 || strings.Contains(reasons(got), "backups-key") {
					t.Errorf("got %q with %v", got.body, got.header)
				}
			})
		}
	}
}

func TestOutputCapIsLoweredToFit(t *testing.T) {
	for _, c := range []struct {
		capacity    weirhttp.Capacity
		least, most int
	}{{weirhttp.Capacity{MaxOutput: 50}, 50, 50}, {weirhttp.Capacity{Context: 2000}, 1900, 1999}} {
		simulate(t, "", func(t *testing.T) {
			r := newTiered(t, "backup/small", func(_, backup *weirhttp.Upstream, _ hosts) {
				backup.Capacities = map[string]weirhttp.Capacity{"small": c.capacity}
			})
			r.down()
			r.expect(r.post(chatURL, "", strings.Replace(ask, "99", "128000", 1)), 200, "")
			if got := r.backup.Log()[0].Request.MaxTokens; got < c.least || got > c.most {
				t.Errorf("the cap is %d", got)
			}
		})
	}
}

func TestFallbackLimitCapsOnlyWhatFallsBack(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare backup/other", func(_, backup *weirhttp.Upstream, _ hosts) {
			backup.FallbackLimit.Requests = weir.Rate{N: 2, Per: 24 * time.Hour}
		})
		r.down()
		for _, status := range []int{200, 200, 503} {
			r.expect(r.post(chatURL, "", ask), status, "")
		}
		r.expect(r.post("http://backup.test/v1/messages", "", ask), 200, "weir-source: backup/m")
	})
}

func TestNoCredentialReachesAnotherOrigin(t *testing.T) {
	const secrets = "authorization: Bearer SECRET1\nx-api-key: SECRET2\ncookie: SECRET3\nx-custom-auth: SECRET4\n" +
		"openai-organization: SECRET5\nchatgpt-account-id: SECRET6\nanthropic-beta: oauth-SECRET,tools"
	for _, url := range []string{chatURL, messagesURL} {
		for _, key := range []string{"backups-key", ""} {
			simulate(t, "", func(t *testing.T) {
				r := newTiered(t, "backup/spare", func(_, backup *weirhttp.Upstream, _ hosts) { backup.FallbackKey = key })
				r.down()
				r.expect(r.post(url+"?key=SECRET7&sig=SECRET8", secrets, ask), 200, "weir-degraded: fallback")
				if got := r.backup.Log()[0].Request; got.Key != key || strings.Contains(fmt.Sprint(got.URL, got.Header, string(got.Body)), "SECRET") {
					t.Errorf("the backup got %s with %v", got.URL, got.Header)
				}
				if got := r.primary.Log()[0].Request; strings.Contains(fmt.Sprint(got.Header), "backups-key") {
					t.Errorf("the primary got %v", got.Header)
				}
			})
		}
	}
}

func TestTiersKeyIsNotLentToCallers(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare")
		if r.post("http://backup.test/v1/messages", "", ask); r.backup.Log()[0].Request.Key != "" {
			t.Error("a call with no key was given the tier's")
		}
	})
}

func TestSiblingModelGetsTheCallersKeyAndCodexNoModelHeader(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		var r *tiered
		r = newTiered(t, "api/m api/mini", func(_, _ *weirhttp.Upstream, h hosts) {
			h["api.test"] = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Openai-Model", "mini")
				r.primary.ServeHTTP(w, req)
			})
		})
		r.primary.Inject(weirtest.Fault{Effect: weirtest.Status(503), When: func(r *weirtest.Request) bool { return r.Model == "m" }})
		got := r.post(responsesURL, callersKey+"\nuser-agent: codex_exec/1", `{"model":"m","input":"hi","stream":true}`)
		r.expect(got, 200, "weir-source: api/mini")
		log := r.primary.Log()
		if last := log[len(log)-1].Request; last.Key != "callers-own-key" || len(log) > 4 || got.header.Get("Openai-Model") != "" {
			t.Errorf("%d calls, the last with key %q; the answer has %v", len(log), last.Key, got.header)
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
		resp, err := r.door.RoundTrip(r.request(t.Context(), http.MethodPost, chatURL, "", askStreamed))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if _, inFlight := r.totals(); inFlight > 0 || r.backup.Stats().InFlight > 0 {
			t.Error("the call is still under way")
		}
	})
}

func TestFallbacksThatMakeNoSenseAreRefused(t *testing.T) {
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
