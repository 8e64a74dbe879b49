package weirhttp

import (
	"context"
	"io"
	"net/http"
	"time"
)

// sink is the caller's end of a stream: a [pipe] in this process, or a [connection].
type sink interface {
	// open passes on the status and headers of resp.
	open(resp *http.Response)
	// write may hold events back until flush or the end of the stream. It fails
	// only if the caller has gone.
	write(events []byte) error
	flush()
}

// stream runs a call that asks for events, and writes them to the sink.
//
// If the call ends in something else, such as a refusal, and the sink has not been
// opened to keep the caller waiting, then streamed is false and the result is for
// [call.respond]. Otherwise the caller has had its whole answer, unless c.ctx has
// ended, and it remains only to cancel c.ctx.
func (c *call) stream(to sink) (res *result, streamed bool) {
	defer c.memory.Release()
	out := newStreamWriter(c, to)
	res = c.run()

	var last []byte // the events that end the stream, if weir has to supply them
	switch events := res.reply.events; {
	case res.err == nil && events != nil:
		out.open(func() *http.Response { return c.annotate(res.reply.resp, res) })
		if err := events.copyTo(out); err != nil {
			last = c.errorEvents(err, events.attempt, &events.verdict)
		}
	case out.abandon():
		return res, false
	case res.isComposed():
		last, _ = io.ReadAll(res.reply.resp.Body) // It came whole, so it is in memory.
	default:
		last = c.errorEvents(res.err, res.reply.attempt, &res.reply.verdict)
	}
	out.setTrailer(res)
	res.reply.close()
	_ = out.end(last) // A failure ends c.ctx.
	return res, true
}

// errorEvents returns the events that end a stream in an error, or nil if the caller
// is no longer there to read them. Its arguments are those of [call.problem].
func (c *call) errorEvents(err error, a *attempt, v *verdict) []byte {
	if c.ctx.Err() != nil {
		return nil
	}
	return c.target.Events.Error(c.problem(err, a, *v))
}

// pending is the value of a header that is not known when a stream is opened early.
const pending = "pending"

// earlyResponse returns the headers for a stream that must be opened before it has any
// content. They describe the call as it stands, and do not guess who will answer. The
// trailers will say how it ended.
func (c *call) earlyResponse() *http.Response {
	t := &c.target
	resp := newResponse(http.StatusOK, t.Events.Framing().ContentType(), nil)
	resp.Header.Set("Cache-Control", "no-cache")
	report, header := c.progress.snapshot()
	if header != nil && mayBeEvents(header) {
		resp.Header = header
	}
	source := t.name()
	if len(t.tiers()) > 0 {
		source = pending
		resp.Header.Set(headerDegraded, pending)
	} else if c.pool() != nil {
		source = pending
	}
	setReport(resp.Header, source, report)
	resp.Trailer = http.Header{"Weir-Source": nil, "Weir-Attempts": nil, "Weir-Waited": nil, headerDegraded: nil, "Weir-Reason": nil, "Weir-Omitted": nil}
	return resp
}

// streamWriter writes events to a sink, and keeps the caller from timing out: it opens
// the stream early if the caller is about to give up, and pings while the stream is
// quiet. Events are written whole, so a ping never lands inside one.
type streamWriter struct {
	call *call

	// mu guards the fields below. It is a channel because it is held during a write,
	// which lasts until the caller reads. A goroutine that waited so long for a
	// sync.Mutex would stop the simulated clock in a user's testing/synctest test.
	mu            chan struct{}
	sink          sink
	timer         *time.Timer // runs keepAlive; nil if this stream cannot be pinged
	opened, ended bool
	trailer       http.Header // nil unless the stream was opened early
	lastWrite     time.Time
}

func newStreamWriter(c *call, to sink) *streamWriter {
	w := &streamWriter{call: c, sink: to, mu: make(chan struct{}, 1)}
	if c.canPing() {
		w.lock()
		defer w.unlock()
		w.timer = time.AfterFunc(min(c.client.pingInterval(), w.untilOpen()), w.keepAlive)
	}
	return w
}

func (w *streamWriter) lock()   { w.mu <- struct{}{} }
func (w *streamWriter) unlock() { <-w.mu }

// untilOpen returns how much longer the stream can stay unopened.
func (w *streamWriter) untilOpen() time.Duration {
	return w.call.client.openAfter() - time.Since(w.call.start)
}

// open opens the stream with the response that head returns, unless it is open already.
func (w *streamWriter) open(head func() *http.Response) {
	w.lock()
	defer w.unlock()
	if !w.opened {
		w.openLocked(head())
		w.lastWrite = time.Now()
	}
}

// abandon makes sure that the stream will never be opened. It reports false if it is
// too late for that.
func (w *streamWriter) abandon() bool {
	w.lock()
	defer w.unlock()
	if !w.opened {
		w.stopLocked()
	}
	return !w.opened
}

// setTrailer says how the call ended, if the stream was opened too early for its headers to.
func (w *streamWriter) setTrailer(res *result) {
	w.lock()
	defer w.unlock()
	if w.trailer != nil {
		w.call.annotate(&http.Response{Header: w.trailer}, res)
	}
}

// Write passes whole events on at once.
func (w *streamWriter) Write(events []byte) (int, error) {
	w.lock()
	defer w.unlock()
	return len(events), w.sendLocked(events)
}

// end stops the pings and writes the last events. It does not flush, so that they
// leave in one system call with the end of the stream.
func (w *streamWriter) end(last []byte) error {
	w.lock()
	defer w.unlock()
	w.stopLocked()
	return w.writeLocked(last)
}

// keepAlive opens or pings the stream if that is due. It checks the time of the last
// write itself, so that writes need not reset the timer.
func (w *streamWriter) keepAlive() {
	w.lock()
	defer w.unlock()
	interval := w.call.client.pingInterval()
	switch left := w.untilOpen(); {
	case w.ended:
		return
	case !w.opened && left > 0:
		w.timer.Reset(min(left, interval))
		return
	case !w.opened:
		resp := w.call.earlyResponse()
		w.trailer = resp.Trailer
		w.openLocked(resp)
	}
	if time.Since(w.lastWrite) >= interval {
		_ = w.sendLocked([]byte(w.call.target.Events.Ping())) // A failure ends the call.
	}
	w.timer.Reset(interval - time.Since(w.lastWrite))
}

// openLocked passes the headers on. The events go out decompressed, since weir could
// not add its own to the provider's compressed stream.
func (w *streamWriter) openLocked(resp *http.Response) {
	delete(resp.Header, "Content-Encoding")
	delete(resp.Header, "Content-Length")
	w.sink.open(resp)
	w.opened = true
}

func (w *streamWriter) sendLocked(events []byte) error {
	err := w.writeLocked(events)
	w.sink.flush()
	w.lastWrite = time.Now()
	return err
}

func (w *streamWriter) writeLocked(events []byte) error {
	if len(events) == 0 {
		return nil
	}
	err := w.sink.write(events)
	if err != nil {
		w.call.cancel(errClosed)
	}
	return err
}

func (w *streamWriter) stopLocked() {
	w.ended = true
	if w.timer != nil {
		w.timer.Stop()
	}
}

// pipe is the sink of a caller in this process, and also the body of its response.
type pipe struct {
	*io.PipeReader
	writer    *io.PipeWriter
	cancel    context.CancelCauseFunc
	roundTrip chan roundTripResult // gets exactly one value
}

type roundTripResult struct {
	resp *http.Response
	err  error
}

// streamThroughPipe is [call.stream] for RoundTrip. The call runs in a goroutine of
// its own, so that a response can be returned, and kept alive, while the call waits.
func (c *call) streamThroughPipe() (*http.Response, error) {
	p := &pipe{cancel: c.cancel, roundTrip: make(chan roundTripResult, 1)}
	p.PipeReader, p.writer = io.Pipe()
	go p.run(c)
	r := <-p.roundTrip
	return r.resp, r.err
}

func (p *pipe) run(c *call) {
	// A caller that gives up without reading on must not leave a write blocked.
	stop := context.AfterFunc(c.ctx, func() { p.writer.CloseWithError(context.Cause(c.ctx)) })
	res, streamed := c.stream(p)
	stop()
	if !streamed {
		resp, err := c.respond(res)
		p.roundTrip <- roundTripResult{resp, err}
		return
	}
	p.writer.CloseWithError(context.Cause(c.ctx)) // The reader sees nil as io.EOF.
	c.cancel(nil)
}

func (p *pipe) open(resp *http.Response) {
	resp.Body, resp.ContentLength = p, -1
	p.roundTrip <- roundTripResult{resp: resp}
}

func (p *pipe) write(events []byte) error {
	_, err := p.writer.Write(events)
	return err
}

func (*pipe) flush() {}

// Close ends the call, since the caller has hung up.
func (p *pipe) Close() error {
	p.cancel(errClosed)
	return p.PipeReader.Close()
}
