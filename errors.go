package weir

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// Errors that weir itself ends a call with. Test for them with [errors.Is].
var (
	// ErrOpen means that the circuit is open. [RetryAfter] says when to come back.
	ErrOpen = errOpen
	// ErrWaitExceeded means that the call has waited for as long as its policy
	// or its context allows, or surely would.
	ErrWaitExceeded = errWaitExceeded
	// ErrClosed means that the [Weir] has been closed.
	ErrClosed = errClosed
)

// The engine makes the errors above. These names keep it out of their documentation.
var errOpen, errWaitExceeded, errClosed = engine.ErrOpen, engine.ErrWaitExceeded, engine.ErrClosed

// RetryAfter returns how long to wait before making again a call that weir
// refused with err, or that was throttled with a wait. It reports false for any
// other error.
func RetryAfter(err error) (time.Duration, bool) {
	if r, ok := errors.AsType[*engine.Refusal](err); ok {
		return r.RetryAfter, r.RetryAfter > 0
	}
	if m, ok := errors.AsType[*marked](err); ok {
		return m.wait, m.wait > 0
	}
	return 0, false
}

// MarkThrottled marks err as a refusal for going too fast. The call is retried
// after wait, during which no process calls the dependency, and the pace slows.
// A wait of zero means that the dependency gave none.
func MarkThrottled(err error, wait time.Duration) error { return mark(err, Throttled, wait) }

// MarkTransient marks err as a passing failure, after which the function is safe
// to run again. It counts toward opening the circuit, and the call is retried.
func MarkTransient(err error) error { return mark(err, Unavailable, 0) }

// MarkSpent marks err as a quota or credit that has run out, and that returns
// after reset. The circuit opens, with one canary a minute. A reset of zero
// means that it is unknown.
func MarkSpent(err error, reset time.Duration) error { return mark(err, Spent, reset) }

// MarkCallersFault marks err as the fault of the request. It is returned at once,
// and says nothing about the dependency.
func MarkCallersFault(err error) error { return mark(err, CallersFault, 0) }

// marked is an error whose outcome is known. It reads as the error within.
type marked struct {
	error
	outcome Outcome
	wait    time.Duration
}

func (m *marked) Unwrap() error { return m.error }

// mark leaves nil as it is, so that a function can mark whatever it returns.
func mark(err error, o Outcome, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return &marked{err, o, min(max(wait, 0), Forever)}
}

// classify returns what the error of a function run under ctx says about its dependency.
func classify(ctx context.Context, err error) engine.Reply {
	if err == nil {
		return engine.Reply{}
	}
	res := policy.Result{Outcome: policy.Failed, Timeout: errors.Is(err, context.DeadlineExceeded)}
	if errors.Is(ctx.Err(), context.Canceled) {
		res = policy.Result{Outcome: policy.CallersFault}
	} else if m, ok := errors.AsType[*marked](err); ok {
		res = policy.Result{Outcome: policy.Outcome(m.outcome), Hint: m.wait}
	}
	return engine.Reply{Result: res}
}
