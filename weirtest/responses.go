package weirtest

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// responsesWire is OpenAI's Responses.
type responsesWire struct{ openAIErrors }

func (w responsesWire) read(req *Request, body gjson.Result) {
	req.MaxTokens = int(body.Get("max_output_tokens").Int())
	w.readTools(req, body, "")
	input := body.Get("input")
	req.Prompt = input.Str
	for _, item := range input.Array() {
		switch item.Get("type").Str {
		case "function_call_output", "custom_tool_call_output":
			req.ToolResults = append(req.ToolResults, textOf(item.Get("output")))
		case "additional_tools":
			w.readTools(req, item, "")
		default:
			req.notePrompt(item.Get("role").Str, item.Get("content"))
		}
	}
}

func (w responsesWire) readTools(req *Request, holder gjson.Result, namespace string) {
	for _, t := range holder.Get("tools").Array() {
		switch kind, name := t.Get("type").Str, t.Get("name").Str; kind {
		case "namespace":
			w.readTools(req, t, name)
		case "function", "custom":
			req.Tools = append(req.Tools, Tool{name, t.Get("parameters").Raw, namespace, kind == "custom"})
		}
	}
}

func (w responsesWire) whole(r *reply) string {
	var output []string
	if r.reasons {
		output = append(output, w.reasoning(r))
	}
	if r.text != "" {
		output = append(output, w.message(r, "completed", w.part(r.text)))
	}
	for _, c := range r.calls {
		output = append(output, w.call(c, "completed", c.arguments))
	}
	u := r.usage
	return w.response(r, "completed", fmt.Sprintf(`"error":null,"output":%s,"usage":{"input_tokens":%d,`+
		`"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":%d}`,
		list(output), u.Input, u.Cached, u.Output, u.Input+u.Output))
}

func (w responsesWire) stream(r *reply) []event {
	var s responseStream
	opening := `"response":` + w.response(r, "in_progress", `"error":null,"output":[],"usage":null`)
	s.add("created", opening)
	s.add("in_progress", opening)
	if r.reasons {
		s.addToItem("output_item.added", `"item":`+w.reasoning(r))
		s.endItem(w.reasoning(r))
	}
	if r.text != "" {
		at := fmt.Sprintf(`"item_id":"msg_%s","content_index":0`, r.id)
		s.addToItem("output_item.added", `"item":`+w.message(r, "in_progress", ""))
		s.addToItem("content_part.added", at, `"part":`+w.part(""))
		s.addDeltas("output_text", at+`,"logprobs":[]`, "text", r.text)
		s.addToItem("content_part.done", at, `"part":`+w.part(r.text))
		s.endItem(w.message(r, "completed", w.part(r.text)))
	}
	for _, c := range r.calls {
		kind, field := w.callKind(c)
		s.addToItem("output_item.added", `"item":`+w.call(c, "in_progress", ""))
		s.addDeltas(kind+"_"+field, fmt.Sprintf(`"item_id":"fc_%s"`, c.id), field, c.arguments)
		s.endItem(w.call(c, "completed", c.arguments))
	}
	s.add("completed", `"response":`+w.whole(r))
	return s.events
}

func (w responsesWire) streamFailure(r *reply) string {
	return typedEvent("response.failed", `"response":`+w.response(r, "failed",
		`"error":{"code":"server_error","message":"An error occurred while processing your request."},"output":[],"usage":null`))
}

func (responsesWire) response(r *reply, status, rest string) string {
	return fmt.Sprintf(`{"id":"resp_%s","object":"response","created_at":%d,"status":"%s","model":%s,`+
		`"incomplete_details":null,"parallel_tool_calls":true,"tool_choice":"auto","tools":[],%s}`,
		r.id, r.created, status, quote(r.req.Model), rest)
}

func (responsesWire) message(r *reply, status, part string) string {
	return fmt.Sprintf(`{"id":"msg_%s","type":"message","status":"%s","role":"assistant","content":[%s]}`, r.id, status, part)
}

func (responsesWire) reasoning(r *reply) string {
	return fmt.Sprintf(`{"id":"rs_%s","type":"reasoning","summary":[],"encrypted_content":"%s"}`, r.id, r.signature)
}

func (responsesWire) part(text string) string {
	return fmt.Sprintf(`{"type":"output_text","annotations":[],"logprobs":[],"text":%s}`, quote(text))
}

// callKind names a call's type of item, and the field that holds its arguments.
func (responsesWire) callKind(c toolCall) (kind, field string) {
	if c.Custom {
		return "custom_tool_call", "input"
	}
	return "function_call", "arguments"
}

func (w responsesWire) call(c toolCall, status, arguments string) string {
	kind, field := w.callKind(c)
	namespace := ""
	if c.Namespace != "" {
		namespace = `,"namespace":` + quote(c.Namespace)
	}
	return fmt.Sprintf(`{"id":"fc_%s","type":"%s","status":"%s","call_id":"call_%s","name":%s%s,"%s":%s}`,
		c.id, kind, status, c.id, quote(c.Name), namespace, field, quote(arguments))
}

// A responseStream numbers events, and the output items that they belong to.
type responseStream struct {
	events []event
	item   int
}

func (s *responseStream) add(name string, fields ...string) {
	fields = append(fields, fmt.Sprintf(`"sequence_number":%d`, len(s.events)))
	s.events = append(s.events, event{text: typedEvent("response."+name, fields...)})
}

func (s *responseStream) addToItem(name string, fields ...string) {
	s.add(name, append(fields, fmt.Sprintf(`"output_index":%d`, s.item))...)
}

// addDeltas sends text in pieces, and then whole under the given field.
func (s *responseStream) addDeltas(name, at, field, text string) {
	for _, piece := range deltas(text) {
		s.addToItem(name+".delta", at, `"delta":`+quote(piece))
		s.events[len(s.events)-1].content = true
	}
	s.addToItem(name+".done", at, quote(field)+":"+quote(text))
}

func (s *responseStream) endItem(item string) {
	s.addToItem("output_item.done", `"item":`+item)
	s.item++
}

func (w responsesWire) check(v *validator, body gjson.Result) {
	v.only(body, `model input instructions tools tool_choice parallel_tool_calls text max_output_tokens max_tool_calls
		temperature top_p top_logprobs stream stream_options store include reasoning metadata client_metadata user background
		previous_response_id conversation prompt truncation service_tier context_management
		prompt_cache_key prompt_cache_retention safety_identifier`)
	if matches(reasoningModel, v.model) {
		v.without(body, "temperature", "top_p")
	} else if strings.HasPrefix(v.model, "gpt-4") {
		v.without(body, "reasoning.effort", "text.verbosity")
	}
	limit := body.Get("max_output_tokens")
	v.require(!limit.Exists() || limit.Int() >= 16, "'max_output_tokens' must be at least 16.")
	w.checkTools(v, body, "")
	input := body.Get("input")
	v.outputFormat(body.Get("text.format.type").Str, body.Get("text.format"), input)
	if body.Get("previous_response_id").Exists() || !input.IsArray() {
		return
	}
	for _, item := range input.Array() {
		w.checkItem(v, item)
		if kind, serial, _ := strings.Cut(item.Get("id").Str, "_sim"); v.reasons && kind != "rs" && serial != "" {
			serial, _, _ = strings.Cut(serial, "n")
			v.require(strings.Contains(input.Raw, `"rs_sim`+serial), "Item '%s' was provided without its required 'reasoning' item.", item.Get("id").Str)
		}
	}
}

func (w responsesWire) checkTools(v *validator, holder gjson.Result, namespace string) {
	for _, t := range holder.Get("tools").Array() {
		switch t.Get("type").Str {
		case "namespace":
			w.checkTools(v, t, t.Get("name").Str+"-")
		case "function", "custom":
			v.function(t, namespace)
		}
	}
}

func (w responsesWire) checkItem(v *validator, item gjson.Result) {
	switch item.Get("type").Str {
	case "message", "":
		role, kinds := item.Get("role").Str, "input_text input_image input_file"
		if v.role(role, "system developer user assistant"); role == "assistant" {
			kinds = "output_text refusal"
		}
		for _, part := range item.Get("content.#.type").Array() {
			v.require(among(part.Str, kinds), "Content of type '%s' is not allowed in a message with the role '%s'.", part.Str, role)
		}
	case "function_call", "custom_tool_call":
		v.call(item.Get("call_id").Str, `^.{1,64}$`)
	case "function_call_output", "custom_tool_call_output":
		v.result(item.Get("call_id").Str)
		v.require(item.Get("output").Exists(), "Missing required parameter: 'output'.")
	case "reasoning":
		v.require(item.Get("encrypted_content").Str == v.signature, "The encrypted content could not be verified.")
	case "additional_tools":
		w.checkTools(v, item, "")
	}
}
