package weirtest

import (
	"fmt"
	"net/http"
	"strings"
)

// A sideEndpoint answers a request that generates nothing.
type sideEndpoint func(*Request) (status int, body string)

func countTokens(r *Request) (int, string) {
	field := "input_tokens"
	if r.Dialect == Gemini {
		field = "totalTokens"
	}
	return http.StatusOK, fmt.Sprintf(`{"%s":%d}`, field, r.InputTokens)
}

// declineUpgrade gives the status on which Codex drops WebSocket for HTTP.
func declineUpgrade(r *Request) (int, string) {
	p := problem{status: http.StatusUpgradeRequired, message: "WebSocket is not served here."}
	return p.status, wireOf(r.Dialect).failure(p)
}

// hello answers the check that Claude Code makes as it starts.
func hello(*Request) (int, string) { return http.StatusOK, `{"message":"hello"}` }

// listDialect tells whose list of models is wanted: all three share the path.
func listDialect(r *http.Request) Dialect {
	switch {
	case r.Header.Get("Anthropic-Version") != "":
		return Messages
	case r.Header.Get("X-Goog-Api-Key") != "", strings.HasSuffix(r.URL.Path, "/v1beta/models"):
		return Gemini
	}
	return Chat
}

// listModels names one model, though a call may ask for any.
func listModels(r *Request) (int, string) {
	switch r.Dialect {
	case Messages:
		return http.StatusOK, `{"data":[{"type":"model","id":"weirtest","display_name":"weirtest",` +
			`"created_at":"2026-01-01T00:00:00Z"}],"has_more":false,"first_id":"weirtest","last_id":"weirtest"}`
	case Gemini:
		return http.StatusOK, `{"models":[{"name":"models/weirtest","displayName":"weirtest",` +
			`"supportedGenerationMethods":["generateContent","countTokens"]}]}`
	default:
		return http.StatusOK, `{"object":"list","data":[{"id":"weirtest","object":"model",` +
			`"created":1767225600,"owned_by":"system"}]}`
	}
}
