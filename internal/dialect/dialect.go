// Package dialect says what weir needs to know of a wire format. Each format
// is a package below this one, beside the small packages that they share.
//
// Nothing here does I/O or changes a body: requests and replies are only read.
package dialect

import (
	"encoding/json"
	"math/bits"
	"net/http"
	"time"

	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/policy"
)

// Dialect is one wire format. Its methods are safe for concurrent use.
type Dialect interface {
	// Kind says what a POST to path asks for.
	Kind(path string) Kind
	// Inspect reads a request. The body is decompressed, and is nil unless the
	// request's kind has a model or it is a small one to an HTTP tool.
	Inspect(r *http.Request, body []byte) Request
	// Answer reads the decompressed body of a 2xx reply that is not a stream.
	Answer(model string, body []byte) Answer
	// Authorize adds key to a request that has no credential.
	Authorize(r *http.Request, key string)
	// Error returns p as the JSON body of a reply.
	Error(p Problem) []byte
}

// Kind is what a request asks for.
type Kind uint8

// The kinds. All but Other change nothing, so they are safe to repeat.
const (
	Other      Kind = iota // follows the rules of HTTP
	Count                  // counts tokens, under limits apart from the model's
	Embedding              // runs a model, which no other can stand in for
	Generation             // asks a model for an answer
)

// HasModel reports whether requests of this kind draw on a model's limits.
func (k Kind) HasModel() bool { return k >= Embedding }

// Request is what a dialect found in a request.
type Request struct {
	// Model is the model, or whatever else has limits of its own.
	Model string
	// Account is an id that outlasts the credential, if the request has one.
	Account string
	Size    policy.Size

	// Stateful marks a generation that has the provider run or change something
	// besides, and so is not safe to repeat.
	Stateful bool
	// Read marks a request to a tool that changes nothing, whatever its method.
	Read bool
	// Document says that the answer is one JSON value, for Dialect.Answer.
	Document bool
	// Events is set if the answer is a stream of events.
	Events Events
}

// Answer is what a dialect found in a 2xx body.
type Answer struct {
	Usage policy.Usage
	// Failed says that the body is an error, whatever the status claims.
	Failed bool
	// Cut says that the body stops short of its end.
	Cut bool
}

// Events is the format of one request's streamed answer.
type Events interface {
	// Framing is how the events are delimited.
	Framing() sse.Framing
	// Read adds what e says to p. It keeps no reference to e.
	Read(p *Progress, e *sse.Event)
	// Ping returns an event that says nothing, or "" if the format has none.
	Ping() string
	// Error returns the events that end a stream with p, in a form that the
	// official SDKs raise.
	Error(p Problem) []byte
}

// Progress is how far a stream has come.
type Progress struct {
	// Content says that there is something for the caller to see.
	Content bool
	// Whole says that the answer is complete, though usage may follow.
	Whole bool
	// Ended says that the format's last event has come.
	Ended bool
	// Failure is the JSON of the error that the provider sent, if it did.
	Failure []byte
	Usage   policy.Usage
	// Head and Tail are text that events are likely to begin and end with, and that is
	// known to say nothing. In Chat Completions they are nearly all of each.
	Head, Tail []byte

	finished uint64 // a bit for each choice
}

// Finish notes that one of a request's n choices is complete. The answer is
// whole once they all are.
func (p *Progress) Finish(choice, n int) {
	p.finished |= 1 << (uint(choice) % 64)
	p.Content = true
	p.Whole = bits.OnesCount64(p.finished) >= min(n, 64)
}

// Fail notes that the provider sent the error in data.
func (p *Progress) Fail(data []byte) {
	p.Failure = append([]byte{}, data...)
}

// Problem is an error that weir writes for a caller.
type Problem struct {
	// Status is the HTTP status that it has, or would have outside a stream.
	Status int
	// Code names it for programs.
	Code string
	// Message says what happened, for people.
	Message string
	// RetryAfter is when to come back, in whole seconds. Zero means no advice.
	RetryAfter time.Duration
}

// Seconds returns RetryAfter as a number of seconds.
func (p Problem) Seconds() int { return int(p.RetryAfter / time.Second) }

// JSON encodes a value that is made only of strings, numbers and structs.
func JSON(v any) []byte {
	data, _ := json.Marshal(v) // such values always encode
	return data
}
