package dialect_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/fault"
	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/testkit/dialecttest"
)

var streamPaths = []string{"/v1/chat/completions", "/v1/responses", "/v1/messages", geminiStream, "/api/chat"}

func eventsOf(path string) dialect.Events {
	_, _, req := inspect(path, "", `{"stream":true}`)
	return req.Events
}

func follow(format dialect.Events, stream string) dialect.Progress {
	s := dialect.NewStream(format, strings.NewReader(stream), nil)
	for s.Err == nil {
		s.Read()
	}
	return s.Progress
}

func stage(p dialect.Progress) string {
	switch {
	case p.Failure != nil:
		return "failed"
	case p.Whole:
		return "whole"
	case p.Content:
		return "content"
	}
	return "opening"
}

func TestStagesOfAStream(t *testing.T) {
	const chat, responses, messages = "/v1/chat/completions", "/v1/responses", "/v1/messages"
	const text = `{"choices":[{"delta":{"content":"an \"error\" in \"finish_reason\""},"finish_reason":null}]}`
	for _, c := range []struct{ path, events, want string }{
		{chat, `{"choices":[],"prompt_filter_results":[{}]} | {"choices":[{"delta":{"role":"assistant","content":"","tool_calls":[]}}]}`, "opening"},
		{chat, `{"choices":[{"delta":{"reasoning_content":"hm"}}]}`, "content"},
		{chat, `{"choices":[{"delta":{"tool_calls":[{"index":0}]}}]}`, "content"},
		{chat, text + " | " + text, "content"},
		{chat, text + ` | {"choices":[{"finish_reason":"stop"`, "content"},
		{chat, text + ` | {oops | {"choices":[{"finish_reason": "length"}]}`, "whole"},
		{chat, text + ` | {"error":{"code":502},"choices":[{"finish_reason":null}]} | [DONE]`, "failed"},
		{chat, text + ` | {"choices":[{"finish_reason":"error"}]}`, "failed"},
		// These begin or end as the chunk before them does.
		{chat, text + ` | {"choices":[{"delta":{},"finish_reason":"stop"}]}`, "whole"},
		{chat, text + ` | {"choices":[{"finish_reason":"stop","delta":{}},{"finish_reason":null}]}`, "whole"},
		{chat, text + ` | {"choices":[{"delta":{},"finish_reason":null}],"error":{"code":502}}`, "failed"},
		{chat, text + ` | {"object":"error","message":"no"}`, "failed"},
		{responses, `{"type":"response.created"} | {"type":"keepalive"} | {"type":"response.output_item.done","item":{"type":"reasoning"}}`, "opening"},
		{responses, `{"type":"response.function_call_arguments.delta"}`, "content"},
		{responses, `{"type":"response.incomplete"}`, "whole"},
		{responses, `{"type":"response.failed","response":{"error":null}}`, "failed"},
		{messages, `{"type":"message_start"} | {"type":"content_block_start","content_block":{"text":""}} | {"type":"ping"}`, "opening"},
		{messages, `{"type":"content_block_delta"} | {"type":"message_delta","delta":{"stop_reason":"end_turn"}}`, "whole"},
		{geminiStream, `{"candidates":[{"content":{"parts":[{"text":""}],"role":"model"}}]}`, "opening"},
		{geminiStream, `{"response":{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}}`, "content"},
		{geminiStream, `{"candidates":[{"content":{"parts":[{"text":"a"}]}}]} | {"error":{"code":503}}`, "failed"},
		{geminiStream, `{"promptFeedback":{"blockReason":"SAFETY"}}`, "whole"},
	} {
		stream := "data: " + strings.ReplaceAll(c.events, " | ", "\n\ndata: ") + "\n\n"
		if got := stage(follow(eventsOf(c.path), stream)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.events, got, c.want)
		}
	}
}

func TestStreamSaysHowItEnded(t *testing.T) {
	const (
		text    = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
		stop    = `data: {"choices":[{"finish_reason":"stop"}]}`
		failure = `{"error":{"code":502}}`
	)
	reset := errors.New("connection reset")
	for _, c := range []struct {
		name, body    string
		end           error
		stage, passed string
		broken        error
	}{
		{"closed early", text, io.EOF, "content", text, dialect.ErrCut},
		{"reset early", text, reset, "content", text, reset},
		{"half an event", text + stop[:20], io.EOF, "content", text, dialect.ErrCut},
		{"no last blank line", text + stop, io.EOF, "whole", text + stop, nil},
		{"reset before the last blank line", text + stop, reset, "whole", text + stop + "\n\n", nil},
		{"an error with no blank line", text + "data: " + failure, io.EOF, "failed", text + "data: " + failure + "\n\n", nil},
		{"an error as bare JSON", text + failure, io.EOF, "failed", text + failure, nil},
	} {
		body := io.MultiReader(strings.NewReader(c.body), iotest.ErrReader(c.end))
		s := dialect.NewStream(eventsOf("/v1/chat/completions"), body, nil)
		for !s.Done() {
			s.Read()
		}
		if passed := string(s.Take()); stage(s.Progress) != c.stage || passed != c.passed || !errors.Is(s.Broken(), c.broken) || !s.Begun {
			t.Errorf("%s: got %s, broken by %v, after %q", c.name, stage(s.Progress), s.Broken(), passed)
		}
	}
}

func TestEveryChoiceMustFinish(t *testing.T) {
	_, _, req := inspect("/v1/chat/completions", "", `{"stream":true,"n":2}`)
	finish := func(i string) string {
		return `data: {"choices":[{"index":` + i + `,"finish_reason":"stop"}]}` + "\n\n"
	}
	if follow(req.Events, finish("0")+finish("0")).Whole || !follow(req.Events, finish("1")+finish("0")).Whole {
		t.Error("the answer is not whole exactly when both choices are")
	}
}

func TestOwnPingsSayNothingAndOwnErrorsFail(t *testing.T) {
	for _, path := range streamPaths {
		format := eventsOf(path)
		if got := stage(follow(format, format.Ping())); got != "opening" {
			t.Errorf("%s: a ping is %s", path, got)
		}
		p := follow(format, string(format.Error(dialect.Problem{Status: 503, Message: "two\n\nlines"})))
		if got := fault.Read(fault.Reply{Body: p.Failure}, time.Now()).Message; got != "two\n\nlines" {
			t.Errorf("%s: the error says %q", path, got)
		}
	}
}

func TestPingIsACommentWhereAnEventWouldBreakTheCaller(t *testing.T) {
	const usage = `{"stream":true,"stream_options":{"include_usage":true}}`
	for _, c := range []struct {
		path, header, body string
		comment            bool
	}{
		{"/v1/chat/completions", "", `{"stream":true}`, true},
		{"/v1/chat/completions", "x-stainless-lang: python", usage, false},
		{"/v1/chat/completions", "x-stainless-lang: go", usage, true},
		{"/v1/responses", "x-stainless-lang: js", usage, true},
		{"/v1/responses", "user-agent: codex_exec/0", usage, false},
	} {
		if _, _, req := inspect(c.path, c.header, c.body); strings.HasPrefix(req.Events.Ping(), ":") != c.comment {
			t.Errorf("%s from %q: got %q", c.path, c.header, req.Events.Ping())
		}
	}
}

func FuzzAFailureIsNeverForgotten(f *testing.F) {
	f.Add("event: response.failed\n\ndata: [DONE]\n\n{\"done\":true}\n")
	f.Add(`data: {"choices":[{"index":1e99,"finish_reason":"stop"}],"candidates":[{"index":-1,"finishReason":"STOP"}]}`)
	f.Fuzz(func(t *testing.T, stream string) {
		for _, path := range streamPaths {
			format := eventsOf(path)
			if p := follow(format, string(format.Error(dialect.Problem{Status: 500, Message: "m"}))+"\n"+stream); p.Failure == nil {
				t.Errorf("%s: got %+v", path, p)
			}
		}
	})
}

// reportedTotal returns the last count of all tokens that a recording states.
// Anthropic states no total, so for it this is the last input count plus the
// last output count.
func reportedTotal(body string) int {
	last := func(key string) int {
		i := strings.LastIndex(body, `"`+key+`":`)
		if i < 0 {
			return 0
		}
		return int(gjson.Get("{"+body[i:], key).Int())
	}
	return max(last("total_tokens"), last("totalTokenCount"), last("input_tokens")+last("output_tokens"))
}

func TestRecordingsAreReadRight(t *testing.T) {
	announced := map[string]int{"anthropic": 3, "openai": 2, "mistral": 2}
	for _, e := range dialecttest.Recordings(t) {
		d, kind, req := inspect(e.URL, "", e.Request)
		if kind != dialect.Generation || req.Model == "" || (req.Events != nil) != e.IsStream() {
			t.Errorf("%s: the request is read as %+v", e.Name, req)
			continue
		}
		if e.Status != 200 {
			want := policy.CallersFault
			if strings.HasSuffix(e.Name, "too-long") {
				want = policy.DoesNotFit
			}
			got := fault.Read(fault.Reply{Status: e.Status, Header: e.Header(), Body: []byte(e.Body), Model: true, Size: req.Size}, time.Now())
			if got.Outcome != want || got.Message == "" {
				t.Errorf("%s: got %+v, want %v", e.Name, got, want)
			}
			continue
		}
		answer := d.Answer(req.Model, []byte(e.Body))
		if e.IsStream() {
			p := follow(req.Events, e.Body)
			answer = dialect.Answer{Usage: p.Usage, Failed: p.Failure != nil, Cut: !p.Whole}
		}
		if u := answer.Usage; answer.Failed || answer.Cut || u.Input == 0 || u.Output == 0 || u.Input+u.Output != reportedTotal(e.Body) {
			t.Errorf("%s: got %+v, want %d tokens", e.Name, answer, reportedTotal(e.Body))
		}
		provider, _, _ := strings.Cut(e.Name, "-")
		limits := limit.Read(e.Header(), time.Now())
		for _, r := range limits {
			if r.Limit == 0 || r.Remaining < r.Limit/2 || r.Window != time.Minute || r.Reset > time.Minute {
				t.Errorf("%s: got %+v", e.Name, r)
			}
		}
		if provider == "mistral" && e.IsStream() {
			provider = "" // its streams announce nothing
		}
		if len(limits) != announced[provider] {
			t.Errorf("%s: got %+v", e.Name, limits)
		}
	}
}
