package weirhttp_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

const (
	claudeCode = "user-agent: claude-cli/2 | x-stainless-lang: js"
	codex      = "user-agent: codex_exec/0"
	geminiCLI  = "user-agent: GeminiCLI-tui/0"
)

func waitingUpTo(d time.Duration) weirhttp.Options {
	return with(weirhttp.Upstream{Policy: weir.Policy{MaxWait: d}})
}

func outage(t *testing.T, d time.Duration) *weirtest.Provider {
	return provider(t, weirtest.Fault{Effect: weirtest.Status(529), For: d})
}

// timed is a reply, how long its headers took, and its longest silence since.
type timed struct {
	reply
	headers, silence time.Duration
}

func (r *rig) time(url, header, body string) (got timed) {
	last := time.Now()
	resp, err := r.entry.RoundTrip(r.request(r.Context(), "POST", url, header, body))
	if err != nil {
		r.Fatal(err)
	}
	defer resp.Body.Close()
	got.status, got.header, got.headers = resp.StatusCode, resp.Header, time.Since(last)
	for p := make([]byte, 4096); err == nil; {
		var n int
		last = time.Now()
		n, err = resp.Body.Read(p)
		got.body, got.silence = got.body+string(p[:n]), max(got.silence, time.Since(last))
	}
	if !errors.Is(err, io.EOF) {
		got.err = err
	}
	return got
}

func TestStreamOutlastsItsClientsTimeoutOnPings(t *testing.T) {
	for _, f := range formats {
		simulate(t, f.name, func(t *testing.T) {
			r := newRig(t, outage(t, 14*time.Minute), waitingUpTo(30*time.Minute)).throughGateway("api")
			got := r.time(f.url, "", f.body)
			r.expect(got.reply, 200, "content-type: text/event-stream | weir-source: api/m")
			if !strings.HasPrefix(got.body, f.ping) || !f.isOneAnswer(got.body) || got.silence >= time.Minute || waited(got.reply) != got.headers {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestHeadersAreHeldAsLongAsTheClientTolerates(t *testing.T) {
	for _, c := range []struct {
		header            string
		configured, limit time.Duration
	}{
		{"", 0, 5 * time.Minute},
		{geminiCLI, 0, time.Minute},
		{claudeCode + " | x-stainless-timeout: 600", 0, 5 * time.Minute},
		{"x-stainless-lang: python | x-stainless-read-timeout: 120.0", 0, 2 * time.Minute},
		{geminiCLI, 20 * time.Minute, 20 * time.Minute},
		{claudeCode + " | x-stainless-timeout: 600", time.Hour, 10 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := waitingUpTo(time.Hour)
			o.Patience = c.configured
			got := newRig(t, outage(t, 25*time.Minute), o).time(chatURL, c.header, askStreamed)
			if got.headers >= c.limit || got.headers < c.limit*8/10 {
				t.Errorf("%q with a timeout of %v: headers after %v", c.header, c.configured, got.headers)
			}
		})
	}
}

func TestSilenceIsFilledWithPings(t *testing.T) {
	for name, c := range map[string]struct {
		at     weirtest.Point
		stream weirhttp.Stream
	}{
		"held events": {weirtest.BeforeContent, weirhttp.Live},
		"mid-stream":  {weirtest.AfterContent, weirhttp.Live},
		"whole":       {weirtest.AfterContent, weirhttp.Whole},
	} {
		simulate(t, name, func(t *testing.T) {
			f := formats[3]
			p := provider(t, weirtest.Fault{Effect: weirtest.Stall(c.at, 4*time.Minute)})
			got := newRig(t, p, with(weirhttp.Upstream{Stream: c.stream})).time(f.url, geminiCLI, f.body)
			if !f.isOneAnswer(got.body) || max(got.headers, got.silence) >= time.Minute || p.Stats().Calls != 1 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestFailureAfterPingsIsAnErrorInTheStream(t *testing.T) {
	for _, f := range formats {
		for want, last := range map[string]http.HandlerFunc{
			"prompt is too long": respond(400, "", `{"error":{"message":"prompt is too long"}}`),
			"api/m":              respond(503, ""),
			"no stream":          ok,
		} {
			simulate(t, f.name+"/"+want, func(t *testing.T) {
				r := newRig(t, play(respond(429, "retry-after: 400"), last), waitingUpTo(10*time.Minute))
				got := r.post(f.url, "", f.body)
				if r.expect(got, 200, ""); !strings.Contains(got.body, f.failure) || !strings.Contains(got.body, want) {
					t.Error(got.body)
				}
			})
		}
	}
}

func TestUnstreamedCallIsRefusedInTimeToBeRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(429, "retry-after: 590"), ok), waitingUpTo(30*time.Minute)).throughGateway("api")
		for _, retryAfter := range []string{"60", "20"} {
			got := r.time(messagesURL, claudeCode, ask)
			r.expect(got.reply, 429, "weir-error: wait_exceeded | retry-after: "+retryAfter)
			if got.headers >= 5*time.Minute || waited(got.reply) < 4*time.Minute {
				t.Errorf("got %+v", got)
			}
		}
		r.expect(r.post(messagesURL, claudeCode, ask), 200, "weir-attempts: 1")
	})
}

func TestAttemptInFlightOutlivesTheClientsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Minute) }
		r := newRig(t, play(respond(429, "retry-after: 200"), then(slow, ok)), weirhttp.Options{})
		r.expect(r.post(messagesURL, claudeCode, ask), 200, "weir-attempts: 2")
	})
}

func Test102sGoOnlyToClientsThatTheyHelp(t *testing.T) {
	for header, helps := range map[string]bool{geminiCLI: true, "user-agent: python-requests/2": false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, outage(t, 14*time.Minute), waitingUpTo(30*time.Minute)).throughGateway("api")
			last, silence := time.Now(), time.Duration(0)
			heard := func(int, textproto.MIMEHeader) error {
				last, silence = time.Now(), max(silence, time.Since(last))
				return nil
			}
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: heard})
			r.expect(r.send(r.request(ctx, "POST", chatURL, header, ask)), 200, "")
			if _ = heard(0, nil); helps && silence >= time.Minute || !helps && silence < 14*time.Minute {
				t.Errorf("%s: the longest silence was %v", header, silence)
			}
		})
	}
}

func TestRefusalsAreWordedSoThatEachClientRetries(t *testing.T) {
	for _, c := range []struct {
		url, client     string
		status          int
		header, at, has string
	}{
		{messagesURL, claudeCode, 429, "retry-after: 60", "error.type", "rate_limit_error"},
		{responsesURL, codex, 503, "retry-after: 600", "error.code", "wait_exceeded"},
		{geminiURL, geminiCLI, 429, "retry-after: 240", "error.message", "Please retry in 240s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, play(respond(429, "retry-after: 3600")), weirhttp.Options{})
			got := r.post(c.url, c.client, askStreamed)
			if r.expect(got, c.status, c.header); !strings.Contains(gjson.Get(got.body, c.at).Str, c.has) {
				t.Error(got.body)
			}
		})
	}
}

func TestOverloadIsNeverRefusedWithA529(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, outage(t, time.Hour), weirhttp.Options{})
		got := r.post(messagesURL, claudeCode, askStreamed)
		if r.expect(got, 503, "weir-error: wait_exceeded"); got.header.Get("Retry-After") == "" || strings.Contains(got.body, "overloaded_error") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRequestsThatWeirCannotServeAreRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(ok)
		r := newRig(t, s, weirhttp.Options{}).throughGateway("api")
		r.expect(r.get(responsesURL, "connection: Upgrade | upgrade: websocket | user-agent: codex_exec/1"), 426, "weir-error: upgrade_unsupported")
		r.expect(r.post(chatURL, "weir-priority: urgent", ask), 422, "weir-error: bad_header")
		for _, path := range []string{"/v1/%2e%2e/admin", "/..;/admin", "/a%5c..%5cadmin"} {
			r.expect(r.get("http://gateway"+path, ""), 404, "weir-error: bad_path")
		}
		if s.count() != 0 {
			t.Error("one was sent")
		}
	})
}

func TestRefuseSpeaksTheUpstreamsDialect(t *testing.T) {
	transport, err := weirhttp.New(openWeir(t), weirhttp.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"openai": `"code":"unauthorized"`, "anthropic": `"authentication_error"`, "gemini": `"UNAUTHENTICATED"`, "github": `{"message":"no"`,
	} {
		w := httptest.NewRecorder()
		transport.Route(name).Refuse(w, httptest.NewRequest(http.MethodGet, "/", nil), 401, "unauthorized", "no")
		if w.Code != 401 || w.Header().Get("Weir-Error") != "unauthorized" || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %d %s", name, w.Code, w.Body)
		}
	}
}

func TestGooglesGoSDKIsKeptWaitingWithoutPings(t *testing.T) {
	for _, f := range formats {
		simulate(t, f.name, func(t *testing.T) {
			r := newRig(t, outage(t, 14*time.Minute), waitingUpTo(30*time.Minute)).throughGateway("api")
			got := r.time(f.url, "user-agent: google-genai-sdk/1.79.1 gl-go/go1.26", f.body)
			if strings.HasPrefix(got.body, f.ping) || !f.isOneAnswer(got.body) || got.headers < 14*time.Minute {
				t.Errorf("got %+v", got)
			}
		})
	}
}
