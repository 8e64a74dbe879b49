package weirtest

import (
	"fmt"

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
		req.hear(m.Get("role").Str, m.Get("content"))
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
		for _, piece := range pieces(text) {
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
