package translate_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/translate"
	"github.com/weir/weir/weirtest"
)

const (
	chat      = "chat"
	responses = "responses"
	messages  = "messages"
	gemini    = "gemini"
)

var formats = []string{chat, responses, messages, gemini}

// No request in these tests leaves the process: the addresses only pick rules.
var endpoints = map[string]string{
	chat:      "https://api.openai.com/v1/chat/completions",
	responses: "https://api.openai.com/v1/responses",
	messages:  "https://api.anthropic.com/v1/messages",
	gemini:    "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func callAt(address, body string) *translate.Call {
	return must(translate.Read(httptest.NewRequest(http.MethodPost, address, nil), []byte(body)))
}

func call(f string, body string) *translate.Call { return callAt(endpoints[f], body) }

// hello returns the simplest call in a format.
func hello(f string, streamed bool) *translate.Call {
	address, body := endpoints[f], map[string]string{
		chat:      `{"model":"m","messages":[{"role":"user","content":"hi"}]}`,
		responses: `{"model":"m","input":"hi","store":false}`,
		messages:  `{"model":"m","max_tokens":99,"messages":[{"role":"user","content":"hi"}]}`,
		gemini:    `{"contents":[{"parts":[{"text":"hi"}]}]}`,
	}[f]
	switch {
	case streamed && f == gemini:
		address = strings.Replace(address, ":generateContent", ":streamGenerateContent?alt=sse", 1)
	case streamed:
		body = `{"stream":true,` + body[1:]
	}
	return callAt(address, body)
}

// agents are streamed requests in the shape of real agents' own, each of which
// holds the same conversation.
var agents = map[string]string{
	"chat-agent":  endpoints[chat],
	"codex":       endpoints[responses],
	"claude-code": endpoints[messages],
	"gemini-cli":  "https://cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse",
}

func agentBody(name string) string { return string(must(os.ReadFile("testdata/" + name + ".json"))) }

func agent(name string) *translate.Call { return callAt(agents[name], agentBody(name)) }

func target(api, base, model string) translate.Target {
	return translate.Target{API: api, URL: must(url.Parse(base)), Model: model}
}

// speaking returns a target of no known family that speaks f.
func speaking(f string) translate.Target {
	t := target("", "https://other.test", "backup")
	t.Format = f
	return t
}

// send gives a translation to a provider, which must accept it.
func send(t *testing.T, p *weirtest.Provider, tr *translate.Translation) string {
	t.Helper()
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, tr.URL.String(), strings.NewReader(string(tr.Body))))
	if w.Code != http.StatusOK {
		t.Fatalf("refused with %s\n%s", w.Body, tr.Body)
	}
	return w.Body.String()
}

// translateAnswer returns a target's answer as the caller gets it.
func translateAnswer(c *translate.Call, tr *translate.Translation, body string) ([]byte, error) {
	if c.Streamed() {
		return io.ReadAll(tr.Stream(strings.NewReader(body), strings.Clone))
	}
	answer, _, err := tr.Answer([]byte(body))
	return answer, err
}

// want checks pairs of a gjson path and the JSON that must be there, or "" for nothing.
func want(t *testing.T, body []byte, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := gjson.GetBytes(body, pairs[i]).Get("@ugly").Raw; got != pairs[i+1] {
			t.Errorf("%s is %s, want %s, in\n%s", pairs[i], got, pairs[i+1], body)
		}
	}
}

// events frames each line as an event.
func events(lines ...string) string { return "data: " + strings.Join(lines, "\n\ndata: ") + "\n\n" }
