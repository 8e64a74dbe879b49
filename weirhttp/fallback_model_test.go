package weirhttp_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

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
		r.contains("the reason", reasons(r.post(chatURL, "", ask)), "backup/spare: it has reached its fallback_limit")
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

func TestReasonIsAClauseOfItsOwn(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare")
		r.down()
		for range 3 {
			r.post(chatURL, "", ask)
		}
		r.contains("the reason", reasons(r.post(chatURL, "", ask)), "api/m: it is failing")
	})
}

func TestErrorInATiersStreamNeverQuotesItsKey(t *testing.T) {
	const words = `"message":"backups-key has no access to this model"`
	for name, failure := range map[string]string{
		"an error":         `data: {"error":{"code":500,` + words + `}}`,
		"a caller's fault": `data: {"error":{"code":400,` + words + `}}`,
		"a flat error":     `data: {"object":"error",` + words + `}`,
		"a named event":    "event: error\ndata: {" + words + "}",
	} {
		for _, url := range []string{chatURL, messagesURL} {
			simulate(t, name, func(t *testing.T) {
				r := newTiered(t, "backup/spare", func(_, backup *weirhttp.Upstream, h hosts) {
					backup.API, h["backup.test"] = weirhttp.OpenAI, events(chatText, failure+"\n\n")
				})
				r.down()
				got := r.post(url, "", askStreamed)
				if r.contains("the stream", got.body, "[redacted] has no access"); strings.Contains(got.body, "backups-key") {
					t.Error(got.body)
				}
			})
		}
	}
}

func TestToolThatAFallbackWasNotOfferedIsNamed(t *testing.T) {
	simulate(t, "", func(t *testing.T) {
		r := newTiered(t, "backup/spare", func(_, _ *weirhttp.Upstream, _ hosts) {})
		r.down()
		const body = `{"model":"m","input":"hi","tools":[{"type":"function","name":"f"},{"type":"web_search"}]}`
		r.expect(r.post(responsesURL, "", body), 200, "weir-omitted: web_search")
	})
}
