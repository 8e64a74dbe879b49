package weirtest_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/weirtest"
)

const ms = time.Millisecond

// A sample is the second turn of one conversation, in one dialect.
type sample struct {
	dialect              weirtest.Dialect
	path, body           string
	text, arguments      string // where a whole answer has them
	delta, final, broken string // where an event has text; marks of a stream's good and bad end
}

var (
	chat = sample{
		weirtest.Chat, "/v1/chat/completions",
		`{"model":"m","max_tokens":50,"tools":[{"type":"function","function":{"name":"ls","parameters":{}}}],
		"messages":[{"role":"user","content":"list it"},{"role":"tool","content":"a.txt"}]}`,
		"choices.0.message.content", "choices.0.message.tool_calls.0.function.arguments",
		"choices.0.delta.content", "[DONE]", `{"error"`,
	}
	responses = sample{
		weirtest.Responses, "/responses",
		`{"model":"m","max_output_tokens":50,"tools":[{"type":"function","name":"ls","parameters":{}}],
		"input":[{"role":"user","content":[{"type":"input_text","text":"list it"}]},{"type":"function_call_output","output":"a.txt"}]}`,
		"output.0.content.0.text", "output.1.arguments",
		`[@this].#(type=="response.output_text.delta").delta`, "response.completed", "response.failed",
	}
	messages = sample{
		weirtest.Messages, "/v1/messages?beta=true",
		`{"model":"m","max_tokens":50,"tools":[{"name":"ls","input_schema":{}}],"messages":[{"role":"user","content":"list it"},
		{"role":"user","content":[{"type":"tool_result","content":[{"type":"text","text":"a.txt"}]}]}]}`,
		"content.0.text", "content.1.input",
		"delta.text", "message_stop", "overloaded_error",
	}
	gemini = sample{
		weirtest.Gemini, "/v1beta/models/m:generateContent",
		`{"generationConfig":{"maxOutputTokens":50},"tools":[{"functionDeclarations":[{"name":"ls","parametersJsonSchema":{}}]}],
		"contents":[{"parts":[{"text":"list it"}]},{"role":"user","parts":[{"functionResponse":{"response":{"output":"a.txt"}}}]}]}`,
		"candidates.0.content.parts.0.text", "candidates.0.content.parts.1.functionCall.args",
		"candidates.0.content.parts.0.text", "STOP", "UNAVAILABLE",
	}
	plain   = sample{dialect: weirtest.Plain, path: "/rates"}
	samples = []sample{chat, responses, messages, gemini}
)

func (s sample) streamed() sample {
	s.path = strings.Replace(s.path, ":generateContent", ":streamGenerateContent?alt=sse", 1)
	s.body = `{"stream":true,` + s.body[1:]
	return s
}

// A rig is a provider and a client, on a simulated clock.
type rig struct {
	*weirtest.Provider
	client http.Client
}

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func simulate(t *testing.T, c weirtest.Config, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := weirtest.New(c)
		defer p.Close()
		test(t, &rig{p, http.Client{Transport: p.Transport(), Timeout: time.Hour}})
	})
}

func (r *rig) post(s sample, header ...string) reply { return r.do(http.MethodPost, s, header...) }

func (r *rig) do(method string, s sample, header ...string) reply {
	base := r.URL()
	if base == "" {
		base = "https://provider.example"
	}
	req, err := http.NewRequestWithContext(context.Background(), method, base+s.path, strings.NewReader(s.body))
	if err != nil {
		return reply{err: err}
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body), err}
}

// streamedText joins a stream's text, and checks that every event is JSON.
func streamedText(t *testing.T, s sample, body string) (text string) {
	t.Helper()
	for line := range strings.Lines(body) {
		if data, ok := strings.CutPrefix(line, "data: "); ok && data != "[DONE]\n" {
			if !gjson.Valid(data) {
				t.Errorf("%s: not JSON: %s", s.dialect, data)
			}
			text += gjson.Get(data, s.delta).Str
		}
	}
	return text
}

func TestEveryDialectIsReadAndAnsweredAlike(t *testing.T) {
	const text, arguments = "a \"quoted\"\nline, in words", "{\"dir\":\n\"a b\"}"
	answer := func(*weirtest.Request) weirtest.Answer {
		return weirtest.Answer{Text: text, ToolCalls: []weirtest.ToolCall{{Name: "ls", Arguments: arguments}}}
	}
	for _, s := range samples {
		simulate(t, weirtest.Config{Answer: answer}, func(t *testing.T, r *rig) {
			body := r.post(s, "Authorization", "Bearer k").body
			if !gjson.Valid(body) || gjson.Get(body, s.text).Str != text || gjson.Get(gjson.Get(body, s.arguments).String(), "dir").Str != "a b" {
				t.Errorf("%s answered %s", s.dialect, body)
			}
			if body = r.post(s.streamed()).body; streamedText(t, s, body) != text || !strings.Contains(body, s.final) {
				t.Errorf("%s streamed %s", s.dialect, body)
			}
			q := r.Log()[0].Request
			got := fmt.Sprintln(q.Dialect, q.Model, q.Key, q.Prompt, q.Tools, q.ToolResults, q.MaxTokens, q.Stream)
			if want := fmt.Sprintln(s.dialect, "m k list it [{ls {}  false}] [a.txt] 50 false"); got != want {
				t.Errorf("read %swant %s", got, want)
			}
		})
	}
}

func TestCallToANamespacedCustomToolTakesItsForm(t *testing.T) {
	s := responses
	s.body = `{"model":"m","input":[{"type":"additional_tools","tools":[{"type":"namespace","name":"fs","tools":[{"type":"custom","name":"patch"}]}]}]}`
	answer := func(*weirtest.Request) weirtest.Answer {
		return weirtest.Answer{ToolCalls: []weirtest.ToolCall{{Name: "patch", Arguments: "free text"}}}
	}
	simulate(t, weirtest.Config{Answer: answer}, func(t *testing.T, r *rig) {
		if got := gjson.Get(r.post(s).body, "output.0.[type,namespace,input]").Raw; got != `["custom_tool_call","fs","free text"]` {
			t.Error(got)
		}
	})
}

func TestCompressedRequestsAreRead(t *testing.T) {
	var gz, zs bytes.Buffer
	zw, err := zstd.NewWriter(&zs)
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gz), zw} {
		if _, err := io.WriteString(w, chat.body); err != nil || w.Close() != nil {
			t.Fatal("could not compress")
		}
	}
	simulate(t, weirtest.Config{}, func(t *testing.T, r *rig) {
		for encoding, body := range map[string]string{"gzip": gz.String(), "zstd": zs.String()} {
			if got := r.post(sample{path: chat.path, body: body}, "Content-Encoding", encoding); got.status != http.StatusOK {
				t.Errorf("%s: %v", encoding, got)
			}
		}
	})
}

func TestUnreadableRequestsGetA400ThatSaysWhy(t *testing.T) {
	simulate(t, weirtest.Config{}, func(t *testing.T, r *rig) {
		for want, got := range map[string]reply{
			"not valid JSON":   r.post(sample{path: chat.path, body: "{"}),
			"valid JSON":       r.post(sample{path: chat.path, body: strings.Repeat("[", 32<<20)}),
			"model":            r.post(sample{path: chat.path, body: "{}"}),
			"gzip":             r.post(chat, "Content-Encoding", "gzip"),
			"Content-Encoding": r.post(chat, "Content-Encoding", "br"),
		} {
			if got.status != http.StatusBadRequest || !strings.Contains(got.body, want) {
				t.Errorf("want a 400 about %s, got %v", want, got)
			}
		}
	})
}

func TestSideEndpointsAreNeitherCallsNorFaulted(t *testing.T) {
	down := weirtest.Config{Faults: []weirtest.Fault{{Effect: weirtest.Status(503)}}}
	simulate(t, down, func(t *testing.T, r *rig) {
		models := sample{path: "/v1/models"}
		for want, got := range map[string]reply{
			`{"input_tokens":1`: r.post(sample{path: "/v1/messages/count_tokens", body: messages.body}),
			`{"totalTokens":`:   r.post(sample{path: "/v1/models/m:countTokens", body: gemini.body}),
			`"object":"list"`:   r.do(http.MethodGet, models),
			`"has_more"`:        r.do(http.MethodGet, models, "Anthropic-Version", "2023-06-01"),
			`"models/weirtest"`: r.do(http.MethodGet, models, "X-Goog-Api-Key", "k"),
			"WebSocket":         r.do(http.MethodGet, sample{path: "/responses"}, "Upgrade", "websocket"),
		} {
			if !strings.Contains(got.body, want) {
				t.Errorf("want %s, got %v", want, got)
			}
		}
		if time.Sleep(time.Minute); r.Stats().Calls != 0 || r.Elapsed() != 0 {
			t.Errorf("%+v after %v", r.Stats(), r.Elapsed())
		}
	})
}

func TestImageCostsTheSameAtAnySize(t *testing.T) {
	simulate(t, weirtest.Config{}, func(t *testing.T, r *rig) {
		for _, size := range []int{10, 100_000} {
			r.post(sample{path: chat.path, body: `{"model":"m","messages":[{"content":[{"image_url":{"url":"data:` + strings.Repeat("A", size) + `"}}]}]}`})
		}
		if log := r.Log(); log[0].Usage.Input != 1000 || log[1].Usage.Input != 1000 {
			t.Error(log[0].Usage, log[1].Usage)
		}
	})
}

func TestLatenciesRepeatWithTheSeed(t *testing.T) {
	draw := func(seed uint64) (took []time.Duration) {
		c := weirtest.Config{Seed: seed, Latency: weirtest.Range{Min: 200 * ms, Max: 600 * ms}}
		simulate(t, c, func(t *testing.T, r *rig) {
			for _, s := range []sample{chat, messages.streamed(), gemini.streamed(), plain} {
				start := time.Now()
				r.post(s)
				d := time.Since(start)
				if d < 200*ms || d > 600*ms || d != r.Log()[len(took)].Latency {
					t.Errorf("%s took %v", s.dialect, d)
				}
				took = append(took, d)
			}
		})
		return took
	}
	if first := draw(1); !reflect.DeepEqual(first, draw(1)) || reflect.DeepEqual(first, draw(2)) {
		t.Error("the seed does not decide the latencies")
	}
}
