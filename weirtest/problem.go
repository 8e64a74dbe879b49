package weirtest

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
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

// openAIErrors words errors as both of OpenAI's APIs do.
type openAIErrors struct{}

func (openAIErrors) failure(p problem) string {
	kind, code := "invalid_request_error", "null"
	switch {
	case p.cause == noCredit:
		kind, code = "insufficient_quota", `"insufficient_quota"`
		p.message = "You exceeded your current quota, please check your plan and billing details."
	case p.cause == overflow:
		code = `"context_length_exceeded"`
		p.message = "Your input exceeds the context window of this model. Please adjust your input and try again."
	case p.status == http.StatusTooManyRequests:
		kind, code = "requests", `"rate_limit_exceeded"`
		if p.limit != nil && p.limit.Unit.isTokens() {
			kind = "tokens"
		}
	case p.status == http.StatusUnauthorized:
		code = `"invalid_api_key"`
	case p.status == http.StatusServiceUnavailable:
		kind, code = "server_error", `"server_is_overloaded"`
	case p.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return fmt.Sprintf(`{"error":{"message":%s,"type":"%s","param":null,"code":%s}}`,
		quote(p.text("Please try again in %s.")), kind, code)
}

// anthropicErrors words errors as Anthropic does.
type anthropicErrors struct{}

func (e anthropicErrors) failure(p problem) string {
	switch p.cause {
	case noCredit:
		p.message = "Your credit balance is too low to access the Anthropic API."
	case overflow:
		p.message = "prompt is too long: 214000 tokens > 200000 maximum"
	case general:
	}
	return fmt.Sprintf(`{"type":"error","error":{"type":"%s","message":%s},"request_id":"req_weirtest"}`,
		e.kind(p.statusIn(Messages)), quote(p.text("Please try again in %s.")))
}

func (anthropicErrors) kind(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "authentication_error"
	case http.StatusPaymentRequired:
		return "billing_error"
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusNotFound:
		return "not_found_error"
	case http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case http.StatusTooManyRequests:
		return "rate_limit_error"
	case http.StatusGatewayTimeout:
		return "timeout_error"
	case statusOverloaded:
		return "overloaded_error"
	}
	if status >= http.StatusInternalServerError {
		return "api_error"
	}
	return "invalid_request_error"
}

// googleErrors words errors as the Gemini API does.
type googleErrors struct{}

func (e googleErrors) failure(p problem) string {
	switch p.cause {
	case noCredit:
		p.message = "Your prepayment credits are depleted."
	case overflow:
		p.message = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
	case general:
	}
	var details []string
	if p.limit != nil && !p.limit.Silent {
		p.message = "You exceeded your current quota, please check your plan and billing details."
		details = append(details, e.quotaFailure(*p.limit))
	}
	if p.hint&InBody != 0 { // Google rounds this one down
		details = append(details, fmt.Sprintf(`{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"%ds"}`, p.wait/time.Second))
	}
	return fmt.Sprintf(`{"error":{"code":%d,"message":%s,"status":"%s","details":%s}}`,
		p.status, quote(p.text("Please retry in %s.")), e.kind(p.status), list(details))
}

func (googleErrors) quotaFailure(l Limit) string {
	id, metric := "GenerateRequests", "generate_requests"
	if l.Unit.isTokens() {
		id, metric = "GenerateContentInputTokens", "generate_content_input_token_count"
	}
	period, n := "Minute", l.perMinute()
	if l.Per >= 24*time.Hour {
		period, n = "Day", l.N
	}
	return fmt.Sprintf(`{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaMetric":`+
		`"generativelanguage.googleapis.com/%s_per_%s","quotaId":"%sPerModelPer%s","quotaValue":"%d"}]}`,
		metric, strings.ToLower(period), id, period, n)
}

func (googleErrors) kind(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "UNAUTHENTICATED"
	case http.StatusForbidden:
		return "PERMISSION_DENIED"
	case http.StatusNotFound:
		return "NOT_FOUND"
	case http.StatusPaymentRequired, http.StatusTooManyRequests:
		return "RESOURCE_EXHAUSTED"
	case http.StatusServiceUnavailable, statusOverloaded:
		return "UNAVAILABLE"
	case http.StatusGatewayTimeout:
		return "DEADLINE_EXCEEDED"
	}
	if status >= http.StatusInternalServerError {
		return "INTERNAL"
	}
	return "INVALID_ARGUMENT"
}
