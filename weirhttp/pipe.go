package weirhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// pipe is the sink of a caller in this process, and the body of its response.
type pipe struct {
	*io.PipeReader
	writer *io.PipeWriter
	hangUp context.CancelCauseFunc
	head   chan head
	opened bool
}

// head is what RoundTrip returns.
type head struct {
	resp *http.Response
	err  error
}

// streamByPipe runs the call in a goroutine of its own, so that its stream can be
// returned, and kept alive, while it waits.
func (c *call) streamByPipe() (*http.Response, error) {
	p := &pipe{hangUp: c.cancel, head: make(chan head, 1)}
	p.PipeReader, p.writer = io.Pipe()
	go p.feed(c)
	h := <-p.head
	return h.resp, h.err
}

func (p *pipe) feed(c *call) {
	// A caller that gives up without reading on must not leave a write blocked.
	stop := context.AfterFunc(c.ctx, func() { p.writer.CloseWithError(context.Cause(c.ctx)) })
	resp, err := c.stream(p)
	if stop(); !p.opened {
		p.head <- head{c.lastingBody(resp), err}
		return
	}
	if errors.Is(err, errAnswered) {
		err = io.EOF
	}
	p.writer.CloseWithError(err)
	c.cancel(nil)
}

func (p *pipe) open(resp *http.Response) {
	resp.Body, resp.ContentLength, p.opened = p, -1, true
	p.head <- head{resp: resp}
}

func (p *pipe) write(events []byte) error {
	_, err := p.writer.Write(events)
	return err
}

func (*pipe) flush() {}

// Close is the caller hanging up.
func (p *pipe) Close() error {
	p.hangUp(errClosed)
	return p.PipeReader.Close()
}
