package weirtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// DefaultText is the answer of a provider that has no [Config.Answer].
const DefaultText = "Hello from the simulated provider."

// An Answer is what the model says: text, then tool calls. Either may be empty.
// For a plain request, Text is the whole body.
type Answer struct {
	// Text is the assistant's message.
	Text string
	// ToolCalls are the tools that the model asks the client to run.
	ToolCalls []ToolCall
	// Latency, if not zero, is how long the answer takes, in place of a time drawn
	// from [Config.Latency].
	Latency time.Duration
}

// A ToolCall asks the client to run a tool.
type ToolCall struct {
	// Name is the name of the tool. The request need not have offered it.
	Name string
	// Arguments is a JSON object, or free text for a [Tool] that is Custom.
	// Empty means {}.
	Arguments string
}

// Usage is a call's tokens.
type Usage struct {
	Input  int // tokens in the whole prompt, Cached included
	Cached int // tokens of the prompt that were read from the prompt cache
	Output int // tokens in the answer
}

// A reply is an answer with all that a dialect needs in order to write it.
type reply struct {
	req     *Request
	id      string
	created int64
	text    string
	calls   []toolCall
	usage   Usage

	reasons   bool   // the answer opens with reasoning
	signature string // of the reasoning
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

// deltas splits text into the deltas of a stream: words, grouped so that a long
// answer does not become thousands of events.
func deltas(text string) (pieces []string) {
	const most = 16
	if text == "" {
		return nil
	}
	words := strings.SplitAfter(text, " ")
	for group := range slices.Chunk(words, (len(words)+most-1)/most) {
		pieces = append(pieces, strings.Join(group, ""))
	}
	return pieces
}

// An exchange is one request and the means to answer it.
type exchange struct {
	w    http.ResponseWriter
	ctx  context.Context
	req  *Request
	wire wire
}

func (x *exchange) refuse(p problem) {
	p.setHint(x.w.Header())
	if x.req.Cloud == Bedrock {
		x.w.Header().Set("X-Amzn-Errortype", bedrockException(p.status))
	}
	x.send(p.statusIn(x.req.Dialect), x.wire.failure(p))
}

func (x *exchange) send(status int, body string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	x.write(body)
}

// write ignores errors, since the context shows when the client has gone.
func (x *exchange) write(text string) { _, _ = io.WriteString(x.w, text) }

func (x *exchange) flush() { _ = http.NewResponseController(x.w).Flush() }

// reset drops the connection: with a TCP reset, where it is TCP.
func (x *exchange) reset() {
	conn, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler) // HTTP/2, where this resets the stream
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// A step is something to write, and when: counted from the call's admission.
type step struct {
	at   time.Duration
	text string
}

// play sends an answer at the times that script gives. It calls settle just
// before the last write. A client that has its whole answer therefore always
// finds the call in the log and statistics, and its concurrency slot free.
func (x *exchange) play(r *reply, latency time.Duration, e Effect, settle func(Result)) {
	admitted := time.Now()
	steps, result := x.script(r, latency, e)
	x.w.Header().Set("Content-Type", x.contentType(r))
	for i, s := range steps {
		if !x.sleep(s.at - time.Since(admitted)) {
			settle(Abandoned)
			return
		}
		last := i == len(steps)-1
		if last {
			settle(result)
		}
		x.write(s.text)
		if !last || e.kind != none || x.req.Stream {
			x.flush()
		}
	}
	if e.kind == cut {
		panic(http.ErrAbortHandler)
	}
}

// script returns the writes that make up an answer and when each is due, with
// the effect applied.
func (x *exchange) script(r *reply, latency time.Duration, e Effect) ([]step, Result) {
	if !x.req.Stream && e.kind == none {
		return []step{{latency, x.wire.whole(r)}}, Served
	}
	if !x.req.Stream && e.kind == errorEvent {
		return []step{{latency, x.wire.failure(problem{status: http.StatusServiceUnavailable})}}, Faulted
	}
	events := x.events(r)
	opens := latency / 2
	steps := []step{{at: opens}} // the headers
	for i, ev := range events {
		steps = append(steps, step{latency - opens*time.Duration(len(events)-1-i)/time.Duration(len(events)), ev.text})
	}
	sent := 1 + e.at.index(events)
	switch e.kind {
	case errorEvent:
		return append(steps[:sent], step{steps[sent].at, x.wire.streamFailure(r)}), Faulted
	case cut, closeEarly:
		return append(steps[:sent], step{at: steps[sent].at}), Faulted
	case stall:
		const forEver = 100 * 365 * 24 * time.Hour
		for i := sent; i < len(steps); i++ {
			steps[i].at += cmp.Or(e.stall, forEver)
		}
	default:
	}
	return steps, Served
}

func (x *exchange) events(r *reply) []event {
	if x.req.Stream {
		return x.wire.stream(r)
	}
	body := x.wire.whole(r)
	return []event{{body[:len(body)/2], true}, {body[len(body)/2:], true}}
}

func (x *exchange) contentType(r *reply) string {
	switch {
	case x.req.Stream && x.req.Cloud == Bedrock:
		return "application/vnd.amazon.eventstream"
	case x.req.Stream:
		return "text/event-stream; charset=utf-8"
	case x.req.Dialect == Plain && !json.Valid([]byte(r.text)):
		return "text/plain; charset=utf-8"
	}
	return "application/json"
}

// sleep reports whether the client is still there after d.
func (x *exchange) sleep(d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-x.ctx.Done():
		}
	}
	return x.ctx.Err() == nil
}
