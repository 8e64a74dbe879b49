package weirtest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"time"
)

// An exchange is one request and the means to answer it.
type exchange struct {
	w    http.ResponseWriter
	ctx  context.Context
	req  *Request
	wire wire
}

func (x *exchange) refuse(p problem) {
	p.setHint(x.w.Header())
	x.send(p.statusIn(x.req.Dialect), x.wire.failure(p))
}

func (x *exchange) send(status int, body string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	x.write(body)
}

// write ignores errors: a client that has gone shows in the context.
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

// play sends an answer. It calls settle just before the last write, so that a
// client that has its answer finds the books closed and its place free.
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

// script lays out an answer in time, and applies the effect to it.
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
	spared := 1 + e.at.index(events)
	switch e.kind {
	case errorEvent:
		return append(steps[:spared], step{steps[spared].at, x.wire.streamFailure(r)}), Faulted
	case cut, closeEarly:
		return append(steps[:spared], step{at: steps[spared].at}), Faulted
	case stall:
		const forEver = 100 * 365 * 24 * time.Hour
		for i := spared; i < len(steps); i++ {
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
