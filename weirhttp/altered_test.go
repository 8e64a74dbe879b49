package weirhttp_test

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/testkit/dialecttest"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

// original is a good answer, and the request that it answers.
type original struct {
	name, url, request, body string
	streamed                 bool
}

// originals returns answers in every format from weirtest and, where they are available,
// from real providers.
func originals(t *testing.T, recorded bool) (all []original) {
	if recorded {
		for _, e := range dialecttest.Recordings(t) {
			if e.Status == http.StatusOK {
				all = append(all, original{e.Name, overHTTP(e.URL), e.Request, e.Body, e.IsStream()})
			}
		}
		return all
	}
	p := weirtest.New(weirtest.Config{})
	for _, o := range []original{
		{name: "chat", url: chatURL, request: ask}, {name: "chat streamed", url: chatURL, request: askStreamed},
		{name: "messages", url: messagesURL, request: ask}, {name: "messages streamed", url: messagesURL, request: askStreamed},
		{name: "responses", url: responsesURL, request: `{"model":"m","input":"hi"}`},
		{name: "responses streamed", url: responsesURL, request: `{"model":"m","input":"hi","stream":true}`},
		{name: "gemini", url: "http://api.test/v1beta/models/m:generateContent", request: `{"contents":[{"parts":[{"text":"hi"}]}]}`},
		{name: "gemini streamed", url: geminiURL, request: `{"contents":[{"parts":[{"text":"hi"}]}]}`},
	} {
		w := httptest.NewRecorder()
		p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, o.url, strings.NewReader(o.request)))
		o.body, o.streamed = w.Body.String(), strings.HasSuffix(o.name, "streamed")
		all = append(all, o)
	}
	return all
}

var (
	goodEnding = regexp.MustCompile(`("(?:finish_reason|stop_reason|finishReason|status)": ?)"(?:stop|end_turn|tool_calls|tool_use|STOP|completed)"`)
	eventEnd   = regexp.MustCompile(`(?s).*?(?:\r?\n\r?\n|$)`)
	// holder matches the key of the member that holds a whole answer's content.
	holder = regexp.MustCompile(`"(?:choices|content|output|candidates)": ?`)
)

// spoil returns o's body changed so that it is certainly not a finished answer.
func spoil(random *rand.Rand, o original) string {
	reasons := []string{"network_error", "error", "gremlins", "OTHER", "abort", "stopped_early", "length", "content_filter", "cancelled"}
	badEnding := goodEnding.ReplaceAllString(o.body, `$1"`+reasons[random.IntN(len(reasons))]+`"`)
	if !o.streamed {
		switch random.IntN(3) {
		case 0:
			return badEnding
		case 1:
			return o.body[:random.IntN(len(strings.TrimSpace(o.body)))]
		}
		// It loses its content and its ending.
		at := holder.FindStringIndex(o.body)
		_, rest := rawjson.Cut(o.body[at[1]:])
		return goodEnding.ReplaceAllString(o.body[:at[1]]+[]string{"null", "[]", "{}", `""`}[random.IntN(4)]+rest, "${1}null")
	}
	events := eventEnd.FindAllString(o.body, -1)
	last := slices.IndexFunc(events, func(e string) bool {
		return goodEnding.MatchString(e) && (!strings.Contains(e, `"response.`) || strings.Contains(e, `"response.completed"`))
	})
	half := strings.Join(events[:random.IntN(last+1)], "")
	switch random.IntN(4) {
	case 0:
		return badEnding
	case 1: // A proxy closes a broken stream with the format's last event.
		if strings.Contains(o.body, "message_stop") {
			return half + "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"
		}
		return half + "data: [DONE]\n\n"
	case 2:
		return half + events[last][:random.IntN(len(strings.TrimSpace(events[last])))]
	}
	// The events before the ending come in any order, and an error takes the ending's place.
	random.Shuffle(last, func(i, j int) { events[i], events[j] = events[j], events[i] })
	return strings.Join(events[:last], "") + "event: error\ndata: {\"type\":\"error\",\"error\":{\"message\":\"lost\"}}\n\n"
}

// reframe changes a stream in ways that do not change its meaning.
func (o original) reframe(random *rand.Rand, body string) string {
	if !o.streamed {
		return body
	}
	switch random.IntN(4) {
	case 0:
		return strings.ReplaceAll(strings.ReplaceAll(body, "\r\n", "\n"), "\n", "\r\n")
	case 1:
		return strings.ReplaceAll(body, "data: ", "data:")
	case 2:
		return ": hello\n\n" + strings.ReplaceAll(body, "\n\n", "\n\n: ping\n\n")
	}
	return body
}

// serving returns a handler that gives body as o was given, in pieces of random sizes.
func (o original) serving(random *rand.Rand, body string) http.HandlerFunc {
	if !o.streamed {
		return document(body)
	}
	var pieces []string
	for len(body) > 0 {
		n := 1 + random.IntN(min(len(body), 4000))
		pieces, body = append(pieces, body[:n]), body[n:]
	}
	return events(pieces...)
}

// translated returns what a caller in another format gets when reply comes from a tier
// that speaks o's format, and whether that says that the answer is finished.
func (o original) translated(t *testing.T, reply http.HandlerFunc) (body string, finished bool) {
	api, base, url, request := weirhttp.OpenAI, "http://backup.test", messagesURL, ask
	switch {
	case strings.Contains(o.url, "/messages"):
		api, url = weirhttp.Anthropic, chatURL
	case strings.Contains(o.url, "Content"):
		api = weirhttp.Gemini
	case strings.HasSuffix(o.url, "/responses"):
		base = "http://api.openai.com"
	}
	if o.streamed {
		request = askStreamed
	}
	r := newTiered(t, "backup/spare", func(primary, backup *weirhttp.Upstream, h hosts) {
		backup.API, backup.URL, backup.Policy.Retry.Attempts = api, base, 1
		h["api.test"], h[strings.TrimPrefix(base, "http://")] = refusal(404, "gone"), play(reply)
		primary.Policy.MaxWait = time.Second
	})
	body = r.post(url, "", request).body
	return body, goodEnding.MatchString(body)
}

// cached reports whether reply, given by the primary, later comes from the cache.
func (o original) cached(t *testing.T, reply http.HandlerFunc) bool {
	s := play(reply, refusal(404, "gone"))
	r := newTiered(t, "cache", primaryIs(s))
	r.post(o.url, "", o.request)
	synctest.Wait()
	return r.post(o.url, "", o.request).status == http.StatusOK
}

// forEachOriginal runs test on every good answer, each with a seed of its own.
func forEachOriginal(t *testing.T, test func(*testing.T, original, *rand.Rand)) {
	for _, source := range []string{"simulated", "recorded"} {
		t.Run(source, func(t *testing.T) {
			for i, o := range originals(t, source == "recorded") {
				o.url = regexp.MustCompile(`//[^/]+`).ReplaceAllString(o.url, "//api.test")
				simulate(t, o.name, func(t *testing.T) { test(t, o, rand.New(rand.NewPCG(uint64(i), 1))) })
			}
		})
	}
}

func TestGoodAnswerPassesInOneAttemptHoweverItIsFramed(t *testing.T) {
	forEachOriginal(t, func(t *testing.T, o original, random *rand.Rand) {
		good := o.reframe(random, o.body)
		if got := newRig(t, play(o.serving(random, good)), weirhttp.Options{}).post(o.url, "", o.request); got.body != good || got.header.Get("Weir-Attempts") != "1" {
			t.Errorf("it came after %s attempts as %.300q", got.header.Get("Weir-Attempts"), got.body)
		}
		if body, finished := o.translated(t, o.serving(random, good)); !finished {
			t.Errorf("it was translated to %.300q", body)
		}
		if hasNoCalls := strings.Contains(good, "simulated"); hasNoCalls && !o.cached(t, o.serving(random, good)) {
			t.Error("it was not cached")
		}
	})
}

func TestAlteredAnswerIsNeverFinishedOrCached(t *testing.T) {
	forEachOriginal(t, func(t *testing.T, o original, random *rand.Rand) {
		for range 8 {
			bad := o.reframe(random, spoil(random, o))
			if body, finished := o.translated(t, o.serving(random, bad)); finished {
				t.Fatalf("%s\nwas translated to\n%s", bad, body)
			}
			if o.cached(t, o.serving(random, bad)) {
				t.Fatalf("%s\nwas cached", bad)
			}
		}
	})
}
