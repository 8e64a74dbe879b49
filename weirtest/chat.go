package weirtest

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
)

// chatWire is OpenAI's Chat Completions.
type chatWire struct{ openAIErrors }

func (chatWire) read(req *Request, body gjson.Result) {
	req.MaxTokens = int(cmp.Or(body.Get("max_completion_tokens").Int(), body.Get("max_tokens").Int()))
	for _, f := range body.Get("tools.#.function").Array() {
		req.Tools = append(req.Tools, Tool{Name: f.Get("name").Str, Schema: f.Get("parameters").Raw})
	}
	for _, m := range body.Get("messages").Array() {
		role, content := m.Get("role").Str, m.Get("content")
		req.hear(role, content)
		if role == "tool" {
			req.ToolResults = append(req.ToolResults, textOf(content))
		}
	}
}

func (w chatWire) whole(r *reply) string {
	content, toolCalls := quote(r.text), ""
	if len(r.calls) > 0 {
		var calls []string
		for _, c := range r.calls {
			calls = append(calls, "{"+w.call(c, c.arguments)+"}")
		}
		toolCalls = `,"tool_calls":` + list(calls)
		if r.text == "" {
			content = "null"
		}
	}
	if r.reasons {
		content += `,"reasoning_content":` + quote(thought)
	}
	return fmt.Sprintf(`{%s,"choices":[{"index":0,"message":{"role":"assistant","content":%s,"refusal":null%s},`+
		`"logprobs":null,"finish_reason":"%s"}],"usage":%s}`,
		w.head(r, "chat.completion"), content, toolCalls, r.stop("stop", "tool_calls"), w.usage(r.usage))
}

func (w chatWire) stream(r *reply) []event {
	head := w.head(r, "chat.completion.chunk")
	chunk := func(delta, finish string) string {
		return fmt.Sprintf(`data: {%s,"choices":[{"index":0,"delta":{%s},"logprobs":null,"finish_reason":%s}]}`+"\n\n",
			head, delta, finish)
	}
	events := []event{{text: chunk(`"role":"assistant","content":"","refusal":null`, "null")}}
	content := func(delta string) { events = append(events, event{chunk(delta, "null"), true}) }
	if r.reasons {
		content(`"reasoning_content":` + quote(thought))
	}
	for _, piece := range pieces(r.text) {
		content(`"content":` + quote(piece))
	}
	for i, c := range r.calls {
		content(fmt.Sprintf(`"tool_calls":[{"index":%d,%s}]`, i, w.call(c, "")))
		for _, piece := range pieces(c.arguments) {
			content(fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, i, quote(piece)))
		}
	}
	events = append(events, event{text: chunk("", quote(r.stop("stop", "tool_calls")))})
	if gjson.GetBytes(r.req.Body, "stream_options.include_usage").Bool() {
		events = append(events, event{text: fmt.Sprintf(`data: {%s,"choices":[],"usage":%s}`+"\n\n", head, w.usage(r.usage))})
	}
	return append(events, event{text: "data: [DONE]\n\n"})
}

func (w chatWire) streamFailure(*reply) string {
	return "data: " + w.failure(problem{status: http.StatusServiceUnavailable}) + "\n\n"
}

func (chatWire) head(r *reply, object string) string {
	return fmt.Sprintf(`"id":"chatcmpl-%s","object":"%s","created":%d,"model":%s`, r.id, object, r.created, quote(r.req.Model))
}

func (chatWire) call(c toolCall, arguments string) string {
	return fmt.Sprintf(`"id":"call_%s","type":"function","function":{"name":%s,"arguments":%s}`, c.id, quote(c.Name), quote(arguments))
}

func (chatWire) usage(u Usage) string {
	return fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		u.Input, u.Output, u.Input+u.Output, u.Cached)
}
