package weirhttp

import (
	"context"
	"io"
	"net/http"

	"github.com/weir/weir/internal/engine"
)

// stream runs a call that asks for events, and passes them to the sink. If its
// answer turns out to be something else, such as a refusal, that is returned instead.
// Otherwise the error is why the stream was broken off, or errAnswered if it was not.
// The call's context is then left for the caller to end.
func (c *call) stream(to sink) (*http.Response, error) {
	defer c.memory.resize(0)
	out := c.newOutlet(to)
	err := c.run()
	isStream := err == nil && c.last != nil && c.last.events != nil
	switch {
	case isStream:
		out.open(func() *http.Response {
			resp, _ := c.answer(nil) // it fails only if there is no reply
			return resp
		})
	case out.cancel():
		return c.answer(err)
	}

	var last []byte
	if isStream {
		err = c.last.relay(out)
	}
	if c.stored != nil {
		last, _ = io.ReadAll(c.stored.Body) // it is in memory
	} else if (err != nil || !isStream) && c.ctx.Err() == nil {
		last = c.target.Events.Error(c.problem(err))
	}
	if c.last != nil {
		c.last.abandon()
	}
	_ = out.end(last) // a failure ends the context
	if c.ctx.Err() != nil {
		return nil, context.Cause(c.ctx)
	}
	return nil, errAnswered
}

// earlyHead returns the head of a stream that has no content yet.
func (c *call) earlyHead() *http.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	resp := newResponse(http.StatusOK, c.target.Events.Framing().ContentType(), nil)
	resp.Header.Set("Cache-Control", "no-cache")
	if c.header != nil && mayBeEvents(c.header) {
		resp.Header = c.header.Clone()
	}
	c.stamp(resp.Header, engine.Report{Attempts: c.attempts, Waited: c.waitedSoFar()})
	if t := c.current; t != nil && t.primary != nil {
		t.degradation(Fallback).stamp(resp.Header)
	}
	return resp
}
