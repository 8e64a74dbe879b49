package weirhttp

import (
	"cmp"
	"io"

	"github.com/weir/weir/internal/policy"
)

// relay passes the stream on, all that has arrived at a time. It returns an error if
// the stream broke, and what it wrote does not say so.
func (a *attempt) relay(out *outlet) (err error) {
	if tr := a.target.translation; tr != nil {
		space := bufferPool{}.Get()
		defer bufferPool{}.Put(space)
		_, err = io.CopyBuffer(out, tr.Stream(&eventReader{attempt: a}, a.target.redact), space)
	} else {
		err = a.relayUnchanged(out)
	}
	if a.Open && err != nil { // The caller has gone.
		a.hangUp()
		a.events.err = err
		a.settleEvents()
	}
	return err
}

func (a *attempt) relayUnchanged(out *outlet) error {
	for {
		events, err := a.nextEvents()
		switch {
		case err == io.EOF: //nolint:errorlint // a cut may wrap it
			return nil
		case err != nil:
		case a.events.err != nil:
			err = out.end(events)
		default:
			_, err = out.Write(events)
		}
		if err != nil {
			return err
		}
	}
}

// nextEvents returns the whole events that have arrived, and waits for some if none
// has. They last until the next call. The error is io.EOF after a proper ending.
func (a *attempt) nextEvents() ([]byte, error) {
	for s := a.events; ; a.readEvents() {
		// The result is settled before the last event is passed on, at which many
		// callers hang up.
		if a.Open && s.decided() {
			a.settleEvents()
		}
		text := s.buffer.Take()
		if a.recording != nil {
			if a.recording.add(text); !a.Open && a.Outcome == policy.OK {
				a.recording.end(io.EOF)
			}
		}
		if len(text) > 0 {
			return text, nil
		}
		a.memory.resize(0)
		if s.err != nil {
			return nil, cmp.Or(a.err, io.EOF)
		}
	}
}

// settleEvents tells the engine how a stream that was open has ended.
func (a *attempt) settleEvents() {
	a.conclude()
	a.Open = false
	a.turn.Finish(a.Result)
}

// eventReader reads the events of an attempt's stream.
type eventReader struct {
	attempt *attempt
	unread  []byte
}

func (r *eventReader) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		r.unread, err = r.attempt.nextEvents()
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, err
}
