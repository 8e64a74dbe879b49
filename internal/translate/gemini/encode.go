package gemini

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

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

// answerSignature is profile.Unsigned as an answer must give it, since the SDKs
// decode a signature and send back its bytes.
func answerSignature() string { return base64.StdEncoding.EncodeToString([]byte(profile.Unsigned)) }

func newResponse(id, model string, parts ...part) response {
	return response{ID: id, Model: model, Candidates: [1]candidate{{Content: content{"model", parts}}}}
}

// finished returns a as a response that ends an answer.
func finished(id string, a *neutral.Answer) response {
	var parts []part
	for _, c := range a.Calls {
		if rawjson.IsObject(c.Arguments) { // which one that the cap cut short is not
			parts = append(parts, callPart(&c, answerSignature()))
		}
	}
	if a.Content != "" || len(parts) == 0 {
		parts = append([]part{{Text: &a.Content}}, parts...)
	}
	r, u := newResponse(id, a.Model, parts...), a.Usage
	r.Usage = &usage{u.Input, u.Cached, u.Output - u.Reasoning, u.Reasoning, u.Input + u.Output}
	switch reason := &r.Candidates[0].FinishReason; a.Stop {
	case neutral.Capped:
		*reason = "MAX_TOKENS"
	case neutral.Filtered:
		*reason = "SAFETY"
	default:
		*reason = "STOP"
	}
	return r
}

func (r response) encode(to profile.Caller) []byte {
	if to.Wrapped {
		return rawjson.Marshal(struct {
			Response response `json:"response"`
		}{r})
	}
	return rawjson.Marshal(r)
}

// WriteAnswer returns the body of an answer that is not streamed.
func (Codec) WriteAnswer(a *neutral.Answer, to profile.Caller) []byte {
	return finished(rand.Text(), a).encode(to)
}

// Encoder returns a Sink that writes a stream to w.
func (Codec) Encoder(w *bytes.Buffer, to profile.Caller) neutral.Sink {
	return &encoder{w: w, to: to, id: rand.Text()}
}

// encoder gathers calls for the last chunk. The format has no form for a part
// of one, and the SDKs make a turn of each chunk, which would part parallel
// calls from their results.
type encoder struct {
	neutral.Answer
	w  *bytes.Buffer
	to profile.Caller
	id string
}

func (e *encoder) send(r response) { e.w.Write(Event(r.encode(e.to))) }

func (e *encoder) Text(text string) { e.send(newResponse(e.id, e.Model, part{Text: &text})) }

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	e.Answer.End(stop, u)
	e.send(finished(e.id, &e.Answer))
}

// Event frames a chunk as Google does. Its Go SDK misreads a mix of line endings.
func Event(data []byte) []byte {
	return append(append([]byte("data: "), data...), "\r\n\r\n"...)
}
