package mcp

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

// The errors of an exchange are fit to show: none quotes a command, a URL or a
// server. Any but those below means that the request may have been carried out.

// unsentError is why a request never reached its server.
type unsentError struct {
	cause error
	// broken says that the connection is of no further use.
	broken bool
	// retryAt is when the server is next started, if that is known.
	retryAt time.Time
}

func (e *unsentError) Error() string { return e.cause.Error() }

// timeoutError is a silence that went on too long.
type timeoutError time.Duration

func (e timeoutError) Error() string {
	return "it was silent for " + words.Duration(time.Duration(e)) + ", which is weir's timeout for it"
}

// statusError is an HTTP error from a remote server.
type statusError struct {
	policy.Result
	// body is the JSON-RPC error that came with it, if one did.
	body *jsonrpc.Error
}

func (e *statusError) Error() string {
	return fmt.Sprintf("its server answered HTTP %d %s", e.Status, http.StatusText(e.Status))
}

// failure reads the error of an exchange.
func failure(err error) engine.Reply {
	reply := engine.Reply{Result: policy.Result{Outcome: policy.Failed}, Message: err.Error()}
	if status, ok := errors.AsType[*statusError](err); ok {
		reply.Result = status.Result
	} else if _, ok := errors.AsType[*unsentError](err); ok {
		reply.Outcome = policy.Unavailable
	}
	reply.Final = reply.Final || errors.Is(err, errNotMCP)
	_, reply.Timeout = errors.AsType[timeoutError](err)
	return reply
}

// rootCause returns err without the wrappers that name a path or an address.
func rootCause(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(lookup.Err)
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause
	}
	return err
}
