package responses

import (
	"cmp"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
)

// Decoder returns a function that reads a whole answer, or each event of one.
func (Codec) Decoder(r *neutral.Relay) func(*rawjson.Object) {
	return (&decoder{Relay: r}).event
}

type decoder struct {
	*neutral.Relay
	// Text comes in deltas and then again whole, but some servers send only one.
	inText, hadItems bool
	calls            int // how many have been opened, for servers that do not number items
}

func (d *decoder) event(e *rawjson.Object) {
	key := -d.calls
	if e.Has("output_index") {
		key = rawjson.Count(e.Get("output_index"))
	}
	switch e.Type() {
	case "":
		d.response(e)
	case "response.created":
		d.Name(e.Get("response").Get("model").Str)
	case "response.refusal.delta":
		d.Stop = neutral.Filtered
		fallthrough
	case "response.output_text.delta":
		d.Text(e.Get("delta").Str)
		d.inText, d.hadItems = true, true
	case "response.output_item.added":
		if item := rawjson.Parse(e.Get("item").Raw); item.Type() == "function_call" {
			if d.calls++; !e.Has("output_index") {
				key = -d.calls
			}
			d.Call(key, item.Get("call_id").Str, item.Get("name").Str)
			d.hadItems = true
		}
	case "response.function_call_arguments.delta":
		d.Arguments(key, e.Get("delta").Str)
	case "response.output_item.done":
		d.item(key, rawjson.Parse(e.Get("item").Raw))
		d.hadItems = true
	case "response.completed", "response.incomplete", "response.done":
		d.response(rawjson.Parse(e.Get("response").Raw))
	}
}

// item reads an item that is done.
func (d *decoder) item(key int, item *rawjson.Object) {
	switch id := item.Get("call_id").Str; item.Type() {
	case "message":
		for p := range rawjson.Elements(item.Get("content")) {
			if p.Type() == "refusal" {
				d.Stop = neutral.Filtered
			}
			if !d.inText {
				d.Text(cmp.Or(p.Get("text").Str, p.Get("refusal").Str))
			}
		}
		d.inText = false
	case "function_call":
		if !d.HasCall(id) {
			d.Call(key, id, item.Get("name").Str)
		}
		d.Settle(key, item.Get("arguments").Str)
	case "custom_tool_call":
		d.Call(key, id, item.Get("name").Str)
		d.Settle(key, neutral.WrapInput(item.Get("input").Str))
	case "reasoning":
	default:
		d.Refuse("the work of a provider's own tool")
	}
}

func (d *decoder) response(r *rawjson.Object) {
	d.Name(r.Get("model").Str)
	if !d.hadItems {
		key := 0
		for item := range rawjson.Elements(r.Get("output")) {
			d.item(key, item)
			key++
		}
	}
	d.Usage.Cached = rawjson.Count(r.Get("usage").Get("input_tokens_details.cached_tokens"))
	d.Usage.Reasoning = rawjson.Count(r.Get("usage").Get("output_tokens_details.reasoning_tokens"))
	switch status := r.Get("status").Str; {
	case r.Get("incomplete_details").Get("reason").Str == "content_filter":
		d.Stop = neutral.Filtered
	case status == "incomplete":
		d.Stop = neutral.Capped
	case status == "completed", status == "" && r.Has("output"):
		d.Stop = cmp.Or(d.Stop, neutral.Done)
	}
}
