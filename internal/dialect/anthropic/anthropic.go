// Package anthropic holds all that is particular to Anthropic's Messages API. This
// file reads calls as they pass through; the others translate them.
package anthropic

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/rawjson"
)

// attachmentTokens is about what an image costs once it has been scaled to fit.
const attachmentTokens = 1600

// Dialect implements dialect.Dialect.
type Dialect struct{}

// Kind implements dialect.Dialect.
func (Dialect) Kind(path string) dialect.Kind {
	switch {
	case strings.HasSuffix(path, "/messages/count_tokens"):
		return dialect.Count
	case strings.HasSuffix(path, "/v1/messages"), path == "/messages":
		return dialect.Generation
	}
	return dialect.Other
}

// Inspect implements dialect.Dialect.
func (Dialect) Inspect(r *http.Request, body []byte) dialect.Request {
	var req dialect.Request
	if body == nil {
		return req
	}
	streamed := false
	contents := dialect.ScanRequest(body, attachmentTokens, func(key, value []byte) {
		switch string(key) {
		case "model":
			req.Model = gjson.ParseBytes(value).Str
		case "stream":
			streamed = string(value) == "true"
		case "max_tokens":
			req.Size.MaxOutput = rawjson.Count(gjson.ParseBytes(value))
		case "mcp_servers": // the provider calls their tools
			req.Stateful = req.Stateful || rawjson.NonEmpty(gjson.ParseBytes(value))
		case "container": // code runs in it, and one with an id keeps its files
			container := gjson.ParseBytes(value)
			req.Stateful = req.Stateful || container.Str != "" || container.Get("id").Str != ""
		case "metadata":
			req.Account = subscriber(r.Header, value)
		}
	})
	req.Size.Text, req.Size.Media, req.Prompt = contents.Text, contents.Media, contents.Prompt
	if req.Document = !streamed; streamed {
		req.Events = events{req.Model}
	}
	return req
}

// subscriber returns the account that Claude Code names in its metadata when it
// uses a subscription. A subscription's token changes at every refresh, so the
// token cannot identify the account.
func subscriber(h http.Header, metadata []byte) string {
	if !strings.HasPrefix(h.Get("Authorization"), "Bearer sk-ant-oat") {
		return ""
	}
	return gjson.Get(gjson.GetBytes(metadata, "user_id").Str, "account_uuid").Str
}

// Answer implements dialect.Dialect.
func (Dialect) Answer(model string, body []byte) dialect.Answer {
	var usage policy.Usage
	a := dialect.ScanAnswer(body, func(key, value []byte) {
		if string(key) == "usage" {
			usage = addUsage(usage, model, gjson.ParseBytes(value))
		}
	})
	a.Usage = usage
	return a
}

// addUsage updates u from a "usage" object. A stream sends several. Each gives
// totals so far, and later ones may leave the input out.
func addUsage(u policy.Usage, model string, counts gjson.Result) policy.Usage {
	var input, cached int
	counts.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "input_tokens", "cache_creation_input_tokens":
			input += rawjson.Count(value)
		case "cache_read_input_tokens":
			cached = rawjson.Count(value)
		case "output_tokens":
			u.Output = max(u.Output, rawjson.Count(value))
		}
		return true
	})
	u.Input, u.Cached = max(u.Input, input+cached), max(u.Cached, cached)
	if !strings.Contains(model, "3-5-haiku") { // the only model whose cache reads count against its limits
		u.Free = max(u.Free, cached)
	}
	return u
}

// Authorize implements dialect.Dialect.
func (Dialect) Authorize(r *http.Request, key string) { r.Header.Set("X-Api-Key", key) }

// Error implements dialect.Dialect.
func (Dialect) Error(p dialect.Problem) []byte {
	type detail struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	}
	return rawjson.Marshal(struct {
		Type  string `json:"type"`
		Error detail `json:"error"`
	}{"error", detail{errorType(p.Status), p.Message}})
}

// errorType returns Anthropic's type of error for a status. It never returns
// overloaded_error, because after three of those Claude Code gives up or changes
// its model.
func errorType(status int) string {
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
	}
	if status < http.StatusInternalServerError {
		return "invalid_request_error"
	}
	return "api_error"
}

// events implements dialect.Events for Messages.
type events struct{ model string }

func (events) Framing() sse.Framing { return sse.Blocks }

func (m events) Read(p *dialect.Progress, e *sse.Event) {
	switch string(dialect.EventType(e)) {
	case "message_start":
		p.Usage = addUsage(p.Usage, m.model, gjson.GetBytes(e.Data, "message.usage"))
	case "content_block_start":
		p.Content = p.Content || gjson.GetBytes(e.Data, "content_block.text").Str != ""
	case "content_block_delta", "content_block_stop":
		p.Content = true
	case "message_delta":
		p.Usage = addUsage(p.Usage, m.model, gjson.GetBytes(e.Data, "usage"))
	case "message_stop":
		p.Whole, p.Ended = true, true
	case "error":
		p.Fail(e.Data)
	}
}

func (events) Ping() string { return "event: ping\n" + `data: {"type": "ping"}` + "\n\n" }

func (events) Error(p dialect.Problem) []byte { return sse.Format("error", Dialect{}.Error(p)) }
