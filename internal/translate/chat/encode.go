package chat

import (
	"bytes"
	"crypto/rand"
	"time"

	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

// completion is a whole answer or a chunk.
type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type choice struct {
	Index        int      `json:"index"`
	Message      *message `json:"message,omitempty"`
	Delta        *delta   `json:"delta,omitempty"`
	FinishReason *string  `json:"finish_reason"`
}

type delta struct {
	Role             string     `json:"role,omitempty"`
	Content          string     `json:"content,omitempty"`
	ReasoningContent *string    `json:"reasoning_content,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
}

type usage struct {
	Prompt        int `json:"prompt_tokens"`
	Completion    int `json:"completion_tokens"`
	Total         int `json:"total_tokens"`
	PromptDetails struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

func newCompletion(object, model string) completion {
	return completion{ID: "chatcmpl-" + rand.Text(), Object: object, Created: time.Now().Unix(), Model: model}
}

func newUsage(u neutral.Usage) *usage {
	out := &usage{Prompt: u.Input, Completion: u.Output, Total: u.Input + u.Output}
	out.PromptDetails.Cached, out.CompletionDetails.Reasoning = u.Cached, u.Reasoning
	return out
}

func finishReason(stop neutral.Stop) *string {
	switch stop {
	case neutral.Called:
		return new("tool_calls")
	case neutral.Capped:
		return new("length")
	case neutral.Filtered:
		return new("content_filter")
	default:
		return new("stop")
	}
}

// WriteAnswer returns the body of an answer that is not streamed.
func (Codec) WriteAnswer(a *neutral.Answer, to profile.Caller) []byte {
	var calls []*neutral.Call
	for i := range a.Calls {
		calls = append(calls, &a.Calls[i])
	}
	out := newCompletion("chat.completion", a.Model)
	out.Choices = []choice{{Message: new(assistant(a.Content, calls, to.Primary)), FinishReason: finishReason(a.Stop)}}
	out.Usage = newUsage(a.Usage)
	return rawjson.Marshal(out)
}

// Encoder returns a Sink that writes a stream to w.
func (Codec) Encoder(w *bytes.Buffer, to profile.Caller) neutral.Sink { return &encoder{w: w, to: to} }

type encoder struct {
	w     *bytes.Buffer
	to    profile.Caller
	head  completion
	calls int
}

func (e *encoder) send(choices []choice, u *usage) {
	chunk := e.head
	chunk.Choices, chunk.Usage = choices, u
	sse.Encode(e.w, "", &chunk)
}

func (e *encoder) add(d delta) { e.send([]choice{{Delta: &d}}, nil) }

func (e *encoder) Begin(model string) {
	e.head = newCompletion("chat.completion.chunk", model)
	e.add(delta{Role: "assistant"})
}

func (e *encoder) Text(text string) { e.add(delta{Content: text}) }

func (e *encoder) Call(c neutral.Call) {
	m := assistant("", []*neutral.Call{&c}, e.to.Primary)
	m.ToolCalls[0].Index = new(e.calls)
	e.calls++
	e.add(delta{ToolCalls: m.ToolCalls, ReasoningContent: m.ReasoningContent})
}

func (e *encoder) Arguments(fragment string) {
	c := toolCall{Index: new(e.calls - 1)}
	c.Function.Arguments = fragment
	e.add(delta{ToolCalls: []toolCall{c}})
}

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	last := []choice{{Delta: &delta{}, FinishReason: finishReason(stop)}}
	if e.to.Usage {
		e.send(last, nil)
		last = []choice{} // which only a caller who asked for it expects
	}
	e.send(last, newUsage(u))
	e.w.Write(sse.Format("", []byte("[DONE]")))
}
