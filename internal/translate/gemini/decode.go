package gemini

import (
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
)

// Decoder returns a function that reads a whole answer, or each chunk of one.
func (Codec) Decoder(r *neutral.Relay) func(*rawjson.Object) {
	calls := 0
	return func(chunk *rawjson.Object) {
		if chunk.Has("response") { // Code Assist's envelope
			chunk = object(chunk, "response")
		}
		r.Name(chunk.Get("modelVersion").Str)
		if usage := chunk.Get("usageMetadata"); usage.IsObject() {
			r.Usage.Cached = rawjson.Count(usage.Get("cachedContentTokenCount"))
			r.Usage.Reasoning = rawjson.Count(usage.Get("thoughtsTokenCount"))
		}
		if chunk.Get("promptFeedback").Get("blockReason").Str != "" {
			r.Stop = neutral.Filtered
		}
		for candidate := range rawjson.Elements(chunk.Get("candidates")) {
			if candidate.Get("index").Num > 0 {
				r.Refuse("several candidates")
			}
			for p := range rawjson.Elements(candidate.Get("content").Get("parts")) {
				calls++
				decodePart(r, calls, p)
			}
			decodeFinish(r, candidate.Get("finishReason").Str)
		}
	}
}

func decodePart(r *neutral.Relay, key int, p *rawjson.Object) {
	switch call := p.Get("functionCall"); {
	case p.Get("thought").Bool():
	case call.IsObject():
		r.Call(key, call.Get("id").Str, call.Get("name").Str)
		r.Settle(key, rawjson.ObjectText(call.Get("args")))
	case p.Has("inlineData"), p.Has("fileData"), p.Has("executableCode"), p.Has("codeExecutionResult"):
		r.Refuse("an attachment, or the work of a provider's own tool")
	default:
		r.Text(p.Get("text").Str)
	}
}

func decodeFinish(r *neutral.Relay, reason string) {
	switch reason {
	case "", "FINISH_REASON_UNSPECIFIED":
	case "STOP":
		r.Stop = neutral.Done
	case "MAX_TOKENS":
		r.Stop = neutral.Capped
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY":
		r.Stop = neutral.Filtered
	default: // MALFORMED_FUNCTION_CALL and its kin are failures
		r.Refuse("the finish reason " + reason)
	}
}
