package messages

import (
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
)

// Decoder returns a function that reads a whole answer, or each event of one.
func (Codec) Decoder(r *neutral.Relay) func(*rawjson.Object) {
	inputs := map[int]string{} // as each call's first event gave it, which stands if no more comes
	return func(e *rawjson.Object) {
		index := rawjson.Count(e.Get("index"))
		switch e.Type() {
		case "message":
			decodeMessage(r, e)
		case "message_start":
			decodeMessage(r, rawjson.Parse(e.Get("message").Raw))
		case "content_block_start":
			inputs[index] = decodeBlock(r, index, rawjson.Parse(e.Get("content_block").Raw))
		case "content_block_delta":
			r.Text(e.Get("delta").Get("text").Str)
			r.Arguments(index, e.Get("delta").Get("partial_json").Str)
		case "content_block_stop":
			r.Settle(index, inputs[index])
		case "message_delta":
			decodeEnd(r, e.Get("delta").Get("stop_reason").Str, e.Get("usage"))
		}
	}
}

func decodeMessage(r *neutral.Relay, m *rawjson.Object) {
	r.Name(m.Get("model").Str)
	key := -1 // apart from those of any blocks to come
	for b := range rawjson.Elements(m.Get("content")) {
		r.Settle(key, decodeBlock(r, key, b))
		key--
	}
	decodeEnd(r, m.Get("stop_reason").Str, m.Get("usage"))
}

func decodeBlock(r *neutral.Relay, key int, b *rawjson.Object) (input string) {
	switch b.Type() {
	case "text":
		r.Text(b.Get("text").Str)
	case "tool_use":
		r.Call(key, b.Get("id").Str, b.Get("name").Str)
	case "thinking", "redacted_thinking":
	default:
		r.Refuse("the work of a provider's own tool")
	}
	return b.Get("input").Raw
}

func decodeEnd(r *neutral.Relay, reason string, usage gjson.Result) {
	r.Usage.Cached = max(r.Usage.Cached, rawjson.Count(usage.Get("cache_read_input_tokens")))
	r.Usage.Reasoning = max(r.Usage.Reasoning, rawjson.Count(usage.Get("output_tokens_details.thinking_tokens")))
	switch reason {
	case "":
	case "max_tokens", "model_context_window_exceeded":
		r.Stop = neutral.Capped
	case "refusal":
		r.Stop = neutral.Filtered
	case "pause_turn":
		r.Refuse("a paused turn")
	default:
		r.Stop = neutral.Done
	}
}
