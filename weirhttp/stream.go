package weirhttp

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/engine"
)

// streamed is a call whose answer is a stream of events. It runs in a goroutine
// of its own, so that the stream can be opened, and kept alive, while it waits.
type streamed struct {
	*call
	out *outlet

	// opened is won by whoever makes the headers: the call, when it has an
	// answer, or a timer, when the caller's patience is about to run out.
	opened atomic.Bool
	head   chan head
}

// head is what RoundTrip returns.
type head struct {
	resp *http.Response
	err  error
}

func (c *call) stream() (*http.Response, error) {
	ping := c.target.Events.Ping()
	if c.client.pingless {
		ping = ""
	}
	s := &streamed{call: c, out: newOutlet(ping, c.client.quiet(), c.ctx.Done(), c.cancel), head: make(chan head, 1)}
	if ping != "" {
		timer := time.AfterFunc(c.client.hold()-time.Since(c.start), s.openEarly)
		defer timer.Stop()
	}
	go s.feed()
	h := <-s.head
	return h.resp, h.err
}

// openEarly opens a stream that has no content yet.
func (s *streamed) openEarly() {
	if !s.opened.CompareAndSwap(false, true) {
		return
	}
	s.mu.Lock()
	resp := newResponse(http.StatusOK, s.target.Events.Framing().ContentType(), nil)
	resp.Header.Set("Cache-Control", "no-cache")
	if s.header != nil && mayBeEvents(s.header) {
		resp.Header = s.header.Clone()
	}
	s.stamp(resp.Header, engine.Report{Attempts: s.attempts, Waited: s.waitedSoFar()})
	if t := s.current; t != nil && t.primary != nil {
		t.degradation(Fallback).stamp(resp.Header)
	}
	s.mu.Unlock()
	s.head <- head{resp: s.out.attach(resp)}
	s.out.keepAlive()
}

// feed runs the call and passes its answer on.
func (s *streamed) feed() {
	defer s.memory.resize(0)
	// A caller that gives up without reading on must not leave a write blocked.
	stop := context.AfterFunc(s.ctx, func() { s.out.writer.CloseWithError(context.Cause(s.ctx)) })
	defer stop()

	err := s.run()
	isStream := err == nil && s.last != nil && s.last.events != nil
	if s.opened.CompareAndSwap(false, true) {
		resp, err := s.answer(err)
		if !isStream {
			s.head <- head{s.lastingBody(resp), err}
			return
		}
		s.head <- head{resp: s.out.attach(resp)}
	}

	var last []byte
	if isStream {
		err = s.last.relay(s.out)
	}
	if s.stored != nil {
		last, _ = io.ReadAll(s.stored.Body) // it is in memory
	} else if (err != nil || !isStream) && s.ctx.Err() == nil {
		last = s.target.Events.Error(s.problem(err))
	}
	if s.last != nil {
		s.last.abandon()
	}
	s.out.end(last, context.Cause(s.ctx))
	stop()
	s.cancel(nil)
}
