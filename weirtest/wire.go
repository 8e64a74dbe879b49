package weirtest

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// A wire reads and writes one dialect, and each has a file of its own. Replies
// are written as text rather than encoded from types, so that they are easy to
// compare with recorded ones.
type wire interface {
	// read fills in what is particular to the dialect.
	read(req *Request, body gjson.Result)
	// check reports to v what the real provider would refuse.
	check(v *validator, body gjson.Result)
	// whole is the body of an answer that is not streamed.
	whole(r *reply) string
	// stream is the events of one that is.
	stream(r *reply) []event
	// failure is the body of an error.
	failure(p problem) string
	// streamFailure is the event that reports an overload inside a 200.
	streamFailure(r *reply) string
}

// An event is one piece of a body, as it goes on the wire.
type event struct {
	text    string
	content bool // it holds some of the answer
}

func wireOf(d Dialect) wire {
	switch d {
	case Chat:
		return chatWire{}
	case Responses:
		return responsesWire{}
	case Messages:
		return messagesWire{}
	case Gemini:
		return geminiWire{}
	case Converse:
		return converseWire{}
	default:
		return plainWire{}
	}
}

// typedEvent writes a server-sent event whose name is repeated as its data's
// type. Each of fields is JSON of the form "key":value.
func typedEvent(name string, fields ...string) string {
	fields = append([]string{`"type":` + quote(name)}, fields...)
	return fmt.Sprintf("event: %s\ndata: {%s}\n\n", name, strings.Join(fields, ","))
}

// oneLine removes the line breaks that would end an event's data early. In JSON
// they can only be white space.
func oneLine(json string) string { return strings.NewReplacer("\n", " ", "\r", " ").Replace(json) }

// plainWire is a service that is not a model. It never streams.
type plainWire struct{}

func (plainWire) read(*Request, gjson.Result)    {}
func (plainWire) check(*validator, gjson.Result) {}
func (plainWire) whole(r *reply) string          { return r.text }
func (plainWire) stream(*reply) []event          { return nil }
func (plainWire) streamFailure(*reply) string    { return "" }

func (plainWire) failure(p problem) string {
	return fmt.Sprintf(`{"message":%s}`, quote(p.text("Retry in %s.")))
}

// quote writes s as a JSON string.
func quote(s string) string {
	b, _ := json.Marshal(s) // a string always encodes
	return string(b)
}

// list writes JSON values as an array.
func list(values []string) string { return "[" + strings.Join(values, ",") + "]" }
