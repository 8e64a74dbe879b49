package weirtest

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Each provider puts a problem into words of its own.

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
