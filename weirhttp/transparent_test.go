package weirhttp_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/testkit/dialecttest"
	"github.com/weir/weir/weirhttp"
)

var codings = []string{"gzip", "deflate", "br", "zstd"}

type compressor interface {
	io.WriteCloser
	Flush() error
}

func newCompressor(coding string, w io.Writer) compressor {
	switch coding {
	case "gzip":
		return gzip.NewWriter(w)
	case "deflate":
		return zlib.NewWriter(w)
	case "br":
		return brotli.NewWriterLevel(w, 1)
	}
	z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	return z
}

func compress(coding, text string) string {
	var b bytes.Buffer
	w := newCompressor(coding, &b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func TestRequestAndAnswerPassUnchanged(t *testing.T) {
	const kept = "anthropic-beta: a | anthropic-beta: b | x-forwarded-for: 1.2.3.4 | authorization: Bearer k"
	const body = `{ "unknown":"\u00e9",  "cache_control":{}, "model":"m" }`
	for _, entry := range []string{"library", "gateway"} {
		simulate(t, entry, func(t *testing.T) {
			s := play(respond(200, "x-odd: 1 | retry-after: 39", answer))
			r := newRig(t, s, weirhttp.Options{})
			req := r.request(t.Context(), "POST", messagesURL+"?beta=true;x", kept+" | weir-agent: a | weir-priority: HIGH | weir-token: t", body)
			if entry == "gateway" {
				r.throughGateway("api")
				req.Header["User-Agent"] = nil
			}
			before := req.Header.Clone()
			got := r.send(req)

			r.expect(got, 200, "x-odd: 1 | content-type: | weir-source: api/m | weir-attempts: 1 | weir-waited: 0")
			seen := s.seen[0]
			seen.Header.Del("Content-Length")
			if !maps.EqualFunc(seen.Header, dialecttest.Header(kept), slices.Equal) || seen.Host != "api.test" ||
				seen.RequestURI != "/v1/messages?beta=true;x" || s.sent[0] != body || got.body != answer {
				t.Errorf("sent %s %v %s; got %s", seen.RequestURI, seen.Header, s.sent[0], got.body)
			}
			if !maps.EqualFunc(req.Header, before, slices.Equal) {
				t.Errorf("the caller's request was changed to %v", req.Header)
			}
			r.expect(r.post(messagesURL, kept, body), 200, "weir-waited: 0") // Retry-After on a 200 paused nobody
		})
	}
}

func TestCompressedBodiesAreReadAndPassedUntouched(t *testing.T) {
	for _, coding := range codings {
		simulate(t, coding, func(t *testing.T) {
			header, request, packed := "content-encoding: "+coding, compress(coding, ask), compress(coding, answer)
			s := play(
				respond(429, header, compress(coding, `{"error":{"message":"Please try again in 26s."}}`)),
				respond(200, header, compress(coding, `{"error":{"code":502}}`)),
				respond(200, header, packed))
			r := newRig(t, s, weirhttp.Options{})
			got := r.post(chatURL, header, request)
			r.expect(got, 200, header+" | weir-source: api/m | weir-attempts: 3")
			if got.body != packed || s.sent[2] != request || waited(got).Seconds() < 26 {
				t.Errorf("a body changed, or the hint was missed: waited %v", waited(got))
			}
		})
	}
}

func TestTrailersPassBothWays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		echo := func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Sum", r.Trailer.Get("Sum")) }
		r := newRig(t, play(then(respond(200, "trailer: Sum", answer, ""), echo)), weirhttp.Options{}).throughGateway("api")
		req := r.request(t.Context(), "POST", chatURL, "", ask)
		req.ContentLength, req.Trailer = -1, http.Header{"Sum": {"7"}}
		resp, err := r.entry.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.Trailer.Get("Sum") != "7" {
			t.Errorf("got %v, %v", resp.Trailer, err)
		}
	})
}

func TestRedirectIsPassedBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(respond(307, "location: http://elsewhere.test/"))
		r := newRig(t, s, with(weirhttp.Upstream{Key: "secret"}))
		r.expect(r.post(chatURL, "", askStreamed), 307, "location: http://elsewhere.test/")
		if s.count() != 1 {
			t.Error("it was followed")
		}
	})
}

func TestKeyFillsInOnlyAtItsUpstreamAndOnlyWhereThereIsNone(t *testing.T) {
	for _, c := range []struct {
		api               weirhttp.API
		url, header, want string
	}{
		{weirhttp.OpenAI, "http://h/in/x", "", "authorization: Bearer secret"},
		{weirhttp.OpenAI, "http://h/in/x", "authorization: Bearer", "authorization: Bearer secret"},
		{weirhttp.Anthropic, "http://h/in/x", "", "x-api-key: secret"},
		{weirhttp.Gemini, "http://h/in/x", "", "x-goog-api-key: secret"},
		{weirhttp.HTTP, "http://h/in", "", "authorization: Bearer secret"},
		{weirhttp.Anthropic, "http://h/in/x", "authorization: Bearer own", "authorization: Bearer own"},
		{weirhttp.Gemini, "http://h/in/x?key=own", "", ""},
		{weirhttp.HTTP, "http://h/inside", "", ""},
		{weirhttp.HTTP, "http://h/in/../out", "", ""},
		{weirhttp.HTTP, "http://h:81/in/x", "", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(ok)
			newRig(t, s, with(weirhttp.Upstream{Name: "u", URL: "http://h/in", API: c.api, Key: "secret"})).get(c.url, c.header)
			if got := s.seen[0].Header; !maps.EqualFunc(got, dialecttest.Header(c.want), slices.Equal) {
				t.Errorf("%s to %s: sent %v", c.api, c.url, got)
			}
		})
	}
}

func TestLibraryAndGatewayShareADependency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(ok), with(weirhttp.Upstream{Name: "api", URL: "http://API.test:80/v1/", API: weirhttp.Anthropic}))
		r.post(messagesURL, "authorization: Bearer k", ask)
		r.throughGateway("api").post("http://gateway/messages", "x-api-key: k", ask)
		if got := r.weir.Status().Dependencies; len(got) != 1 || got[0].Calls != 2 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestUnknownOriginIsAToolNamedByItsHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(ok), weirhttp.Options{})
		r.expect(r.get(toolURL, ""), 200, "weir-source: tool.test")
	})
}

func TestModelsNameCannotForgeAHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(ok), weirhttp.Options{}).throughGateway("api")
		r.expect(r.post(chatURL, "", `{"model":"a\r\nX: \u001b1"}`), 200, "weir-source: api/a  X:  1")
	})
}

func TestInvalidOptionsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for want, upstreams := range map[string][]weirhttp.Upstream{
		"its URL must":    {{Name: "a", URL: "h/?key=secret"}},
		"is not an API":   {{Name: "a", URL: "http://h", API: "opnai"}},
		"line break":      {{Name: "openai", Key: "secret\n"}},
		"two upstreams":   {{Name: "groq"}, {Name: "groq"}},
		"a way to stream": {{Name: "groq", Stream: "all"}},
	} {
		_, err := weirhttp.New(openWeir(t), weirhttp.Options{Upstreams: upstreams})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestConnectionsAreReused(t *testing.T) {
	s := play(ok, respond(503, "retry-after-ms: 1", "busy"), events(chatText, chatEnd), ok)
	server := httptest.NewServer(s)
	defer server.Close()
	u := weirhttp.Upstream{Name: "api", URL: server.URL, API: weirhttp.OpenAI}
	u.Policy.Retry.Base = 1
	r := newRig(t, nil, with(u))
	for _, body := range []string{ask, askStreamed, ask} {
		r.expect(r.post(server.URL+"/v1/chat/completions", "", body), 200, "")
	}
	// net/http may race a new connection against the return of an old one.
	addresses := map[string]bool{}
	for _, req := range s.seen {
		addresses[req.RemoteAddr] = true
		if len(req.Header) != 1 {
			t.Errorf("sent %v", req.Header)
		}
	}
	if len(addresses) == len(s.seen) {
		t.Error("every attempt had a connection of its own")
	}
}

func TestRecordingsPassUnchanged(t *testing.T) {
	for _, e := range dialecttest.Recordings(t) {
		simulate(t, e.Name, func(t *testing.T) {
			s := play(func(w http.ResponseWriter, _ *http.Request) {
				maps.Copy(w.Header(), e.Header())
				w.WriteHeader(e.Status)
				_, _ = io.WriteString(w, e.Body)
			})
			r := newRig(t, s, weirhttp.Options{}).throughGateway("api")
			got := r.post(overHTTP(e.URL), "", e.Request)
			r.expect(got, e.Status, "weir-attempts: 1 | weir-error:")
			if got.body != e.Body || s.sent[0] != e.Request {
				t.Error("a body changed")
			}
		})
	}
}

// overHTTP moves a recorded URL to the rig's model API.
func overHTTP(url string) string { return "http://api.test/" + strings.SplitN(url, "/", 4)[3] }
