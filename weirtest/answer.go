package weirtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// DefaultText is the answer of a provider that has no [Config.Answer].
const DefaultText = "Hello from the simulated provider."

// An Answer is what the model says: text, then tool calls. Either may be empty.
// For a plain request, Text is the whole body.
type Answer struct {
	Text      string
	ToolCalls []ToolCall
	// Latency, if not zero, replaces the draw from [Config.Latency].
	Latency time.Duration
}

// A ToolCall asks the client to run a tool.
type ToolCall struct {
	Name string
	// Arguments is a JSON object, or free text for a [Tool] that is Custom.
	// Empty means {}.
	Arguments string
}

// Usage is a call's tokens.
type Usage struct {
	Input  int // the whole prompt, Cached included
	Cached int
	Output int
}

// A reply is an answer with all that a dialect needs in order to write it.
type reply struct {
	req     *Request
	id      string
	created int64
	text    string
	calls   []toolCall
	usage   Usage

	reasons   bool // it opens with thought
	signature string
}

// thought is the text of a model's reasoning.
const thought = "Let me think."

type toolCall struct {
	Tool
	id, arguments string
}

func newReply(req *Request, a Answer, usage Usage, serial int) *reply {
	r := &reply{req: req, id: fmt.Sprintf("sim%06d", serial), created: time.Now().Unix(), text: a.Text, usage: usage}
	r.usage.Output = CountTokens(a.Text)
	for i, c := range a.ToolCalls {
		tool, _ := req.Tool(c.Name) // a model can call a tool that was not offered
		tool.Name = c.Name
		r.calls = append(r.calls, toolCall{tool, fmt.Sprintf("%sn%d", r.id, i), cmp.Or(c.Arguments, "{}")})
		r.usage.Output += CountTokens(c.Name) + CountTokens(c.Arguments)
	}
	return r
}

// stop picks the dialect's word for why the answer ended.
func (r *reply) stop(done, toolCall string) string {
	if len(r.calls) > 0 {
		return toolCall
	}
	return done
}

// pieces splits text into the deltas of a stream: words, grouped so that a long
// answer does not become thousands of events.
func pieces(text string) (deltas []string) {
	const most = 16
	if text == "" {
		return nil
	}
	words := strings.SplitAfter(text, " ")
	for group := range slices.Chunk(words, (len(words)+most-1)/most) {
		deltas = append(deltas, strings.Join(group, ""))
	}
	return deltas
}

// quote writes s as a JSON string.
func quote(s string) string {
	b, _ := json.Marshal(s) // a string always encodes
	return string(b)
}

// list writes JSON values as an array.
func list(values []string) string { return "[" + strings.Join(values, ",") + "]" }
