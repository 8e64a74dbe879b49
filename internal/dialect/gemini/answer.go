package gemini

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// Decoder implements neutral.Codec.
func (codec) Decoder(out *neutral.Assembler) func(*rawjson.Object) {
	calls := 0
	return func(chunk *rawjson.Object) {
		if chunk.Has("response") { // Code Assist's envelope
			chunk = object(chunk, "response")
		}
		out.SetModel(chunk.Get("modelVersion").Str)
		if usage := chunk.Get("usageMetadata"); usage.IsObject() {
			out.Usage.Cached = rawjson.Count(usage.Get("cachedContentTokenCount"))
			out.Usage.Reasoning = rawjson.Count(usage.Get("thoughtsTokenCount"))
		}
		if chunk.Get("promptFeedback").Get("blockReason").Str != "" {
			out.SetStop(blockedPrompt)
		}
		for candidate := range rawjson.Elements(chunk.Get("candidates")) {
			if candidate.Get("index").Num > 0 {
				out.Reject("several candidates")
			}
			for p := range rawjson.Elements(candidate.Get("content").Get("parts")) {
				calls++
				decodePart(out, calls, p)
			}
			out.SetStop(candidate.Get("finishReason").Str)
		}
	}
}

func decodePart(out *neutral.Assembler, key int, p *rawjson.Object) {
	switch call := p.Get("functionCall"); {
	case p.Get("thought").Bool():
	case call.IsObject():
		out.StartCall(key, call.Get("id").Str, call.Get("name").Str)
		out.EndCall(key, rawjson.ObjectText(call.Get("args")))
	case p.Has("inlineData"), p.Has("fileData"), p.Has("executableCode"), p.Has("codeExecutionResult"):
		out.Reject("an attachment, or the work of a provider's own tool")
	default:
		out.Text(p.Get("text").Str)
	}
}

// response is a whole answer or a chunk.
type response struct {
	Candidates [1]candidate `json:"candidates"`
	Usage      *usage       `json:"usageMetadata,omitempty"`
	Model      string       `json:"modelVersion"`
	ID         string       `json:"responseId"`
}

type candidate struct {
	Content      content `json:"content"`
	FinishReason string  `json:"finishReason,omitempty"`
	Index        int     `json:"index"`
}

type usage struct {
	Prompt     int `json:"promptTokenCount"`
	Cached     int `json:"cachedContentTokenCount,omitempty"`
	Candidates int `json:"candidatesTokenCount"`
	Thoughts   int `json:"thoughtsTokenCount,omitempty"`
	Total      int `json:"totalTokenCount"`
}

// answerSignature returns the placeholder signature for use in an answer. It is in
// base64, because the SDKs decode a signature and send back its bytes.
func answerSignature() string {
	return base64.StdEncoding.EncodeToString([]byte(neutral.PlaceholderSignature))
}

func newResponse(id, model string, parts ...part) response {
	return response{ID: id, Model: model, Candidates: [1]candidate{{Content: content{"model", parts}}}}
}

// finished returns the response that holds a, with its finish reason and usage.
func finished(id string, a *neutral.Answer) response {
	var parts []part
	for _, c := range a.Calls {
		if rawjson.IsObject(c.Arguments) { // leave out a call that the output cap cut short
			parts = append(parts, callPart(&c, answerSignature()))
		}
	}
	if a.Content != "" || len(parts) == 0 {
		parts = append([]part{{Text: &a.Content}}, parts...)
	}
	r, u := newResponse(id, a.Model, parts...), a.Usage
	r.Usage = &usage{u.Input, u.Cached, u.Output - u.Reasoning, u.Reasoning, u.Input + u.Output}
	switch reason := &r.Candidates[0].FinishReason; a.Stop {
	case neutral.StopMaxTokens:
		*reason = "MAX_TOKENS"
	case neutral.StopFiltered:
		*reason = "SAFETY"
	default:
		*reason = "STOP"
	}
	return r
}

func (r response) encode(wrapped bool) []byte {
	if wrapped {
		return rawjson.Marshal(struct {
			Response response `json:"response"`
		}{r})
	}
	return rawjson.Marshal(r)
}

// WriteAnswer implements neutral.Codec.
func (codec) WriteAnswer(a *neutral.Answer, to neutral.Caller) []byte {
	return finished(rand.Text(), a).encode(inEnvelope(to.Body))
}

// Encoder implements neutral.Codec.
func (codec) Encoder(w *bytes.Buffer, to neutral.Caller) neutral.Sink {
	return &encoder{w: w, wrapped: inEnvelope(to.Body), id: rand.Text()}
}

// encoder is a neutral.Sink that writes a stream of chunks. It sends text at once,
// but holds tool calls for the last chunk. The format cannot express part of a
// call. And the SDKs make a separate turn of each chunk, which would separate
// parallel calls from their results.
type encoder struct {
	neutral.Answer
	w       *bytes.Buffer
	wrapped bool // chunks go inside Code Assist's envelope
	id      string
}

func (e *encoder) send(r response) { e.w.Write(formatEvent("", r.encode(e.wrapped))) }

func (e *encoder) Text(text string) { e.send(newResponse(e.id, e.Model, part{Text: &text})) }

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	e.Answer.End(stop, u)
	e.send(finished(e.id, &e.Answer))
}

// formatEvent ends an event in CRLF as Google does, because its Go SDK misreads
// mixed line endings.
func formatEvent(_ string, data []byte) []byte {
	return append(append([]byte("data: "), data...), "\r\n\r\n"...)
}
