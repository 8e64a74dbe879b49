// Package dialect says what weir needs to know of a wire format. Each format
// is a package below this one, beside the small packages that they share.
//
// Nothing here does I/O or changes a body: requests and replies are only read.
package dialect

import (
	"net/http"
	"time"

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

// The places where a request may carry its credential.
var (
	// KeyHeaders are in canonical form.
	KeyHeaders = [...]string{
		"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key", "X-Subscription-Token", "Private-Token",
	}
	// KeyParameters are names in a URL's query.
	KeyParameters = [...]string{"key", "api_key", "apikey", "access_token"}
)
