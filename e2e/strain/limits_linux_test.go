package strain

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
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

func TestOversizeRequestsAreRefusedUnsent(t *testing.T) {
	p := weirtest.New(weirtest.Config{})
	g := newMachine(t, p, "upstreams: {openai: {url: $URL}}").serve()
	huge := chat("m", strings.Repeat("a", 64*mebibyte), false)
	for name, r := range map[string]reply{
		"body":              g.post(t.Context(), g.url+chatPath, huge, "Expect", "100-continue"),
		"decompressed body": g.post(t.Context(), g.url+chatPath, gzipped(t, huge), "Content-Encoding", "gzip"),
	} {
		if r.status != http.StatusRequestEntityTooLarge || !strings.Contains(r.body, "64 MiB") {
			t.Errorf("%s: %v", name, r)
		}
	}
	if r := g.post(t.Context(), g.url+chatPath, chat("m", "hi", false)); !r.ok() || len(p.Log()) != 1 {
		t.Errorf("afterwards: %v, and the provider saw %d requests", r, len(p.Log()))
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
