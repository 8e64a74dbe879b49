package weirhttp

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// outlet is the body of a streamed answer. Events and pings are written to it
// whole, so that a ping never lands inside an event.
type outlet struct {
	// The pipe carries the stream's end and, unless it is poured, its events.
	reader *io.PipeReader
	writer *io.PipeWriter
	sinks  chan io.Writer // yields the sink, once the caller has chosen it
	choose sync.Once
	gone   <-chan struct{}
	hangUp context.CancelCauseFunc
	ping   string
	quiet  time.Duration

	// turn guards the fields below. It is a channel because it is held during a
	// write, which lasts until the caller reads, and a goroutine that waits for a
	// mutex would stop the simulated clock of a caller's synctest.
	turn    chan struct{}
	sink    io.Writer
	written time.Time
	timer   *time.Timer
	ended   bool
}

func newOutlet(ping string, quiet time.Duration, gone <-chan struct{}, hangUp context.CancelCauseFunc) *outlet {
	o := &outlet{sinks: make(chan io.Writer, 1), gone: gone, hangUp: hangUp, ping: ping, quiet: quiet, turn: make(chan struct{}, 1)}
	o.reader, o.writer = io.Pipe()
	return o
}

// attach makes o the body of resp. Events are passed decompressed, since weir's
// own could not be added to the provider's compression.
func (o *outlet) attach(resp *http.Response) *http.Response {
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = o, -1
	return resp
}

// Read implements io.Reader.
func (o *outlet) Read(p []byte) (int, error) {
	o.choose.Do(func() { o.sinks <- o.writer })
	return o.reader.Read(p)
}

// pour has events written straight to w, which spares each a copy and a change of
// goroutine. It returns the error that ended the stream, or nil for a clean end.
func (o *outlet) pour(w io.Writer) error {
	o.choose.Do(func() { o.sinks <- w })
	_, err := io.Copy(io.Discard, o.reader)
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	o.sink = o.writer // which is closed, so that w is not touched again
	return err
}

// Close is the caller hanging up.
func (o *outlet) Close() error {
	o.hangUp(errClosed)
	return o.reader.Close()
}

// Write passes whole events to the caller.
func (o *outlet) Write(events []byte) (int, error) {
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	return o.write(events)
}

func (o *outlet) write(events []byte) (int, error) {
	if o.sink == nil {
		select {
		case o.sink = <-o.sinks:
		case <-o.gone:
			o.sink = o.writer // which is about to be closed with the reason
		}
	}
	n, err := o.sink.Write(events)
	if err != nil {
		o.hangUp(errClosed)
	}
	o.written = time.Now()
	if o.timer == nil && o.ping != "" {
		o.timer = time.AfterFunc(o.quiet, o.keepAlive)
	}
	return n, err
}

// keepAlive sends a ping if the stream has been quiet for too long.
func (o *outlet) keepAlive() {
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	if o.ended {
		return
	}
	if time.Since(o.written) >= o.quiet {
		_, _ = o.write([]byte(o.ping)) // it fails only if the caller has gone
	}
	o.timer.Reset(o.quiet - time.Since(o.written))
}

// end writes the stream's last events, if there are any, and then ends it with
// err, or cleanly if that is nil.
func (o *outlet) end(last []byte, err error) {
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	if last != nil {
		_, _ = o.write(last) // it fails only if the caller has gone
	}
	if o.ended = true; o.timer != nil {
		o.timer.Stop()
	}
	o.writer.CloseWithError(err)
}
