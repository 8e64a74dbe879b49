package chat

import (
	"cmp"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
)

// Decoder returns a function that reads a whole answer, or each chunk of one.
func (Codec) Decoder(r *neutral.Relay) func(*rawjson.Object) {
	return func(chunk *rawjson.Object) {
		r.Name(chunk.Get("model").Str)
		if usage := chunk.Get("usage"); usage.IsObject() {
			r.Usage.Cached = rawjson.Count(usage.Get("prompt_tokens_details.cached_tokens"))
			r.Usage.Reasoning = rawjson.Count(usage.Get("completion_tokens_details.reasoning_tokens"))
		}
		for choice := range rawjson.Elements(chunk.Get("choices")) {
			decodeChoice(r, choice)
		}
	}
}

func decodeChoice(r *neutral.Relay, choice *rawjson.Object) {
	m := rawjson.Parse(cmp.Or(choice.Get("delta").Raw, choice.Get("message").Raw))
	switch {
	case choice.Get("index").Num > 0:
		r.Refuse("several choices")
	case rawjson.NonEmpty(choice.Get("logprobs").Get("content")):
		r.Refuse("log probabilities")
	case m.Has("audio"), rawjson.NonEmpty(m.Get("images")), m.Has("function_call"):
		r.Refuse("a sound, an image or a legacy function call")
	}
	r.Text(m.Get("content").Str)
	for p := range rawjson.Elements(m.Get("content")) { // Mistral's, beside its reasoning
		r.Text(p.Get("text").Str)
	}
	if refusal := m.Get("refusal").Str; refusal != "" {
		r.Text(refusal)
		r.Stop = neutral.Filtered
	}
	key := 0
	for c := range rawjson.Elements(m.Get("tool_calls")) {
		if key++; c.Has("index") && !choice.Has("message") {
			key = rawjson.Count(c.Get("index"))
		}
		f := c.Get("function")
		r.Call(key, c.Get("id").Str, f.Get("name").Str)
		r.Arguments(key, f.Get("arguments").String())
	}
	switch reason := choice.Get("finish_reason").Str; reason {
	case "":
		if choice.Has("message") {
			r.Stop = cmp.Or(r.Stop, neutral.Done)
		}
	case "length", "model_length":
		r.Stop = neutral.Capped
	case "content_filter":
		r.Stop = neutral.Filtered
	case "error", "insufficient_system_resource":
		r.Refuse("the finish reason " + reason)
	default:
		r.Stop = cmp.Or(r.Stop, neutral.Done)
	}
}
