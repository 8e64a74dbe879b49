package sse

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"iter"
	"slices"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
)

// IsBinary reports whether f is AWS's event stream, and not text.
func (f Framing) IsBinary() bool { return f == Frames || f == Chunks }

// chunk is the payload of a frame named "chunk".
type chunk struct {
	Bytes []byte `json:"bytes"`
}

// nextFrame is Next for AWS's event stream. A frame begins with its own length.
func (b *Buffer) nextFrame() *Event {
	const shortest = 16 // the lengths and checksums of an empty frame
	rest := b.Rest()
	if len(rest) < shortest {
		return nil
	}
	size := max(int64(binary.BigEndian.Uint32(rest)), shortest)
	if int64(len(rest)) < size {
		return nil
	}
	b.event.parseFrame(rest[:size])
	b.whole += int(size)
	b.line, b.searched = b.whole, b.whole
	return &b.event
}

// parseFrame reads one frame. An exception, or a frame that is damaged, becomes an
// event named "error" whose data is an error in the usual shape.
func (e *Event) parseFrame(frame []byte) {
	m, err := eventstream.NewDecoder().Decode(bytes.NewReader(frame), nil)
	header := func(name string) string {
		if value := m.Headers.Get(name); value != nil {
			return value.String()
		}
		return ""
	}
	*e = Event{Name: []byte(header(":event-type")), Data: m.Payload}
	switch {
	case err != nil:
		e.setError("", "a frame of the stream is damaged")
	case header(":message-type") == "exception":
		e.setError(header(":exception-type"), cmp.Or(gjson.GetBytes(m.Payload, "message").Str, gjson.GetBytes(m.Payload, "Message").Str))
	case header(":message-type") == "error":
		e.setError(header(":error-code"), header(":error-message"))
	case string(e.Name) == "chunk":
		var c chunk
		if err := json.Unmarshal(m.Payload, &c); err != nil {
			e.setError("", "a chunk of the stream is damaged")
			return
		}
		e.Name, e.Data = nil, c.Bytes
	}
}

func (e *Event) setError(kind, message string) {
	data := gjson.AppendJSONString([]byte(`{"error":{"type":`), kind)
	data = gjson.AppendJSONString(append(data, `,"message":`...), message)
	e.Name, e.Data = []byte("error"), slices.Concat(data, []byte("}}"))
}

// Exception returns the frame that ends an AWS event stream in an error.
func Exception(kind string, payload []byte) []byte {
	var w bytes.Buffer
	writeFrame(&w, "exception", kind, payload)
	return w.Bytes()
}

// Reframe returns whole server-sent events in the framing f. Only a binary framing
// changes them.
func (f Framing) Reframe(events []byte) []byte {
	if !f.IsBinary() {
		return events
	}
	var w bytes.Buffer
	for e := range All(events) {
		switch {
		case len(e.Data) == 0:
		case f == Chunks:
			payload, _ := json.Marshal(chunk{e.Data}) // Bytes always encode.
			writeFrame(&w, "event", "chunk", payload)
		default:
			writeFrame(&w, "event", string(e.Name), e.Data)
		}
	}
	return w.Bytes()
}

// All yields the whole server-sent events in text.
func All(text []byte) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		b := Buffer{buf: text}
		for e := b.Next(); e != nil && yield(e); {
			e = b.Next()
		}
	}
}

func writeFrame(w *bytes.Buffer, messageType, name string, payload []byte) {
	m := eventstream.Message{Payload: payload}
	m.Headers.Set(":"+messageType+"-type", eventstream.StringValue(name))
	m.Headers.Set(":content-type", eventstream.StringValue("application/json"))
	m.Headers.Set(":message-type", eventstream.StringValue(messageType))
	_ = eventstream.NewEncoder().Encode(w, m) // The headers are short, and a Buffer takes any write.
}
