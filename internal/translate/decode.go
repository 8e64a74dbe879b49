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
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
)

// maxEvent bounds one event of a stream.
const maxEvent = 64 << 20

var (
	errCut     = errors.New("the answer broke off before its end")
	errGarbled = errors.New("the answer is not the JSON of its format")
)

// failure is an error that a provider sent in place of an answer, or within one.
type failure struct{ fault.Fault }

func newFailure(body []byte) failure {
	return failure{fault.Read(fault.Reply{Status: http.StatusOK, Body: body, Model: true}, time.Now())}
}

func (f failure) Error() string {
	if f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden {
		return "the provider refused its key" // in words that may quote too little of the key to be recognised
	}
	return cmp.Or(f.Message, "the provider sent an error")
}

// parseWhole checks an answer that is not a stream.
func parseWhole(f Format, model string, body []byte) (*rawjson.Object, policy.Usage, error) {
	found, text := f.dialect().Answer(model, body), string(bytes.TrimSpace(body))
	switch {
	case found.Cut:
		return nil, found.Usage, errCut
	case found.Failed:
		return nil, found.Usage, newFailure(body)
	case !rawjson.IsObject(text):
		return nil, found.Usage, errGarbled
	}
	return rawjson.Parse(text), found.Usage, nil
}

func decodeWhole(f Format, relay *neutral.Relay, body []byte) error {
	answer, usage, err := parseWhole(f, relay.Model, body)
	if err != nil {
		return err
	}
	if f.codec().Decoder(relay)(answer); relay.Stop == "" {
		return cmp.Or(relay.Err(), errCut)
	}
	return finish(relay, usage)
}

func finish(relay *neutral.Relay, usage policy.Usage) error {
	relay.Usage.Input, relay.Usage.Output = usage.Input, usage.Output
	return relay.Close()
}

// decodeList reads a JSON array of Gemini's chunks.
func decodeList(relay *neutral.Relay, body []byte) error {
	var chunks []json.RawMessage
	if json.Unmarshal(body, &chunks) != nil {
		return errCut
	}
	var events []byte
	for _, chunk := range chunks {
		events = append(events, Gemini.event("", rawjson.Marshal(chunk))...)
	}
	return decodeStream(Gemini, relay, events)
}

func decodeStream(f Format, relay *neutral.Relay, body []byte) error {
	s := newSource(f, bytes.NewReader(body), decoding(f, relay))
	for {
		if done, err := s.step(); err != nil {
			return err
		} else if done {
			return finish(relay, s.progress.Usage)
		}
	}
}

// handler takes an event, and its data if that is JSON.
type handler func(e *sse.Event, data *rawjson.Object) error

func decoding(f Format, relay *neutral.Relay) handler {
	decode := f.codec().Decoder(relay)
	return func(_ *sse.Event, data *rawjson.Object) error {
		if data != nil {
			decode(data)
		}
		return relay.Err()
	}
}

// source is a provider's stream. Its dialect judges how it ends.
type source struct {
	body     io.Reader
	buffer   sse.Buffer
	events   dialect.Events
	progress dialect.Progress
	handle   handler
}

func newSource(f Format, body io.Reader, handle handler) *source {
	r := &http.Request{URL: f.path("model", true)}
	events := f.dialect().Inspect(r, []byte(`{"stream":true}`)).Events
	return &source{body: body, buffer: sse.NewBuffer(events.Framing(), nil), events: events, handle: handle}
}

// step reads once, and handles the events that have arrived. It reports whether
// the answer has come to its proper end.
func (s *source) step() (done bool, err error) {
	readErr := s.buffer.Fill(s.body)
	for e := s.buffer.Next(); e != nil; e = s.buffer.Next() {
		if err := s.event(e); err != nil || s.progress.Ended {
			return err == nil, err
		}
	}
	if s.buffer.Take(); readErr == nil && s.buffer.Len() <= maxEvent {
		return false, nil
	}
	// The last event may lack its blank line, as Google's errors do.
	if last := sse.Parse(s.buffer.Rest()); rawjson.Valid(last.Data) || string(last.Data) == endOfChat {
		if err := s.event(last); err != nil {
			return false, err
		}
	}
	if !s.progress.Whole {
		return false, errCut
	}
	return true, nil
}

const endOfChat = "[DONE]"

func (s *source) event(e *sse.Event) error {
	if len(e.Data) == 0 {
		return nil
	}
	var data *rawjson.Object
	if text := string(e.Data); rawjson.IsObject(text) {
		data = rawjson.Parse(text)
	} else if text != endOfChat && string(e.Name) != "error" {
		return errGarbled // to skip it would leave a hole in the answer
	}
	if s.events.Read(&s.progress, e); s.progress.Failure != nil {
		return newFailure(s.progress.Failure)
	}
	return s.handle(e, data)
}
