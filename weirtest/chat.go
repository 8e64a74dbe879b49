package weirtest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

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
		req.notePrompt(role, content)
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
	for _, piece := range deltas(r.text) {
		content(`"content":` + quote(piece))
	}
	for i, c := range r.calls {
		content(fmt.Sprintf(`"tool_calls":[{"index":%d,%s}]`, i, w.call(c, "")))
		for _, piece := range deltas(c.arguments) {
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

// openAIErrors words errors as both of OpenAI's APIs do.
type openAIErrors struct{}

func (openAIErrors) failure(p problem) string {
	kind, code := "invalid_request_error", "null"
	switch {
	case p.cause == noCredit:
		kind, code = "insufficient_quota", `"insufficient_quota"`
		p.message = "You exceeded your current quota, please check your plan and billing details."
	case p.cause == overflow:
		code = `"context_length_exceeded"`
		p.message = "Your input exceeds the context window of this model. Please adjust your input and try again."
	case p.status == http.StatusTooManyRequests:
		kind, code = "requests", `"rate_limit_exceeded"`
		if p.limit != nil && p.limit.Unit.isTokens() {
			kind = "tokens"
		}
	case p.status == http.StatusUnauthorized:
		code = `"invalid_api_key"`
	case p.status == http.StatusServiceUnavailable:
		kind, code = "server_error", `"server_is_overloaded"`
	case p.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return fmt.Sprintf(`{"error":{"message":%s,"type":"%s","param":null,"code":%s}}`,
		quote(p.text("Please try again in %s.")), kind, code)
}

// reasoningModel matches OpenAI's models that refuse settings for sampling.
const reasoningModel = `^(gpt-[5-9]|o\d)`

func (w chatWire) check(v *validator, body gjson.Result) {
	v.only(body, `model messages tools tool_choice parallel_tool_calls response_format max_tokens max_completion_tokens
		temperature top_p stop stream stream_options n seed user store metadata logprobs top_logprobs logit_bias audio modalities
		frequency_penalty presence_penalty reasoning_effort verbosity service_tier prediction web_search_options
		prompt_cache_key prompt_cache_retention safety_identifier functions function_call random_seed`)
	if matches(reasoningModel, v.model) {
		v.without(body, "max_tokens", "temperature", "top_p", "stop")
	}
	if w.mistral(v) {
		v.without(body, "stream_options", "max_completion_tokens", "seed", "store", "user")
	}
	v.require(body.Get("stream").Bool() || !body.Get("stream_options").Exists(), "'stream_options' is only allowed when 'stream' is enabled.")
	v.require(body.Get("tools.#").Int() > 0 || !body.Get("tool_choice").Exists(), "'tool_choice' is only allowed when 'tools' are specified.")
	for _, f := range body.Get("tools.#.function").Array() {
		v.function(f, "")
	}
	v.outputFormat(body.Get("response_format.type").Str, body.Get("response_format.json_schema"), body.Get("messages"))
	last := ""
	for _, m := range body.Get("messages").Array() {
		role := m.Get("role").Str
		v.require(role != "user" || last != "tool" || !w.mistral(v), "Unexpected role 'user' after role 'tool'.")
		w.checkMessage(v, m)
		last = role
	}
	v.require(last != "", "'messages' must not be empty.")
}

func (chatWire) mistral(v *validator) bool { return strings.HasPrefix(v.model, "mistral") }

func (w chatWire) checkMessage(v *validator, m gjson.Result) {
	role, id := m.Get("role").Str, `^.{1,40}$`
	v.role(role, "system developer user assistant tool")
	if w.mistral(v) {
		id = `^[a-zA-Z0-9]{9}$`
		v.role(role, "system user assistant tool")
		v.only(m, "role content name tool_calls tool_call_id prefix")
	}
	for _, part := range m.Get("content.#.type").Array() {
		v.require(among(part.Str, "text refusal") || role == "user" && among(part.Str, "image_url file input_audio"),
			"Content of type '%s' is not allowed in a message with the role '%s'.", part.Str, role)
	}
	if role == "tool" {
		v.result(m.Get("tool_call_id").Str)
		return
	}
	v.requireNoPending()
	for _, c := range m.Get("tool_calls").Array() {
		v.call(c.Get("id").Str, id)
		v.require(c.Get("function.arguments").Type == gjson.String, "A tool call's 'arguments' must be a string.")
		v.require(!strings.HasPrefix(v.model, "deepseek") || !v.reasons || m.Get("reasoning_content").Exists(),
			"The 'reasoning_content' in the thinking mode must be passed back to the API.")
	}
}
