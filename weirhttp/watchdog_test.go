package weirhttp_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// repeat writes text every 20 seconds, until the caller gives up.
func repeat(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			pause(20*time.Second, text)(w, r)
		}
	}
}

func TestHeartbeatsAreNotProgress(t *testing.T) {
	content := data(chatChunk(`{"content":"a"}`, ""))
	for name, c := range map[string]struct {
		url, body string
		reply     http.HandlerFunc
		setting   string
	}{
		"comments":      {chatURL, askStreamed, then(events(), repeat(": keep-alive\n\n")), "timeouts.first_byte"},
		"empty chunks":  {chatURL, askStreamed, then(events(), repeat(data(chatChunk(`{"content":""}`, "")))), "timeouts.first_byte"},
		"pings":         {messagesURL, askStreamed, then(events(), repeat("event: ping\ndata: {}\n\n")), "timeouts.first_byte"},
		"blank lines":   {chatURL, ask, then(respond(200, "content-type: application/json", "", ""), repeat("\n")), "timeouts.first_byte"},
		"no headers":    {chatURL, ask, hang, "timeouts.first_byte"},
		"after content": {chatURL, askStreamed, then(events(content), repeat(data(chatChunk("{}", ""), `{"choices":[]}`))), "timeouts.idle"},
	} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(c.reply), with(weirhttp.Upstream{Timeouts: weirhttp.Timeouts{FirstByte: 50 * time.Second, Idle: 55 * time.Second}}))
			start := time.Now()
			r.contains("the error", r.post(c.url, "", c.body).body, c.setting)
			if took := time.Since(start); took > 2*time.Minute {
				t.Errorf("it took %v", took)
			}
		})
	}
}

func TestNoDefaultCutsShortWhatWouldHaveWorked(t *testing.T) {
	slow := func(d time.Duration) http.HandlerFunc { return pause(d, answer) }
	reasoning := pause(8*time.Minute, "event: response.output_item.done\ndata: {\"item\":{\"type\":\"reasoning\"}}\n\n")
	for name, c := range map[string]struct {
		url, header, body string
		reply             http.HandlerFunc
	}{
		"a slow tool":             {toolURL, "", "{}", slow(9 * time.Minute)},
		"an unknown model's host": {"http://new.test/chat/completions", "", ask, slow(9 * time.Minute)},
		"a client that waits":     {chatURL, "x-stainless-read-timeout: 3600", ask, slow(50 * time.Minute)},
		"a silent stream":         {chatURL, "", askStreamed, then(events(data(chatChunk(`{"content":"a"}`, ""))), pause(9*time.Minute, goodStream))},
		"hidden reasoning":        {responsesURL, "", askStreamed, then(events(), reasoning, reasoning, reasoning, pause(0, data(`{"type":"response.completed"}`)))},
	} {
		simulate(t, name, func(t *testing.T) {
			s := play(c.reply)
			r := newRig(t, s, weirhttp.Options{})
			got := r.post(c.url, c.header, c.body)
			if r.expect(got, 200, ""); s.count() != 1 || strings.Contains(got.body, "error") {
				t.Errorf("sent %d times, and got %s", s.count(), got.body)
			}
		})
	}
}

func TestReadWithATierMovesOnWhenFarSlowerThanUsual(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hosts{"tool.test": play(pause(40*time.Second, "own"), pause(50*time.Second, "own"), hang), "mirror.test": play(ok)}, weirhttp.Options{
			Upstreams: []weirhttp.Upstream{{Name: "tool", URL: "http://tool.test"}, {Name: "mirror", URL: "http://mirror.test"}},
			Fallbacks: weirhttp.Fallbacks{"tool": {"mirror"}},
		})
		r.expect(r.get(toolURL, ""), 200, "weir-source: tool")
		r.expect(r.get(toolURL, ""), 200, "weir-source: tool")
		got := r.get(toolURL, "")
		r.expect(got, 200, "weir-source: mirror")
		r.contains("the reason", reasons(got), "8m20s", "timeouts.first_byte")
	})
}

func TestWaitThatTheClientEndsNamesItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(503, "")), with(weirhttp.Upstream{Policy: weir.Policy{MaxWait: 6 * time.Hour}}))
		r.contains("the refusal", r.post(chatURL, "x-stainless-read-timeout: 120", ask).body, "client's own timeout of 2m")
	})
}

func TestGooglesPythonSDKIsPingedWithBlankLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, provider(t, weirtest.Fault{Effect: weirtest.Status(503), For: 2 * time.Minute}), weirhttp.Options{})
		got := r.post(geminiURL, "user-agent: google-genai-sdk/1.68.0 gl-python/3.12 | x-server-timeout: 30", `{"contents":[]}`)
		if !strings.HasPrefix(got.body, "\r\n\r\n") || strings.Contains(got.body, "data: {}") || !strings.Contains(got.body, "STOP") {
			t.Errorf("%q", got.body)
		}
	})
}

func TestUploadURLLeadsBackThroughTheGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(respond(200, "x-goog-upload-url: http://api.test/upload/v1beta/files?upload_id=1"))
		r := newRig(t, s, with(weirhttp.Upstream{Name: "g", URL: "http://api.test/v1beta", API: weirhttp.Gemini}))
		r.entry = serve(t, http.StripPrefix("/g", r.transport.Route("g")))
		next := r.post("http://gateway/g/upload/v1beta/files", "", "{}").header.Get("X-Goog-Upload-Url")
		if r.post(next, "", "contents"); next != "http://gateway/g/upload/v1beta/files?upload_id=1" || s.seen[1].RequestURI != "/upload/v1beta/files?upload_id=1" {
			t.Errorf("%s led to %s", next, s.seen[1].RequestURI)
		}
	})
}
