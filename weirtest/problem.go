package weirtest

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// statusOverloaded is Anthropic's own status for an overload.
const statusOverloaded = 529

// A Hint is a set of ways in which a refusal says when to come back. Combine
// them with |.
type Hint uint8

// The forms of hint.
const (
	NoHint             Hint = 0
	RetryAfter         Hint = 1 << iota // Retry-After in whole seconds, rounded up
	RetryAfterFraction                  // Retry-After: 1.5
	RetryAfterDate                      // Retry-After as an HTTP date
	RetryAfterUnix                      // Retry-After as a Unix time
	RetryAfterMs                        // Retry-After-Ms
	InBody                              // in the message, and in Gemini's RetryInfo
)

// A problem is an error, before any dialect has put it into words.
type problem struct {
	status  int
	cause   cause
	message string // empty for the usual words
	hint    Hint
	wait    time.Duration
	limit   *Limit // that refused the call, if one did
}

// A cause tells apart the errors that share a status.
type cause int

const (
	general cause = iota
	noCredit
	overflow
)

// statusIn is the status that a dialect gives the problem. They disagree on
// spent credit.
func (p problem) statusIn(d Dialect) int {
	switch {
	case p.cause == noCredit && d == Messages:
		return http.StatusBadRequest
	case p.cause == noCredit && (d == Chat || d == Responses):
		return http.StatusTooManyRequests
	}
	return p.status
}

func (p problem) setHint(h http.Header) {
	at := time.Now().Add(p.wait + time.Second - 1) // both forms drop the fraction
	switch {
	case p.hint&RetryAfter != 0:
		h.Set("Retry-After", strconv.Itoa(wholeSeconds(p.wait)))
	case p.hint&RetryAfterFraction != 0:
		h.Set("Retry-After", strconv.FormatFloat(p.wait.Seconds(), 'f', -1, 64))
	case p.hint&RetryAfterDate != 0:
		h.Set("Retry-After", at.UTC().Format(http.TimeFormat))
	case p.hint&RetryAfterUnix != 0:
		h.Set("Retry-After", strconv.FormatInt(at.Unix(), 10))
	}
	if p.hint&RetryAfterMs != 0 {
		h.Set("Retry-After-Ms", strconv.FormatInt(wholeMs(p.wait).Milliseconds(), 10))
	}
}

func wholeSeconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

func wholeMs(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1).Truncate(time.Millisecond)
}

// text is the message, followed by the hint in the given form if one is due.
func (p problem) text(hintForm string) string {
	text := cmp.Or(p.message, p.usualWords())
	if p.hint&InBody != 0 {
		text += " " + fmt.Sprintf(hintForm, fmt.Sprintf("%gs", wholeMs(p.wait).Seconds()))
	}
	return text
}

func (p problem) usualWords() string {
	switch p.status {
	case http.StatusTooManyRequests:
		return "Rate limit reached."
	case http.StatusInternalServerError:
		return "The server had an error while processing your request."
	case http.StatusServiceUnavailable:
		return "The model is overloaded. Please try again later."
	case statusOverloaded:
		return "Overloaded"
	}
	return cmp.Or(http.StatusText(p.status), "Error")
}
