package gemini

import (
	"fmt"
	"net/http"
	"regexp"
	"sync"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/rawjson"
)

// loaded matches the phrases that Gemini CLI acts on wherever they stand in a
// message, even in a quotation: it gives up at two, and takes its delay from
// the third.
var loaded = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(capacity) (exceeded)|(limit:) *(0)|(retry) (in)\b`)
})

// Error implements dialect.Dialect. The hint is in the body, because Gemini CLI
// ignores Retry-After.
func (Dialect) Error(p dialect.Problem) []byte {
	type retryInfo struct {
		Type  string `json:"@type"`
		Delay string `json:"retryDelay"`
	}
	type status struct {
		Code    int         `json:"code"`
		Message string      `json:"message"`
		Status  string      `json:"status"`
		Details []retryInfo `json:"details,omitempty"`
	}
	s := status{Code: p.Status, Message: p.Message, Status: statusName(p.Status)}
	if p.RetryAfter > 0 {
		delay := fmt.Sprintf("%ds", p.Seconds())
		s.Message = loaded().ReplaceAllString(p.Message, "$1$3$5-$2$4$6") + " Please retry in " + delay + "."
		s.Details = []retryInfo{{"type.googleapis.com/google.rpc.RetryInfo", delay}}
	}
	return rawjson.Marshal(struct {
		Error status `json:"error"`
	}{s})
}

func statusName(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "UNAUTHENTICATED"
	case http.StatusForbidden:
		return "PERMISSION_DENIED"
	case http.StatusNotFound:
		return "NOT_FOUND"
	case http.StatusTooManyRequests:
		return "RESOURCE_EXHAUSTED"
	case http.StatusGatewayTimeout:
		return "DEADLINE_EXCEEDED"
	}
	if status < http.StatusInternalServerError {
		return "INVALID_ARGUMENT"
	}
	return "UNAVAILABLE"
}
