package responses

import (
	"bytes"
	"crypto/rand"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

type response struct {
	ID                string      `json:"id"`
	Object            string      `json:"object"`
	CreatedAt         int64       `json:"created_at"`
	Status            string      `json:"status"`
	Model             string      `json:"model"`
	Output            []item      `json:"output"`
	Error             *struct{}   `json:"error"`
	IncompleteDetails *incomplete `json:"incomplete_details"`
	Usage             *usage      `json:"usage"`
	Store             bool        `json:"store"`

	// The SDKs' types require these.
	ParallelToolCalls bool   `json:"parallel_tool_calls"`
	ToolChoice        string `json:"tool_choice"`
	Tools             []tool `json:"tools"`
}

type incomplete struct {
	Reason string `json:"reason"`
}

type usage struct {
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

type event struct {
	Type         string     `json:"type"`
	Sequence     int        `json:"sequence_number"`
	Response     *response  `json:"response,omitempty"`
	OutputIndex  *int       `json:"output_index,omitempty"`
	Item         *item      `json:"item,omitempty"`
	ItemID       string     `json:"item_id,omitempty"`
	ContentIndex *int       `json:"content_index,omitempty"`
	Part         *part      `json:"part,omitempty"`
	Delta        *string    `json:"delta,omitempty"`
	Text         *string    `json:"text,omitempty"`
	Name         string     `json:"name,omitempty"`
	Arguments    *string    `json:"arguments,omitempty"`
	Input        *string    `json:"input,omitempty"`
	Logprobs     []struct{} `json:"logprobs,omitzero"`
}

// WriteAnswer returns the body of an answer that is not streamed: the response
// that a stream would end with.
func (Codec) WriteAnswer(a *neutral.Answer, _ profile.Caller) []byte {
	var e encoder
	a.Replay(&e)
	return rawjson.Marshal(e.response)
}

// Encoder returns a Sink that writes a stream to w.
func (Codec) Encoder(w *bytes.Buffer, _ profile.Caller) neutral.Sink { return &encoder{w: w} }

type encoder struct {
	w        *bytes.Buffer // nil if only the response is wanted
	sequence int
	response response
	open     item            // the item being written, if it has a Type
	body     strings.Builder // its text, arguments or input
}

func (e *encoder) send(name string, v event) {
	if e.w != nil {
		v.Type, v.Sequence = "response."+name, e.sequence
		e.sequence++
		sse.Encode(e.w, v.Type, v)
	}
}

// within sends an event about the inside of the open item.
func (e *encoder) within(name string, v event) {
	v.OutputIndex, v.ItemID = new(len(e.response.Output)), e.open.ID
	if e.open.Type == "message" {
		v.ContentIndex = new(0)
	}
	e.send(name, v)
}

func (e *encoder) openItem(idPrefix string, it item) {
	e.closeItem("completed")
	it.ID, it.Status = idPrefix+rand.Text(), "in_progress"
	e.open = it
	e.send("output_item.added", event{OutputIndex: new(len(e.response.Output)), Item: &it})
}

func (e *encoder) closeItem(status string) {
	it, body := e.open, e.body.String()
	switch it.Type {
	case "":
		return
	case "message":
		it.Content = []part{outputText(body)}
		e.within("output_text.done", event{Text: &body, Logprobs: []struct{}{}})
		e.within("content_part.done", event{Part: &it.Content[0]})
	case "function_call":
		it.Arguments = &body
		e.within("function_call_arguments.done", event{Name: it.Name, Arguments: &body})
	default:
		it.Input = &body
		e.within("custom_tool_call_input.done", event{Input: &body})
	}
	it.Status = status
	e.send("output_item.done", event{OutputIndex: new(len(e.response.Output)), Item: &it})
	e.response.Output, e.open = append(e.response.Output, it), item{}
	e.body.Reset()
}

func (e *encoder) Begin(model string) {
	e.response = response{
		ID: "resp_" + rand.Text(), Object: "response", CreatedAt: time.Now().Unix(), Status: "in_progress", Model: model,
		Output: []item{}, ParallelToolCalls: true, ToolChoice: "auto", Tools: []tool{},
	}
	e.send("created", event{Response: &e.response})
	e.send("in_progress", event{Response: &e.response})
}

func (e *encoder) Text(text string) {
	if e.open.Type != "message" {
		e.openItem("msg_", item{Type: "message", Role: "assistant", Content: []part{}})
		e.within("content_part.added", event{Part: new(outputText(""))})
	}
	e.body.WriteString(text)
	e.within("output_text.delta", event{Delta: &text, Logprobs: []struct{}{}})
}

func (e *encoder) Call(c neutral.Call) {
	it := item{CallID: c.ID, Name: c.Tool.Name, Namespace: c.Tool.Space}
	if c.Freeform {
		it.Type, it.Input = "custom_tool_call", new("")
		e.openItem("ctc_", it)
		return
	}
	it.Type, it.Arguments = "function_call", new("")
	e.openItem("fc_", it)
}

func (e *encoder) Arguments(fragment string) {
	name := "function_call_arguments.delta"
	if e.open.Input != nil {
		name = "custom_tool_call_input.delta"
	}
	e.body.WriteString(fragment)
	e.within(name, event{Delta: &fragment})
}

func (e *encoder) End(stop neutral.Stop, u neutral.Usage) {
	r := &e.response
	r.Status = "incomplete"
	switch stop {
	case neutral.Capped:
		r.IncompleteDetails = &incomplete{"max_output_tokens"}
	case neutral.Filtered:
		r.IncompleteDetails = &incomplete{"content_filter"}
	default:
		r.Status = "completed"
	}
	// Codex runs any call that is done, so one that was cut short never is.
	if r.Status == "completed" || e.open.Type == "message" {
		e.closeItem(r.Status)
	}
	r.Usage = &usage{Input: u.Input, Output: u.Output, Total: u.Input + u.Output}
	r.Usage.InputDetails.Cached, r.Usage.OutputDetails.Reasoning = u.Cached, u.Reasoning
	e.send(r.Status, event{Response: r})
}
