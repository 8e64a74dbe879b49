package strain

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

const mebibyte = 1 << 20

func gzipped(t *testing.T, text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	harness.Check(t, err)
	harness.Check(t, w.Close())
	return b.String()
}

// discarding reads each request to its end without keeping it. It answers Messages at once,
// and Chat Completions with chatStatus, once that many requests have come.
func discarding(chatStatus, together int) http.Handler {
	var arrived atomic.Int64
	all := make(chan struct{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/messages") {
			fmt.Fprint(w, `{"type":"message","role":"assistant","content":[{"type":"text","text":"Hi."}],"stop_reason":"end_turn"}`)
			return
		}
		if arrived.Add(1) == int64(together) {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
		w.WriteHeader(chatStatus)
		fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":"Hi."},"finish_reason":"stop"}]}`)
	})
}

func TestOversizeRequestsPassThrough(t *testing.T) {
	g := newMachine(t, discarding(http.StatusOK, 1), "upstreams: {openai: {url: $URL}}").serve()
	huge := chat("m", strings.Repeat("a", 64*mebibyte), false)
	if r := g.post(t.Context(), g.url+chatPath, huge, "Expect", "100-continue"); !r.ok() || g.peakKB() > len(huge)>>10 {
		t.Errorf("got %v, with a peak of %d KiB", r, g.peakKB())
	}
	if r := g.post(t.Context(), g.url+chatPath, gzipped(t, huge), "Content-Encoding", "gzip"); !r.ok() {
		t.Errorf("compressed: %v", r)
	}
}

func TestLargeTranslationsStayWithinTheBoundOnMemory(t *testing.T) {
	const calls, size, boundKB = 10, 63_000_000, 1 << 20
	fill := func(unit string) string { return strings.Repeat(unit, size/len(unit)) }
	user := func(content string) string { return `{"role":"user","content":` + content + `}` }
	for name, messages := range map[string]func() string{
		"text":    func() string { return user(`"` + fill("a") + `"`) },
		"escapes": func() string { return user(`"` + fill(`if a < b { say(\"so\") }\n`) + `"`) },
		"image": func() string {
			return user(`[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + fill("AAAA") + `"}}]`)
		},
		"turns": func() string {
			return fill(user(`"`+strings.Repeat("word ", 100)+`"`)+`,{"role":"assistant","content":"Go on."},`) + user(`"End."`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newMachine(t, discarding(http.StatusNotFound, calls), `
upstreams: {openai: {url: $URL}, anthropic: {url: $URL}}
fallbacks: {openai/m: [anthropic/m]}`).serve()
			body := `{"model":"m","messages":[` + messages() + `]}`
			var all sync.WaitGroup
			for range calls {
				all.Go(func() {
					if r := g.post(t.Context(), g.url+chatPath, body); !r.ok() {
						t.Error(r)
					}
				})
			}
			all.Wait()
			peak := g.peakKB()
			if t.Logf("the peak was %d MiB", peak>>10); peak > boundKB {
				t.Error("that is over the bound")
			}
		})
	}
}

// TestNestingEndsNoProcess puts more brackets than a stack holds wherever JSON is read.
func TestNestingEndsNoProcess(t *testing.T) {
	deep := `{"error":null,"choices":[{"finish_reason":"stop"}],"x":` + strings.Repeat("[", 12*mebibyte) + strings.Repeat("]", 12*mebibyte) + "}"
	answers := map[string]struct {
		status            int
		contentType, body string
	}{
		"document":   {200, "application/json", deep},
		"error":      {400, "application/json", deep},
		"event":      {200, "text/event-stream", "data: " + deep + "\n\n"},
		"last event": {200, "text/event-stream", someContent + "data: " + deep},
	}
	m := newMachine(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		a := answers[r.URL.Query().Get("answer")]
		w.Header().Set("Content-Type", a.contentType)
		w.WriteHeader(max(a.status, http.StatusOK))
		fmt.Fprint(w, a.body)
	}), `
x-once: &once {url: $URL, retry: {attempts: 1}, breaker: {failures: off, ratio: off}}
upstreams: {openai: *once, anthropic: *once, gemini: *once, tool: *once}
fallbacks: {openai/m: [anthropic/m, cache, similar], tool: [cache]}`)
	g := m.serve()
	answered := func(what string, r reply) {
		if r.err != nil {
			t.Fatalf("%s: %v\n%.500s", what, r.err, g.read(g.logFile))
		}
	}
	for name, a := range answers {
		stream := a.contentType == "text/event-stream"
		gemini := "generateContent?"
		if stream {
			gemini = "streamGenerateContent?alt=sse&"
		}
		for _, path := range []string{chatPath + "?", "/openai/v1/responses?", "/anthropic/v1/messages?", "/gemini/v1beta/models/m:" + gemini} {
			answered(path+name, g.post(t.Context(), g.url+path+"answer="+strings.ReplaceAll(name, " ", "+"), chat("m", "hi", stream)))
		}
	}
	answered("request", g.post(t.Context(), g.url+chatPath, `{"model":"m","messages":`+deep+"}"))

	resp, err := (&http.Client{Transport: m.client}).Get(g.url + "/tool/read?answer=document")
	harness.Check(t, err)
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); n != int64(len(deep)) {
		t.Errorf("a tool's answer had %d bytes: %v", n, err)
	}
	// A gateway that has been asked to stop finishes what it is storing.
	harness.Check(t, g.stop())
}

func TestEndlessEventEndsInAnErrorThatNamesTheLimit(t *testing.T) {
	g := newMachine(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, someContent, "data: ", strings.Repeat("a", 40*mebibyte))
	}), "upstreams: {openai: {url: $URL}}").serve()
	if r := g.post(t.Context(), g.url+chatPath, chat("m", "hi", true)); !strings.Contains(r.body, "32 MiB") || len(r.body) > 1000 {
		t.Errorf("got %v", r)
	}
}

func TestFloodOfModelsIsServedAndBounded(t *testing.T) {
	const callers, each, kept = 4, 700, 1024
	m := newMachine(t, weirtest.New(weirtest.Config{}), "upstreams: {openai: {url: $URL}}")
	g := m.serve()
	var calls sync.WaitGroup
	for caller := range callers {
		calls.Go(func() {
			for i := range each {
				if r := g.post(t.Context(), g.url+chatPath, chat(fmt.Sprint("m", caller, "-", i), "hi", false)); !r.ok() {
					t.Errorf("model %d: %v", i, r)
					return
				}
			}
		})
	}
	calls.Wait()
	n, kb := len(m.status().Dependencies), g.residentKB()
	t.Logf("%d models: %d kept, %d MB resident", callers*each, n, kb>>10)
	if n > kept || kb>>10 > 100 {
		t.Errorf("want at most %d, in 100 MB", kept)
	}
}
