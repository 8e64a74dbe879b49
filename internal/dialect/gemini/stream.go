package gemini

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// stream is the answer to streamGenerateContent. It has no last event: a
// finishReason makes it whole, and then it just stops.
type stream struct {
	candidates int // how many were asked for; zero means one
}

func (stream) Framing() sse.Framing { return sse.Blocks }

func (s stream) Read(p *dialect.Progress, e *sse.Event) {
	if p.Content && !p.Whole && onlyContent(e.Data) || !rawjson.Valid(e.Data) {
		return
	}
	chunk := gjson.ParseBytes(e.Data)
	if rawjson.NonEmpty(chunk.Get("error")) {
		p.Fail(e.Data)
		return
	}
	if wrapped := chunk.Get("response"); wrapped.IsObject() { // Code Assist
		chunk = wrapped
	}
	if usage := readUsage(chunk.Get("usageMetadata")); usage.Input > 0 {
		p.Usage = usage
	}
	if chunk.Get("promptFeedback.blockReason").Str != "" {
		p.Content, p.Whole = true, true
	}
	chunk.Get("candidates").ForEach(func(_, candidate gjson.Result) bool {
		if reason := candidate.Get("finishReason").Str; reason != "" && reason != "FINISH_REASON_UNSPECIFIED" {
			p.Finish(rawjson.Count(candidate.Get("index")), s.candidates)
		}
		p.Content = p.Content || hasContent(candidate)
		return true
	})
}

// onlyContent is a quick test for a chunk that need not be parsed: one that begins
// with candidates, as no error does, and gives no finishReason or blockReason.
func onlyContent(data []byte) bool {
	const opening = len(`{"response": {"candidates"`)
	return bytes.Contains(data[:min(len(data), opening)], []byte(`"candidates"`)) && !bytes.Contains(data, []byte(`Reason"`))
}

func hasContent(candidate gjson.Result) bool {
	for _, part := range candidate.Get("content.parts").Array() {
		for _, value := range part.Map() {
			if rawjson.NonEmpty(value) {
				return true
			}
		}
	}
	return false
}

// Ping is an empty chunk, because Google's SDKs fail on a comment. It ends as
// Google's events do, because the Go SDK misreads a mix of line endings.
func (stream) Ping() string { return "data: {}\r\n\r\n" }

// Error is bare JSON with no blank line after it, as Google's own are. Older
// JavaScript SDKs raise nothing for an error in a proper event.
func (stream) Error(p dialect.Problem) []byte { return append(Dialect{}.Error(p), '\n') }
