package weirhttp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/coding"
	"github.com/weir/weir/internal/dialect/scan"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/policy"
)

// linger is how long a stream that has said its last is given to close.
const linger = time.Second

var errEventTooLarge = fmt.Errorf("it sent an event over weir's limit of %d MiB", maxEvent>>20)

// eventStream reads a streamed answer, whole events at a time.
type eventStream struct {
	dialect.Progress
	format dialect.Events
	source io.ReadCloser // decompressed
	space  []byte
	buffer sse.Buffer
	// begun says that content came before any failure. It goes by the order of
	// the events, so that how they were split into reads decides nothing.
	begun bool
	err   error // why nothing more will come: io.EOF for a clean close
}

// read reads once, and takes note of each event that this completes.
func (s *eventStream) read() {
	s.err = s.buffer.Fill(s.source)
	for e := s.buffer.Next(); e != nil; e = s.buffer.Next() {
		s.format.Read(&s.Progress, e)
		s.begun = s.begun || s.Content && s.Failure == nil
	}
	if s.err != nil {
		s.readRest()
	} else if len(s.buffer.Rest()) > maxEvent {
		s.err = errEventTooLarge
	}
}

// readRest judges what follows the last whole event. Half an event is dropped,
// but some servers leave only the blank line off their last.
func (s *eventStream) readRest() {
	rest := s.buffer.Rest()
	e := sse.Parse(rest)
	clean := errors.Is(s.err, io.EOF)
	if !scan.Valid(e.Data) && string(e.Data) != "[DONE]" {
		if s.Whole && clean && len(bytes.TrimSpace(rest)) == 0 {
			s.buffer.KeepRest("")
		}
		return
	}
	s.format.Read(&s.Progress, e)
	switch {
	case !s.concluded():
	case e.Bare, clean && s.Failure == nil:
		s.buffer.KeepRest("")
	default:
		s.buffer.KeepRest("\n\n") // a client may ignore an event that does not end
	}
}

// concluded reports whether the provider has said how the answer ends.
func (s *eventStream) concluded() bool { return s.Whole || s.Failure != nil }

// decided reports whether nothing that may still come could change the result.
func (s *eventStream) decided() bool { return s.Ended || s.err != nil }

func (s *eventStream) close() {
	_ = s.source.Close() // it only frees the decoder
	bufferPool{}.Put(s.space)
}

// receiveEvents holds the stream's events back until its first content, or until
// its end if answers are wanted whole. Until then, a failure can be retried unseen.
func (a *attempt) receiveEvents() {
	a.accept()
	source, err := coding.NewReader(coding.Of(a.resp.Header), a)
	if err != nil {
		a.fail(err)
		return
	}
	s := &eventStream{format: a.target.Events, source: source, space: bufferPool{}.Get()}
	s.buffer = sse.NewBuffer(s.format.Framing(), s.space)
	a.events = s

	live := a.target.route.upstream.Stream == Live
	for !s.decided() {
		// What cannot be held any longer passes live.
		full := s.buffer.Len() > maxBody || !a.memory.resize(s.buffer.Len())
		if !full {
			a.readEvents()
		}
		if a.Open = full || live && s.begun; a.Open {
			return
		}
	}
	if a.conclude(); a.err != nil {
		a.discard(a.Result, a.err)
	}
}

// readEvents reads the stream once.
func (a *attempt) readEvents() {
	if s := a.events; s.Ended || s.Failure != nil {
		a.idle = min(a.idle, linger)
	}
	a.events.read()
}

// conclude works out the result of a stream that is decided. If the stream is
// broken and the provider has not said so, it sets err.
func (a *attempt) conclude() {
	switch s := a.events; {
	case s.Failure != nil:
		a.judge(a.resp, s.Failure)
		a.Readings = nil // accepted already
	case s.Whole:
		a.Result = policy.Result{Status: a.resp.StatusCode}
	case errors.Is(s.err, io.EOF):
		a.Result, a.err = a.blame(errCut)
	default:
		a.Result, a.err = a.blame(s.err)
	}
	a.Usage = a.events.Usage
}
