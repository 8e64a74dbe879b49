package weirhttp

import (
	"net/http"
	"time"
)

// sink is the caller's end of a stream.
type sink interface {
	// open passes on the status and headers of resp.
	open(resp *http.Response)
	// write may hold events back until flush, or the stream's end. It fails only if
	// the caller has gone.
	write(events []byte) error
	flush()
}

// outlet keeps a stream's caller waiting: it opens the stream when the caller's
// patience is about to run out, and pings it while it is quiet. Events are written
// whole, so a ping never lands inside one.
type outlet struct {
	call *call

	// turn guards the fields below. It is a channel because it is held during a
	// write, which lasts until the caller reads, and a goroutine that waits for a
	// mutex would stop the simulated clock of a caller's synctest.
	turn          chan struct{}
	sink          sink
	timer         *time.Timer // nil if there are no pings
	opened, ended bool
	written       time.Time
}

func (c *call) newOutlet(to sink) *outlet {
	o := &outlet{call: c, sink: to, turn: make(chan struct{}, 1)}
	if c.target.Events.Ping() != "" && !c.client.pingless {
		o.lock()
		defer o.unlock()
		o.timer = time.AfterFunc(min(c.client.quiet(), o.patience()), o.keepAlive)
	}
	return o
}

func (o *outlet) lock()   { o.turn <- struct{}{} }
func (o *outlet) unlock() { <-o.turn }

// patience returns how much longer the stream can stay unopened.
func (o *outlet) patience() time.Duration { return o.call.client.hold() - time.Since(o.call.start) }

// open opens the stream with what head returns, unless it is open already.
func (o *outlet) open(head func() *http.Response) {
	o.lock()
	defer o.unlock()
	if !o.opened {
		o.begin(head())
		o.written = time.Now()
	}
}

// cancel ends a stream that has not been opened, and reports whether it has not.
func (o *outlet) cancel() bool {
	o.lock()
	defer o.unlock()
	if !o.opened {
		o.stop()
	}
	return !o.opened
}

// Write passes whole events on at once.
func (o *outlet) Write(events []byte) (int, error) {
	o.lock()
	defer o.unlock()
	return len(events), o.send(events)
}

// end stops the pings and writes some last events, which leave together with the
// stream's end.
func (o *outlet) end(last []byte) error {
	o.lock()
	defer o.unlock()
	o.stop()
	return o.write(last)
}

// keepAlive runs at least once in every quiet spell, and goes by the clock, so that
// events can pass without touching the timer.
func (o *outlet) keepAlive() {
	o.lock()
	defer o.unlock()
	quiet := o.call.client.quiet()
	switch left := o.patience(); {
	case o.ended:
		return
	case !o.opened && left > 0:
		o.timer.Reset(min(left, quiet))
		return
	case !o.opened:
		o.begin(o.call.earlyHead())
	}
	if time.Since(o.written) >= quiet {
		_ = o.send([]byte(o.call.target.Events.Ping())) // a failure has ended the call
	}
	o.timer.Reset(quiet - time.Since(o.written))
}

// The methods below need the turn.

// begin passes the head on. Events go decompressed, since weir's own could not be
// added to the provider's compression.
func (o *outlet) begin(head *http.Response) {
	delete(head.Header, "Content-Encoding")
	delete(head.Header, "Content-Length")
	o.sink.open(head)
	o.opened = true
}

func (o *outlet) send(events []byte) error {
	err := o.write(events)
	o.sink.flush()
	o.written = time.Now()
	return err
}

func (o *outlet) write(events []byte) (err error) {
	if len(events) > 0 {
		if err = o.sink.write(events); err != nil {
			o.call.cancel(errClosed)
		}
	}
	return err
}

func (o *outlet) stop() {
	if o.ended = true; o.timer != nil {
		o.timer.Stop()
	}
}
