package weirtest

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// messagesWire is Anthropic's Messages.
type messagesWire struct{ anthropicErrors }

func (messagesWire) read(req *Request, body gjson.Result) {
	req.MaxTokens = int(body.Get("max_tokens").Int())
	for _, t := range body.Get("tools").Array() {
		req.Tools = append(req.Tools, Tool{Name: t.Get("name").Str, Schema: t.Get("input_schema").Raw})
	}
	for _, m := range body.Get("messages").Array() {
		req.notePrompt(m.Get("role").Str, m.Get("content"))
		for _, result := range m.Get(`content.#(type=="tool_result")#`).Array() {
			req.ToolResults = append(req.ToolResults, textOf(result.Get("content")))
		}
	}
}

func (w messagesWire) whole(r *reply) string {
	var content []string
	if r.reasons {
		content = append(content, w.thinking(thought, r.signature))
	}
	if r.text != "" {
		content = append(content, w.text(r.text))
	}
	for _, c := range r.calls {
		content = append(content, w.call(c, c.arguments))
	}
	return w.message(r, content, quote(r.stop("end_turn", "tool_use")), r.usage)
}

func (w messagesWire) stream(r *reply) (events []event) {
	add := func(name string, fields ...string) {
		events = append(events, event{typedEvent(name, fields...), name == "content_block_delta"})
	}
	blocks := 0
	block := func(start, deltaType, field, text string, lastDeltas ...string) {
		index := fmt.Sprintf(`"index":%d`, blocks)
		add("content_block_start", index, `"content_block":`+start)
		if blocks++; blocks == 1 {
			add("ping")
		}
		for _, piece := range deltas(text) {
			add("content_block_delta", index, fmt.Sprintf(`"delta":{"type":"%s","%s":%s}`, deltaType, field, quote(piece)))
		}
		for _, delta := range lastDeltas {
			add("content_block_delta", index, `"delta":`+delta)
		}
		add("content_block_stop", index)
	}

	opening := r.usage
	opening.Output = 1
	add("message_start", `"message":`+w.message(r, nil, "null", opening))
	if r.reasons {
		block(w.thinking("", ""), "thinking_delta", "thinking", thought, `{"type":"signature_delta","signature":"`+r.signature+`"}`)
	}
	if r.text != "" {
		block(w.text(""), "text_delta", "text", r.text)
	}
	for _, c := range r.calls {
		block(w.call(c, "{}"), "input_json_delta", "partial_json", c.arguments)
	}
	add("message_delta", fmt.Sprintf(`"delta":{"stop_reason":"%s","stop_sequence":null}`, r.stop("end_turn", "tool_use")),
		`"usage":`+w.usage(r.usage))
	add("message_stop")
	return events
}

func (w messagesWire) streamFailure(*reply) string {
	return "event: error\ndata: " + w.failure(problem{status: statusOverloaded}) + "\n\n"
}

func (w messagesWire) message(r *reply, content []string, stop string, u Usage) string {
	return fmt.Sprintf(`{"model":%s,"id":"msg_%s","type":"message","role":"assistant","content":%s,`+
		`"stop_reason":%s,"stop_sequence":null,"usage":%s}`, quote(r.req.Model), r.id, list(content), stop, w.usage(u))
}

func (messagesWire) text(text string) string { return `{"type":"text","text":` + quote(text) + "}" }

func (messagesWire) thinking(text, signature string) string {
	return fmt.Sprintf(`{"type":"thinking","thinking":"%s","signature":"%s"}`, text, signature)
}

func (messagesWire) call(c toolCall, input string) string {
	return fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%s,"input":%s}`, c.id, quote(c.Name), input)
}

// usage leaves cache reads out of input_tokens, unlike the other dialects.
func (messagesWire) usage(u Usage) string {
	return fmt.Sprintf(`{"input_tokens":%d,"cache_creation_input_tokens":0,"cache_read_input_tokens":%d,"output_tokens":%d}`,
		u.Input-u.Cached, u.Cached, u.Output)
}

// anthropicErrors words errors as Anthropic does.
type anthropicErrors struct{}

func (e anthropicErrors) failure(p problem) string {
	switch p.cause {
	case noCredit:
		p.message = "Your credit balance is too low to access the Anthropic API."
	case overflow:
		p.message = "prompt is too long: 214000 tokens > 200000 maximum"
	case general:
	}
	return fmt.Sprintf(`{"type":"error","error":{"type":"%s","message":%s},"request_id":"req_weirtest"}`,
		e.kind(p.statusIn(Messages)), quote(p.text("Please try again in %s.")))
}

func (anthropicErrors) kind(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "authentication_error"
	case http.StatusPaymentRequired:
		return "billing_error"
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusNotFound:
		return "not_found_error"
	case http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case http.StatusTooManyRequests:
		return "rate_limit_error"
	case http.StatusGatewayTimeout:
		return "timeout_error"
	case statusOverloaded:
		return "overloaded_error"
	}
	if status >= http.StatusInternalServerError {
		return "api_error"
	}
	return "invalid_request_error"
}

func (w messagesWire) check(v *validator, body gjson.Result) {
	v.only(body, `model messages system max_tokens tools tool_choice temperature top_p top_k stop_sequences stream metadata thinking
		output_config output_format context_management cache_control container mcp_servers service_tier inference_geo speed diagnostics`)
	v.require(body.Get("max_tokens").Int() > 0, "max_tokens: Field required.")
	v.require(body.Get("temperature").Num <= 1, "temperature: range is 0 to 1.")
	v.require(!body.Get("temperature").Exists() || !body.Get("top_p").Exists(), "temperature and top_p cannot both be specified.")
	roles := w.checkModel(v, body)
	for _, t := range body.Get("tools").Array() {
		if v.tool(t.Get("name").Str, plainName); cmp.Or(t.Get("type").Str, "custom") == "custom" {
			v.arguments(t.Get("input_schema"))
		}
	}
	eachSchema(body.Get("output_config.format.schema"), func(s gjson.Result) {
		v.closed(s)
		v.without(s, "minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems")
	})
	seen := map[string]bool{}
	for _, m := range body.Get("messages").Array() {
		v.role(m.Get("role").Str, roles)
		w.checkMessage(v, m, seen)
	}
	v.require(body.Get("messages.#").Int() > 0, "messages: at least one message is required.")
}

// checkModel applies the rules that differ between models, and returns the roles that this one takes.
func (messagesWire) checkModel(v *validator, body gjson.Result) (roles string) {
	thinking := body.Get("thinking.type").Str
	v.require(thinking != "enabled" || body.Get("thinking.budget_tokens").Int() < body.Get("max_tokens").Int(),
		"max_tokens must be greater than thinking.budget_tokens.")
	v.require(thinking != "enabled" || !among(body.Get("tool_choice.type").Str, "any tool"), "Thinking may not be enabled when tool_choice forces tool use.")
	v.require(thinking != "" || !strings.Contains(body.Get("context_management").Raw, "clear_thinking"), "The clear_thinking strategy requires thinking.")
	switch {
	case matches(`^claude-[a-z]+-4-5`, v.model):
		v.require(thinking != "adaptive", "Adaptive thinking is not supported on this model.")
		v.require(body.Get("max_tokens").Int() <= 64000, "max_tokens is over 64000, the most for this model.")
		v.without(body, "output_config.effort")
		return "user assistant"
	case matches(`^claude-[a-z]+-(4-[7-9]|[5-9])`, v.model):
		v.require(thinking != "enabled", "thinking.type 'enabled' is not supported on this model.")
		v.without(body, "temperature", "top_p", "top_k")
	}
	return "user assistant system"
}

func (messagesWire) checkMessage(v *validator, m gjson.Result, seen map[string]bool) {
	content, own := m.Get("content"), false
	v.require(content.Str != "" || content.Get("#").Int() > 0 || m.Get("role").Str == "system", "All messages must have non-empty content.")
	for _, b := range content.Array() {
		kind := b.Get("type").Str
		if kind == "tool_result" {
			v.result(b.Get("tool_use_id").Str)
			continue
		}
		if !own { // results come first in the message after their calls
			v.requireNoPending()
		}
		switch id := b.Get("id").Str; kind {
		case "tool_use":
			v.call(id, plainName)
			v.require(!seen[id], "tool_use ids must be unique: '%s'.", id)
			v.require(b.Get("input").IsObject(), "tool_use.input must be an object.")
			seen[id], own = true, true
		case "text":
			v.require(strings.TrimSpace(b.Get("text").Str) != "", "Text content blocks must contain non-whitespace text.")
		case "thinking", "redacted_thinking":
			v.require(b.Get("signature").Str == v.signature, "Invalid `signature` in `thinking` block.")
		}
	}
	if !own {
		v.requireNoPending()
	}
}
