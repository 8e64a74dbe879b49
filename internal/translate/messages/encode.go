package messages

import (
	"bytes"
	"crypto/rand"
	"strings"

	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

type answer struct {
	ID      string  `json:"id"`
	Type    string  `json:"type"`
	Role    string  `json:"role"`
	Model   string  `json:"model"`
	Content []block `json:"content"`
	ending
	Usage usage `json:"usage"`
}

type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

type usage struct {
	Input         int `json:"input_tokens"`
	CacheCreation int `json:"cache_creation_input_tokens"`
	CacheRead     int `json:"cache_read_input_tokens"`
	Output        int `json:"output_tokens"`
	OutputDetails struct {
		Thinking int `json:"thinking_tokens"`
	} `json:"output_tokens_details,omitzero"`
}

type event struct {
	Type    string  `json:"type"`
	Message *answer `json:"message,omitempty"`
	Index   *int    `json:"index,omitempty"`
	Block   *block  `json:"content_block,omitempty"`
	Delta   *delta  `json:"delta,omitempty"`
	Usage   *usage  `json:"usage,omitempty"`
}

type delta struct {
	Type        string  `json:"type,omitempty"`
	Text        string  `json:"text,omitempty"`
	PartialJSON *string `json:"partial_json,omitempty"`
	*ending
}

// newAnswer makes up an id, because Claude Code joins messages that share one,
// and some servers' ids repeat.
func newAnswer(model string) *answer {
	return &answer{ID: "msg_" + rand.Text(), Type: "message", Role: "assistant", Model: model, Content: []block{}}
}

// newUsage leaves cached tokens out of the input, as only this format does.
func newUsage(u neutral.Usage) usage {
	out := usage{Input: u.Input - u.Cached, CacheRead: u.Cached, Output: u.Output}
	out.OutputDetails.Thinking = u.Reasoning
	return out
}

func newEnding(stop neutral.Stop) ending {
	reason := "end_turn"
	switch stop {
	case neutral.Called:
		reason = "tool_use"
	case neutral.Capped:
		reason = "max_tokens"
	case neutral.Filtered:
		reason = "refusal"
	case neutral.Done:
	}
	return ending{StopReason: &reason}
}

// WriteAnswer returns the body of an answer that is not streamed.
func (Codec) WriteAnswer(a *neutral.Answer, _ profile.Caller) []byte {
	out := newAnswer(a.Model)
	if strings.TrimSpace(a.Content) != "" {
		out.Content = append(out.Content, textBlock(a.Content))
	}
	for _, c := range a.Calls {
		if rawjson.IsObject(c.Arguments) { // which one that the cap cut short is not
			out.Content = append(out.Content, toolUse(&c, c.Arguments))
		}
	}
	out.ending, out.Usage = newEnding(a.Stop), newUsage(a.Usage)
	return rawjson.Marshal(out)
}

// Encoder returns a Sink that writes a stream to w.
func (Codec) Encoder(w *bytes.Buffer, _ profile.Caller) neutral.Sink {
	return &encoder{w: w, index: -1}
}

type encoder struct {
	w     *bytes.Buffer
	index int    // of the latest block
	open  string // its type, until it is closed
	// space is white space that waits for some text to follow it. Anthropic would
	// refuse a block of nothing else when the conversation came back.
	space []byte
}

func (e *encoder) send(v event) { sse.Encode(e.w, v.Type, v) }

func (e *encoder) closeBlock() {
	if e.open != "" {
		e.send(event{Type: "content_block_stop", Index: &e.index})
	}
}

func (e *encoder) openBlock(b block) {
	e.closeBlock()
	e.index, e.open, e.space = e.index+1, b.Type, nil
	e.send(event{Type: "content_block_start", Index: &e.index, Block: &b})
}

func (e *encoder) add(d delta) {
	e.send(event{Type: "content_block_delta", Index: &e.index, Delta: &d})
}

func (e *encoder) Begin(model string) {
	e.send(event{Type: "message_start", Message: newAnswer(model)})
}

func (e *encoder) Text(text string) {
	if e.open != "text" {
		if e.space = append(e.space, text...); strings.TrimSpace(text) == "" {
			return
		}
		text = string(e.space)
		e.openBlock(textBlock(""))
	}
	e.add(delta{Type: "text_delta", Text: text})
}

func (e *encoder) Call(c neutral.Call) { e.openBlock(toolUse(&c, "{}")) }

func (e *encoder) Arguments(fragment string) {
	e.add(delta{Type: "input_json_delta", PartialJSON: &fragment})
}

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	e.closeBlock()
	e.send(event{Type: "message_delta", Delta: &delta{ending: new(newEnding(stop))}, Usage: new(newUsage(u))})
	e.send(event{Type: "message_stop"})
}
