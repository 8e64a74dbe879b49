package translate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/fault"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/rawjson"
)

var (
	errCut     = errors.New("the answer broke off before its end")
	errGarbled = errors.New("the answer is not the JSON of its format")
)

// providerError is an error that a provider sent in place of an answer, or within one.
type providerError struct{ fault.Fault }

func newProviderError(body []byte) providerError {
	return providerError{fault.Read(fault.Reply{Status: http.StatusOK, Body: body, Model: true}, time.Now())}
}

func (f providerError) Error() string {
	if f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden {
		return "the provider refused its key" // its own message may quote a piece of the key too short to redact
	}
	return cmp.Or(f.Message, "the provider sent an error")
}

// parseWhole parses an answer that is not a stream. It fails if the answer is cut
// or is an error.
func parseWhole(f *neutral.Format, model string, body []byte) (*rawjson.Object, policy.Usage, error) {
	found, text := f.Dialect.Answer(model, body), string(bytes.TrimSpace(body))
	switch {
	case found.Cut:
		return nil, found.Usage, errCut
	case found.Failed:
		return nil, found.Usage, newProviderError(body)
	case !rawjson.IsObject(text):
		return nil, found.Usage, errGarbled
	}
	return rawjson.Parse(text), found.Usage, nil
}

// decodeWhole reads an answer that is not a stream into out.
func decodeWhole(f *neutral.Format, out *neutral.Assembler, body []byte) error {
	answer, usage, err := parseWhole(f, out.Model, body)
	if err != nil {
		return err
	}
	if f.Codec.Decoder(out)(answer); out.Stop == "" {
		return cmp.Or(out.Err(), errCut)
	}
	return finish(out, usage)
}

// finish ends an answer that arrived whole.
func finish(out *neutral.Assembler, usage policy.Usage) error {
	out.Usage.Input, out.Usage.Output = usage.Input, usage.Output
	return out.Close()
}

// decodeArray reads a stream that came as a JSON array of chunks.
func decodeArray(f *neutral.Format, out *neutral.Assembler, body []byte) error {
	var chunks []json.RawMessage
	if json.Unmarshal(body, &chunks) != nil {
		return errCut
	}
	var events []byte
	for _, chunk := range chunks {
		events = append(events, f.FormatEvent("", rawjson.Marshal(chunk))...)
	}
	return decodeStream(f, out, events)
}

// decodeStream reads a stream of events that has already arrived in full.
func decodeStream(f *neutral.Format, out *neutral.Assembler, body []byte) error {
	s := newEventSource(f.Events, bytes.NewReader(body), decodeEvents(f, out))
	for {
		if done, err := s.step(); err != nil {
			return err
		} else if done {
			return finish(out, s.stream.Usage)
		}
	}
}

// eventHandler takes an event. data is nil unless the event's data is a JSON object.
type eventHandler func(e *sse.Event, data *rawjson.Object) error

// decodeEvents returns a handler that decodes each event into out.
func decodeEvents(f *neutral.Format, out *neutral.Assembler) eventHandler {
	decode := f.Codec.Decoder(out)
	return func(_ *sse.Event, data *rawjson.Object) error {
		if data != nil {
			decode(data)
		}
		return out.Err()
	}
}

// eventSource passes each event of a provider's stream to a handler. It leaves
// it to a dialect.Stream to find the events and to decide when they have ended,
// and sees them by wrapping the dialect.Events that the Stream calls.
type eventSource struct {
	dialect.Events
	stream dialect.Stream
	handle eventHandler
	err    error // why an event could not be handled; later ones are ignored
}

func newEventSource(events dialect.Events, body io.Reader, handle eventHandler) *eventSource {
	s := &eventSource{Events: events, handle: handle}
	s.stream = dialect.NewStream(s, body, nil)
	return s
}

// step reads once, and handles the events that have arrived. It reports whether
// the answer has come to its proper end.
func (s *eventSource) step() (done bool, err error) {
	s.stream.Read()
	s.stream.Take() // the events have been handled, so their text can go
	switch {
	case s.err != nil:
		return false, s.err
	case !s.stream.Done():
		return false, nil
	case s.stream.Broken() != nil:
		return false, errCut
	}
	return true, nil
}

// Read implements dialect.Events.
func (s *eventSource) Read(p *dialect.Progress, e *sse.Event) {
	if s.err != nil || p.Ended || len(e.Data) == 0 {
		return
	}
	var data *rawjson.Object
	if text := string(e.Data); rawjson.IsObject(text) {
		data = rawjson.Parse(text)
	} else if text != dialect.DoneMarker && string(e.Name) != "error" {
		s.err = errGarbled // skipping the event would leave a hole in the answer
		return
	}
	if s.Events.Read(p, e); p.Failure != nil {
		s.err = newProviderError(p.Failure)
		return
	}
	s.err = s.handle(e, data)
}
