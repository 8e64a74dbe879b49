package openai

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// Decoder implements neutral.Codec.
func (responsesCodec) Decoder(out *neutral.Assembler) func(*rawjson.Object) {
	return (&responsesDecoder{Assembler: out}).event
}

// responsesDecoder reads a Responses answer into an Assembler. A stream normally
// gives everything up to three times: in deltas, in each finished item, and in the
// final response. Some servers send only one of these, so the decoder uses
// whichever comes first.
type responsesDecoder struct {
	*neutral.Assembler
	inText   bool // the current item's text has come in deltas
	hadItems bool // items have come in events of their own
	calls    int  // how many calls have started, for servers that do not number items
}

func (d *responsesDecoder) event(e *rawjson.Object) {
	key := -d.calls
	if e.Has("output_index") {
		key = rawjson.Count(e.Get("output_index"))
	}
	switch e.Type() {
	case "", "response":
		d.response(e)
	case "response.created":
		d.SetModel(e.Get("response").Get("model").Str)
	case "response.refusal.delta":
		d.Stop = neutral.StopFiltered
		fallthrough
	case "response.output_text.delta":
		d.Text(e.Get("delta").Str)
		d.inText, d.hadItems = true, true
	case "response.output_item.added":
		if item := rawjson.Parse(e.Get("item").Raw); item.Type() == "function_call" {
			if d.calls++; !e.Has("output_index") {
				key = -d.calls
			}
			d.StartCall(key, item.Get("call_id").Str, item.Get("name").Str)
			d.hadItems = true
		}
	case "response.function_call_arguments.delta":
		d.Arguments(key, e.Get("delta").Str)
	case "response.output_item.done":
		d.item(key, rawjson.Parse(e.Get("item").Raw))
		d.hadItems = true
	case "response.completed", "response.incomplete", "response.done":
		r := rawjson.Parse(e.Get("response").Raw)
		if !r.Has("status") || e.Type() == "response.incomplete" {
			r.Set("status", strings.Replace(strings.TrimPrefix(e.Type(), "response."), "done", "completed", 1))
		}
		d.response(r)
	}
}

// item reads an item that is done.
func (d *responsesDecoder) item(key int, item *rawjson.Object) {
	switch id := item.Get("call_id").Str; item.Type() {
	case "message":
		for p := range rawjson.Elements(item.Get("content")) {
			if p.Type() == "refusal" {
				d.Stop = neutral.StopFiltered
			}
			if !d.inText {
				d.Text(cmp.Or(p.Get("text").Str, p.Get("refusal").Str))
			}
		}
		d.inText = false
	case "function_call":
		if !d.HasCall(id) {
			d.StartCall(key, id, item.Get("name").Str)
		}
		d.EndCall(key, item.Get("arguments").Str)
	case "custom_tool_call":
		d.StartCall(key, id, item.Get("name").Str)
		d.EndCall(key, neutral.WrapInput(item.Get("input").Str))
	case "reasoning":
	default:
		d.Reject("the work of a provider's own tool")
	}
}

func (d *responsesDecoder) response(r *rawjson.Object) {
	d.SetModel(r.Get("model").Str)
	if !d.hadItems {
		key := 0
		for item := range rawjson.Elements(r.Get("output")) {
			d.item(key, item)
			key++
		}
	}
	d.Usage.Cached = rawjson.Count(r.Get("usage").Get("input_tokens_details.cached_tokens"))
	d.Usage.Reasoning = rawjson.Count(r.Get("usage").Get("output_tokens_details.reasoning_tokens"))
	// Whatever made a response incomplete, it is not finished.
	if reason := r.Get("incomplete_details").Get("reason").Str; dialect.EndingOf(reason) == dialect.Filtered || dialect.EndingOf(reason) == dialect.Broke {
		d.SetStop(reason)
	} else {
		d.SetStop(responseReason(r.Get("status").Str))
	}
}

type response struct {
	ID                string          `json:"id"`
	Object            string          `json:"object"`
	CreatedAt         int64           `json:"created_at"`
	Status            string          `json:"status"`
	Model             string          `json:"model"`
	Output            []responsesItem `json:"output"`
	Error             *struct{}       `json:"error"`
	IncompleteDetails *incomplete     `json:"incomplete_details"`
	Usage             *responsesUsage `json:"usage"`
	Store             bool            `json:"store"`

	// The SDKs' types require these.
	ParallelToolCalls bool            `json:"parallel_tool_calls"`
	ToolChoice        string          `json:"tool_choice"`
	Tools             []responsesTool `json:"tools"`
}

type incomplete struct {
	Reason string `json:"reason"`
}

type responsesUsage struct {
	Input        int `json:"input_tokens"`
	Output       int `json:"output_tokens"`
	Total        int `json:"total_tokens"`
	InputDetails struct {
		Cached int `json:"cached_tokens"`
	} `json:"input_tokens_details"`
	OutputDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
}

type responsesEvent struct {
	Type         string         `json:"type"`
	Sequence     int            `json:"sequence_number"`
	Response     *response      `json:"response,omitempty"`
	OutputIndex  *int           `json:"output_index,omitempty"`
	Item         *responsesItem `json:"item,omitempty"`
	ItemID       string         `json:"item_id,omitempty"`
	ContentIndex *int           `json:"content_index,omitempty"`
	Part         *responsesPart `json:"part,omitempty"`
	Delta        *string        `json:"delta,omitempty"`
	Text         *string        `json:"text,omitempty"`
	Name         string         `json:"name,omitempty"`
	Arguments    *string        `json:"arguments,omitempty"`
	Input        *string        `json:"input,omitempty"`
	Logprobs     []struct{}     `json:"logprobs,omitzero"`
}

// WriteAnswer implements neutral.Codec.
func (responsesCodec) WriteAnswer(a *neutral.Answer, _ neutral.Caller) []byte {
	var e responsesEncoder
	a.Replay(&e)
	return rawjson.Marshal(e.response)
}

// Encoder implements neutral.Codec.
func (responsesCodec) Encoder(w *bytes.Buffer, _ neutral.Caller) neutral.Sink {
	return &responsesEncoder{w: w}
}

// responsesEncoder is a neutral.Sink that builds a response, and writes the stream
// of events that leads up to it.
type responsesEncoder struct {
	w        *bytes.Buffer // nil if only the response is wanted
	sequence int
	response response
	open     responsesItem   // the item being written, if it has a Type
	body     strings.Builder // its text, arguments or input
}

func (e *responsesEncoder) send(name string, v responsesEvent) {
	if e.w != nil {
		v.Type, v.Sequence = "response."+name, e.sequence
		e.sequence++
		sse.Encode(e.w, v.Type, v)
	}
}

// sendItemEvent sends an event about the content of the open item.
func (e *responsesEncoder) sendItemEvent(name string, v responsesEvent) {
	v.OutputIndex, v.ItemID = new(len(e.response.Output)), e.open.ID
	if e.open.Type == "message" {
		v.ContentIndex = new(0)
	}
	e.send(name, v)
}

func (e *responsesEncoder) openItem(idPrefix string, it responsesItem) {
	e.closeItem("completed")
	it.ID, it.Status = idPrefix+rand.Text(), "in_progress"
	e.open = it
	e.send("output_item.added", responsesEvent{OutputIndex: new(len(e.response.Output)), Item: &it})
}

func (e *responsesEncoder) closeItem(status string) {
	it, body := e.open, e.body.String()
	switch it.Type {
	case "":
		return
	case "message":
		it.Content = []responsesPart{outputText(body)}
		e.sendItemEvent("output_text.done", responsesEvent{Text: &body, Logprobs: []struct{}{}})
		e.sendItemEvent("content_part.done", responsesEvent{Part: &it.Content[0]})
	case "function_call":
		it.Arguments = &body
		e.sendItemEvent("function_call_arguments.done", responsesEvent{Name: it.Name, Arguments: &body})
	default:
		it.Input = &body
		e.sendItemEvent("custom_tool_call_input.done", responsesEvent{Input: &body})
	}
	it.Status = status
	e.send("output_item.done", responsesEvent{OutputIndex: new(len(e.response.Output)), Item: &it})
	e.response.Output, e.open = append(e.response.Output, it), responsesItem{}
	e.body.Reset()
}

func (e *responsesEncoder) Begin(model string) {
	e.response = response{
		ID: "resp_" + rand.Text(), Object: "response", CreatedAt: time.Now().Unix(), Status: "in_progress", Model: model,
		Output: []responsesItem{}, ParallelToolCalls: true, ToolChoice: "auto", Tools: []responsesTool{},
	}
	e.send("created", responsesEvent{Response: &e.response})
	e.send("in_progress", responsesEvent{Response: &e.response})
}

func (e *responsesEncoder) Text(text string) {
	if e.open.Type != "message" {
		e.openItem("msg_", responsesItem{Type: "message", Role: "assistant", Content: []responsesPart{}})
		e.sendItemEvent("content_part.added", responsesEvent{Part: new(outputText(""))})
	}
	e.body.WriteString(text)
	e.sendItemEvent("output_text.delta", responsesEvent{Delta: &text, Logprobs: []struct{}{}})
}

func (e *responsesEncoder) Call(c neutral.ToolCall) {
	it := responsesItem{CallID: c.ID, Name: c.Tool.Name, Namespace: c.Tool.Namespace}
	if c.Freeform {
		it.Type, it.Input = "custom_tool_call", new("")
		e.openItem("ctc_", it)
		return
	}
	it.Type, it.Arguments = "function_call", new("")
	e.openItem("fc_", it)
}

func (e *responsesEncoder) Arguments(fragment string) {
	name := "function_call_arguments.delta"
	if e.open.Input != nil {
		name = "custom_tool_call_input.delta"
	}
	e.body.WriteString(fragment)
	e.sendItemEvent(name, responsesEvent{Delta: &fragment})
}

func (e *responsesEncoder) End(stop neutral.Stop, u neutral.Usage) {
	r := &e.response
	r.Status = "incomplete"
	switch stop {
	case neutral.StopMaxTokens:
		r.IncompleteDetails = &incomplete{"max_output_tokens"}
	case neutral.StopFiltered:
		r.IncompleteDetails = &incomplete{"content_filter"}
	default:
		r.Status = "completed"
	}
	// Codex runs every call that is marked done, so a call that was cut short is
	// left open.
	if r.Status == "completed" || e.open.Type == "message" {
		e.closeItem(r.Status)
	}
	r.Usage = &responsesUsage{Input: u.Input, Output: u.Output, Total: u.Input + u.Output}
	r.Usage.InputDetails.Cached, r.Usage.OutputDetails.Reasoning = u.Cached, u.Reasoning
	e.send(r.Status, responsesEvent{Response: r})
}
