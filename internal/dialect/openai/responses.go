package openai

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/rawjson"
)

// responses is a stream of the Responses API.
type responses struct {
	// officialSDK says that the caller may be one of the SDKs' stream helpers,
	// which insist that the first event be response.created.
	officialSDK bool
}

func (responses) Framing() sse.Framing { return sse.Blocks }

func (responses) Read(p *dialect.Progress, e *sse.Event) {
	switch kind := dialect.EventType(e); string(kind) {
	case "response.completed", "response.incomplete", "response.done":
		p.Usage = readUsage(gjson.GetBytes(e.Data, "response.usage"))
		p.Whole, p.Ended = true, true
	case "response.failed":
		p.Usage = readUsage(gjson.GetBytes(e.Data, "response.usage"))
		// Azure may leave the error null here, and give it in an event of its own.
		if p.Failure == nil || gjson.GetBytes(e.Data, "response.error").IsObject() {
			p.Fail(e.Data)
		}
	case "error":
		p.Fail(e.Data)
	case "":
		if rawjson.NonEmpty(gjson.GetBytes(e.Data, "error")) {
			p.Fail(e.Data)
		}
	case "response.created", "response.queued", "response.in_progress", "response.metadata",
		"response.output_item.added", "response.content_part.added", "response.reasoning_summary_part.added":
	case "response.output_item.done":
		// Reasoning that has shown no summary has shown the caller nothing.
		p.Content = p.Content || gjson.GetBytes(e.Data, "item.type").Str != "reasoning"
	default:
		p.Content = p.Content || bytes.HasPrefix(kind, []byte("response."))
	}
}

func (r responses) Ping() string {
	if r.officialSDK {
		return comment
	}
	return "event: keepalive\n" + `data: {"type":"keepalive"}` + "\n\n" // Codex does not count comments
}

// Error returns two events. The SDKs raise only the first, and only because of
// its nested error. Codex reads only the second.
func (responses) Error(p dialect.Problem) []byte {
	e := newError(p)
	type failure struct {
		Object string   `json:"object"`
		Status string   `json:"status"`
		Error  apiError `json:"error"`
	}
	failed := failure{"response", "failed", e}
	if p.RetryAfter > 0 {
		// Only under this code, and in these words, does Codex take a hint.
		failed.Error.Code = "rate_limit_exceeded"
		failed.Error.Message = fmt.Sprintf("Please try again in %ds. %s", p.Seconds(), p.Message)
	} else if p.Status >= http.StatusInternalServerError {
		failed.Error.Code = "server_error"
	}
	return append(
		sse.Format("error", rawjson.Marshal(struct {
			Type    string   `json:"type"`
			Code    string   `json:"code"`
			Message string   `json:"message"`
			Error   apiError `json:"error"`
		}{"error", e.Code, e.Message, e})),
		sse.Format("response.failed", rawjson.Marshal(struct {
			Type     string  `json:"type"`
			Response failure `json:"response"`
		}{"response.failed", failed}))...)
}
