package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

// What a [Refusal] matches with [errors.Is].
var (
	ErrOpen         = errors.New("the circuit is open")
	ErrWaitExceeded = errors.New("the wait is too long")
	ErrTooLarge     = errors.New("the request is over a configured limit")
)

// Code is the kind of a Refusal.
type Code uint8

// The codes.
const (
	CircuitOpen  Code = iota + 1 // and the call is not one to wait
	WaitExceeded                 // the call has run out of time, or surely would
	TooLarge                     // the call alone is over a configured limit
	Unreachable                  // the dependency has never answered, and cannot be reached
)

func (c Code) String() string {
	return [...]string{"", "circuit_open", "wait_exceeded", "too_large", "unreachable"}[c]
}

// Refusal is weir's own answer to a call that it will not send, or not again.
type Refusal struct {
	Code       Code
	Dependency string
	// Reason is what the call was waiting for, or would have been.
	Reason policy.Reason
	// RetryAfter is the earliest that coming back could help. Zero means that
	// it will not.
	RetryAfter time.Duration
	// Status and Message are the dependency's last refusal or failure, as far
	// as this process knows them.
	Status  int
	Message string
}

// refusal turns a call away because of v. d.mu must be held.
func (d *Dependency) refusal(code Code, v *policy.Verdict) *Refusal {
	r := &Refusal{Code: code, Dependency: d.name, Reason: v.Reason, Status: v.Status}
	if code == TooLarge {
		r.Message = fmt.Sprintf("%d tokens/%s", d.policy.Limits.Tokens.N, words.Period(d.policy.Limits.Tokens.Per))
		return r
	}
	if v.Reason != policy.Turn && v.Reason != policy.Held {
		r.Message = d.lastMessage
	}
	r.RetryAfter = max(v.AtLeast, v.Wait, v.Gap)
	if v.AtLeast == 0 && v.Reason.Open() && v.Reason != policy.Held { // A canary is out.
		r.RetryAfter = min(d.policy.Breaker.Cooldown, time.Second)
	}
	return r
}

func (r *Refusal) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "weir: %s ", r.Dependency)
	switch {
	case r.Code == TooLarge:
		return b.String() + "is limited to " + r.Message + ", and this request alone needs more"
	case r.Code == Unreachable:
		return b.String() + "has never answered and cannot be reached; check its URL: " + r.Message
	case r.Reason == policy.Held && r.RetryAfter > policy.Forever/2:
		return b.String() + "was tripped by hand, and stays so until it is reset"
	case r.Reason == policy.Held:
		b.WriteString("was tripped by hand")
	case r.Reason == policy.Quota:
		b.WriteString("has no credit or quota left")
	case r.Code == CircuitOpen:
		b.WriteString("is failing, so its circuit is open")
	default:
		fmt.Fprintf(&b, "would keep this call waiting too long, for %v", r.Reason)
	}
	fmt.Fprintf(&b, "; try again in %s", words.ExactDuration(roundUp(r.RetryAfter)))
	switch {
	case r.Message != "":
		fmt.Fprintf(&b, " (it said: %s)", r.Message)
	case r.Status != 0:
		fmt.Fprintf(&b, " (it answered %d)", r.Status)
	}
	return b.String()
}

// Is reports whether target is one of this package's errors, and describes r.
func (r *Refusal) Is(target error) bool {
	return target == ErrOpen && r.Reason.Open() ||
		target == ErrWaitExceeded && r.Code == WaitExceeded ||
		target == ErrTooLarge && r.Code == TooLarge
}

func roundUp(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }
