package translate

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// pingAfter is how long the caller goes without an event before it is sent a ping.
// That happens while the target sends only what has no translation, such as its
// reasoning or its own pings.
const pingAfter = 5 * time.Second

// Stream returns the target's stream in the caller's format. Each event is
// passed on as it arrives. A stream that breaks off, or that cannot be
// translated, ends in the caller's error event. The reason that it gives passes
// through redact, since the target's words may quote its key.
func (t *Translation) Stream(body io.Reader, redact func(string) string) io.Reader {
	s := &translatedStream{caller: t.call.events, model: t.target.Model, redact: redact, lastSent: time.Now()}
	to, codec := t.caller(), t.call.format.Codec
	if t.SameFormat {
		// The caller's own Events knows how many choices the request asked for.
		s.source = newEventSource(t.call.events, body, s.editEvents(t.format, codec.AnswerEditor(to)))
		s.finish = func() error { return nil }
		return s
	}
	out := t.assembler(codec.Encoder(&s.out, to), to)
	s.source = newEventSource(t.format.Events, body, decodeEvents(t.format, out))
	s.finish = func() error { return finish(out, s.source.stream.Usage) }
	return s
}

// translatedStream is the reader that Translation.Stream returns.
type translatedStream struct {
	source *eventSource
	finish func() error // ends an answer that arrived whole
	caller dialect.Events
	model  string
	redact func(string) string

	out      bytes.Buffer // translated, and not yet read
	lastSent time.Time
	ended    bool
}

func (s *translatedStream) Read(p []byte) (int, error) {
	for s.out.Len() == 0 && !s.ended {
		done, err := s.source.step()
		if done {
			err = s.finish()
		}
		switch s.ended = done || err != nil; {
		case err != nil:
			s.out.Write(s.caller.Error(s.problem(err)))
		case s.out.Len() == 0 && !done && time.Since(s.lastSent) >= pingAfter:
			s.out.WriteString(s.caller.Ping())
		}
	}
	s.lastSent = time.Now()
	return s.out.Read(p)
}

// problem returns the error that ends the caller's stream. It keeps the status of
// a provider's 429 or 5xx, but never its code: an agent that saw a fallback's
// context overflow would discard its own history.
func (s *translatedStream) problem(err error) dialect.Problem {
	p := dialect.Problem{Status: http.StatusBadGateway, Code: "fallback_failed", Message: "weir: the fallback " + s.model + " failed: " + s.redact(err.Error())}
	if f, ok := errors.AsType[providerError](err); ok && (f.Status == http.StatusTooManyRequests || f.Status >= http.StatusInternalServerError) {
		p.Status = f.Status
	}
	p.Message = strings.TrimSuffix(p.Message, ".") + ". Try again later." // opencode retries only if it sees these words
	return p
}

// editEvents returns a handler that passes on what keep leaves of each event.
func (s *translatedStream) editEvents(f *neutral.Format, keep func(*rawjson.Object) bool) eventHandler {
	return func(e *sse.Event, data *rawjson.Object) error {
		line := e.Data
		if data != nil {
			if !keep(data) {
				return nil
			}
			line = data.Bytes()
		}
		if bytes.ContainsAny(line, "\r\n") {
			line = []byte(gjson.GetBytes(line, "@ugly").Raw)
		}
		s.out.Write(f.FormatEvent(string(e.Name), line))
		return nil
	}
}
