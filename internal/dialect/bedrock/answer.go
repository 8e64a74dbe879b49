package bedrock

import (
	"bytes"
	"strings"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// Decoder implements neutral.Codec. An event's name is in its frame, but its members
// tell as much.
func (converseCodec) Decoder(out *neutral.Assembler) func(*rawjson.Object) {
	return func(e *rawjson.Object) {
		index := rawjson.Count(e.Get("contentBlockIndex"))
		switch start, delta := e.Get("start").Get("toolUse"), e.Get("delta"); {
		case start.Exists():
			out.StartCall(index, start.Get("toolUseId").Str, start.Get("name").Str)
		case delta.Exists():
			out.Text(delta.Get("text").Str)
			out.Arguments(index, delta.Get("toolUse.input").Str)
		case e.Has("contentBlockIndex") && !e.Has("start"):
			out.EndCall(index, "")
		}
		for b := range rawjson.Elements(e.Get("output").Get("message.content")) {
			index++
			decodeBlock(out, index, b)
		}
		if usage := e.Get("usage"); usage.IsObject() {
			out.Usage.Cached = readUsage(usage).Cached
		}
		out.SetStop(e.Get("stopReason").Str)
	}
}

func decodeBlock(out *neutral.Assembler, key int, b *rawjson.Object) {
	switch call := b.Get("toolUse"); {
	case call.Exists():
		out.StartCall(key, call.Get("toolUseId").Str, call.Get("name").Str)
		out.EndCall(key, call.Get("input").Raw)
	case b.Has("text"):
		out.Text(b.Get("text").Str)
	case isNotReasoning(b) && !b.Empty():
		out.Reject("an attachment, or the work of a provider's own tool")
	}
}

// AnswerEditor implements neutral.Codec.
func (converseCodec) AnswerEditor(to neutral.Caller) func(*rawjson.Object) bool {
	keep := func(b *rawjson.Object) bool {
		b.Edit("toolUse", func(call *rawjson.Object) {
			if id := call.Get("toolUseId").Str; id != "" {
				call.Set("toolUseId", to.IDs.New(id))
			}
		})
		return isNotReasoning(b)
	}
	var blocks rawjson.Renumbering
	return func(e *rawjson.Object) bool {
		e.Edit("output", func(o *rawjson.Object) {
			o.Edit("message", func(m *rawjson.Object) { m.Filter("content", keep) })
		})
		for _, key := range [...]string{"start", "delta"} {
			e.Edit(key, func(b *rawjson.Object) {
				if !keep(b) {
					blocks.Drop(e.Get("contentBlockIndex"))
				}
			})
		}
		return blocks.Apply(e, "contentBlockIndex")
	}
}

// metadata is the end of an answer.
type metadata struct {
	Usage struct {
		Input  int `json:"inputTokens"`
		Output int `json:"outputTokens"`
		Total  int `json:"totalTokens"`
		Cached int `json:"cacheReadInputTokens,omitempty"`
	} `json:"usage"`
	Metrics struct {
		Latency int `json:"latencyMs"`
	} `json:"metrics"`
}

func newMetadata(u neutral.Usage) (m metadata) {
	m.Usage.Input, m.Usage.Output, m.Usage.Total, m.Usage.Cached = u.Input-u.Cached, u.Output, u.Input+u.Output, u.Cached
	return m
}

type ending struct {
	Reason string `json:"stopReason"`
}

func newEnding(stop neutral.Stop) ending {
	switch stop {
	case neutral.StopToolCalls:
		return ending{"tool_use"}
	case neutral.StopMaxTokens:
		return ending{"max_tokens"}
	case neutral.StopFiltered:
		return ending{"content_filtered"}
	default:
		return ending{"end_turn"}
	}
}

// WriteAnswer implements neutral.Codec.
func (converseCodec) WriteAnswer(a *neutral.Answer, _ neutral.Caller) []byte {
	out := struct {
		Output struct {
			Message message `json:"message"`
		} `json:"output"`
		ending
		metadata
	}{ending: newEnding(a.Stop), metadata: newMetadata(a.Usage)}
	m := &out.Output.Message
	m.Role, m.Content = "assistant", []block{}
	if strings.TrimSpace(a.Content) != "" {
		m.Content = append(m.Content, block{Text: a.Content})
	}
	for _, c := range a.Calls {
		if rawjson.IsObject(c.Arguments) { // leave out a call that the output cap cut short
			m.Content = append(m.Content, callBlock(&c))
		}
	}
	return rawjson.Marshal(out)
}

// Encoder implements neutral.Codec.
func (converseCodec) Encoder(w *bytes.Buffer, _ neutral.Caller) neutral.Sink {
	return &encoder{w: w, index: -1}
}

// encoder is a neutral.Sink that writes the events of Converse.
type encoder struct {
	w      *bytes.Buffer
	index  int // of the open block
	inText bool
}

type blockEvent struct {
	Index int    `json:"contentBlockIndex"`
	Start *block `json:"start,omitempty"`
	Delta *block `json:"delta,omitempty"`
}

func (e *encoder) nextBlock() {
	if e.index >= 0 {
		sse.Encode(e.w, "contentBlockStop", blockEvent{Index: e.index})
	}
	e.index, e.inText = e.index+1, false
}

func (e *encoder) add(delta block) {
	sse.Encode(e.w, "contentBlockDelta", blockEvent{Index: e.index, Delta: &delta})
}

func (e *encoder) Begin(string) {
	e.w.Write(sse.Format("messageStart", []byte(`{"role":"assistant"}`)))
}

func (e *encoder) Text(text string) {
	if !e.inText {
		e.nextBlock()
		e.inText = true
	}
	e.add(block{Text: text})
}

func (e *encoder) Call(c neutral.ToolCall) {
	e.nextBlock()
	sse.Encode(e.w, "contentBlockStart", blockEvent{Index: e.index, Start: &block{ToolUse: &toolUse{ID: c.ID, Name: c.Tool.Name}}})
}

func (e *encoder) Arguments(fragment string) {
	e.add(block{ToolUse: &toolUse{Input: rawjson.Marshal(fragment)}})
}

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	e.nextBlock()
	sse.Encode(e.w, "messageStop", newEnding(stop))
	sse.Encode(e.w, "metadata", newMetadata(u))
}
