package anthropic

import (
	"bytes"
	"crypto/rand"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// Decoder implements neutral.Codec.
func (codec) Decoder(out *neutral.Assembler) func(*rawjson.Object) {
	inputs := map[int]string{} // each call's input from its first event, used if no deltas follow
	return func(e *rawjson.Object) {
		index := rawjson.Count(e.Get("index"))
		switch e.Type() {
		case "message", "":
			decodeMessage(out, e)
		case "message_start":
			decodeMessage(out, rawjson.Parse(e.Get("message").Raw))
		case "content_block_start":
			inputs[index] = decodeBlock(out, index, rawjson.Parse(e.Get("content_block").Raw))
		case "content_block_delta":
			out.Text(e.Get("delta").Get("text").Str)
			out.Arguments(index, e.Get("delta").Get("partial_json").Str)
		case "content_block_stop":
			out.EndCall(index, inputs[index])
		case "message_delta":
			decodeEnd(out, e.Get("delta").Get("stop_reason").Str, e.Get("usage"))
		}
	}
}

func decodeMessage(out *neutral.Assembler, m *rawjson.Object) {
	out.SetModel(m.Get("model").Str)
	out.Text(m.Get("content").Str)
	key := -1 // negative, so as not to clash with the index of a later block
	for b := range rawjson.Elements(m.Get("content")) {
		out.EndCall(key, decodeBlock(out, key, b))
		key--
	}
	decodeEnd(out, m.Get("stop_reason").Str, m.Get("usage"))
}

func decodeBlock(out *neutral.Assembler, key int, b *rawjson.Object) (input string) {
	switch b.Type() {
	case "text":
		out.Text(b.Get("text").Str)
	case "tool_use":
		out.StartCall(key, b.Get("id").Str, b.Get("name").Str)
	case "thinking", "redacted_thinking":
	default:
		out.Reject("the work of a provider's own tool")
	}
	return b.Get("input").Raw
}

func decodeEnd(out *neutral.Assembler, reason string, usage gjson.Result) {
	out.Usage.Cached = max(out.Usage.Cached, rawjson.Count(usage.Get("cache_read_input_tokens")))
	out.Usage.Reasoning = max(out.Usage.Reasoning, rawjson.Count(usage.Get("output_tokens_details.thinking_tokens")))
	out.SetStop(reason)
}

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

// newAnswer makes up a fresh id, because Claude Code joins messages that share
// one, and some servers repeat theirs.
func newAnswer(model string) *answer {
	return &answer{ID: "msg_" + rand.Text(), Type: "message", Role: "assistant", Model: model, Content: []block{}}
}

// newUsage leaves cached tokens out of the input. No other format does.
func newUsage(u neutral.Usage) usage {
	out := usage{Input: u.Input - u.Cached, CacheRead: u.Cached, Output: u.Output}
	out.OutputDetails.Thinking = u.Reasoning
	return out
}

func newEnding(stop neutral.Stop) ending {
	reason := "end_turn"
	switch stop {
	case neutral.StopToolCalls:
		reason = "tool_use"
	case neutral.StopMaxTokens:
		reason = "max_tokens"
	case neutral.StopFiltered:
		reason = "refusal"
	case neutral.StopDone:
	}
	return ending{StopReason: &reason}
}

// WriteAnswer implements neutral.Codec.
func (codec) WriteAnswer(a *neutral.Answer, _ neutral.Caller) []byte {
	out := newAnswer(a.Model)
	if strings.TrimSpace(a.Content) != "" {
		out.Content = append(out.Content, textBlock(a.Content))
	}
	for _, c := range a.Calls {
		if rawjson.IsObject(c.Arguments) { // leave out a call that the output cap cut short
			out.Content = append(out.Content, toolUse(&c, c.Arguments))
		}
	}
	out.ending, out.Usage = newEnding(a.Stop), newUsage(a.Usage)
	return rawjson.Marshal(out)
}

// Encoder implements neutral.Codec.
func (codec) Encoder(w *bytes.Buffer, _ neutral.Caller) neutral.Sink {
	return &encoder{w: w, index: -1}
}

// encoder is a neutral.Sink that writes a stream of Messages events.
type encoder struct {
	w     *bytes.Buffer
	index int    // of the latest block
	open  string // its type, until it is closed
	// space is white space that is held until some text follows it. Anthropic
	// would refuse a block of only white space when the conversation returned to
	// it.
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

func (e *encoder) Call(c neutral.ToolCall) { e.openBlock(toolUse(&c, "{}")) }

func (e *encoder) Arguments(fragment string) {
	e.add(delta{Type: "input_json_delta", PartialJSON: &fragment})
}

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	e.closeBlock()
	e.send(event{Type: "message_delta", Delta: &delta{ending: new(newEnding(stop))}, Usage: new(newUsage(u))})
	e.send(event{Type: "message_stop"})
}
