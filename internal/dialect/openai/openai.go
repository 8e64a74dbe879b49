// Package openai holds all that is particular to Chat Completions and Responses,
// as OpenAI and the many compatible servers speak them. It also reads Ollama's own
// API. This file and stream.go read calls as they pass through; the others
// translate them.
package openai

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/rawjson"
)

// attachmentTokens is what a large image costs in high detail.
const attachmentTokens = 765

// Dialect implements dialect.Dialect.
type Dialect struct{}

// Kind implements dialect.Dialect.
func (Dialect) Kind(path string) dialect.Kind {
	switch {
	case strings.HasSuffix(path, "/completions"), strings.HasSuffix(path, "/responses"),
		strings.HasSuffix(path, "/responses/compact"), isOllama(path):
		return dialect.Generation
	case strings.HasSuffix(path, "/embeddings"), strings.HasSuffix(path, "/api/embed"):
		return dialect.Embedding
	case strings.HasSuffix(path, "/responses/input_tokens"):
		return dialect.Count
	case mediaEndpoint(path) != "":
		return dialect.Media
	}
	return dialect.Other
}

// mediaEndpoint returns the name of the endpoint at path, if it runs a model on something
// other than a conversation. The name stands for the model where a request names none.
func mediaEndpoint(path string) string {
	for _, endpoint := range [...]string{
		"/images/generations", "/images/edits", "/images/variations", "/audio/speech", "/audio/transcriptions", "/audio/translations",
		"/moderations", "/rerank",
	} {
		if strings.HasSuffix(path, endpoint) {
			name, _, _ := strings.Cut(endpoint[1:], "/")
			return name
		}
	}
	return ""
}

// inspectMedia reads a request of the kind dialect.Media. It does not estimate tokens,
// since those endpoints count images, seconds or characters.
func inspectMedia(r *http.Request, body []byte) (model string) {
	model, isForm := dialect.FormValue(r.Header, body, "model")
	if !isForm {
		model = gjson.GetBytes(body, "model").Str
	}
	return cmp.Or(deployment(r.URL.Path), model, mediaEndpoint(r.URL.Path))
}

func isOllama(path string) bool {
	return strings.HasSuffix(path, "/api/chat") || strings.HasSuffix(path, "/api/generate")
}

// Inspect implements dialect.Dialect.
func (d Dialect) Inspect(r *http.Request, body []byte) dialect.Request {
	req := dialect.Request{Account: r.Header.Get("Chatgpt-Account-Id")}
	if organization, project := r.Header.Get("Openai-Organization"), r.Header.Get("Openai-Project"); organization+project != "" {
		req.Subaccount = organization + "/" + project
	}
	if r.Method == http.MethodPost && d.Kind(r.URL.Path) == dialect.Media {
		req.Model, req.Document = inspectMedia(r, body), true
		return req
	}
	if body == nil {
		return req
	}
	path, sdk := r.URL.Path, r.Header.Get("X-Stainless-Lang")
	streamed := isOllama(path)
	var chunks chatEvents
	contents := dialect.ScanRequest(body, attachmentTokens, func(key, value []byte) {
		switch string(key) {
		case "model":
			req.Model = gjson.ParseBytes(value).Str
		case "stream":
			streamed = string(value) == "true"
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			req.Size.MaxOutput = max(req.Size.MaxOutput, rawjson.Count(gjson.ParseBytes(value)))
		case "service_tier":
			req.ServiceTier = gjson.ParseBytes(value).Str
		case "n":
			chunks.choices = rawjson.Count(gjson.ParseBytes(value))
		case "stream_options":
			chunks.takesEmptyChunk = gjson.GetBytes(value, "include_usage").Bool() && sdk != "go"
		default:
			req.Stateful = req.Stateful || changesState(key, value)
		}
	})
	req.Model = cmp.Or(deployment(path), req.Model)
	req.Size.Text, req.Size.Media, req.Prompt = contents.Text, contents.Media, contents.Prompt
	req.Size.Reserve = reserve(r.URL)
	req.Opaque = strings.HasSuffix(path, "/compact")

	switch {
	case !streamed || d.Kind(path) != dialect.Generation:
		req.Document = true
	case isOllama(path):
		req.Events = ollamaEvents{}
	case strings.HasSuffix(path, "/completions"):
		req.Events = chunks
	default:
		req.Events = responsesEvents{officialSDK: sdk != ""}
	}
	return req
}

// deployment returns the deployment in an Azure path, or "". Azure's limits belong
// to the deployment, whatever model the body names.
func deployment(path string) string {
	_, rest, _ := strings.Cut(path, "/deployments/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// reserve returns how the provider at u counts a request's output cap against its
// token limit. An unknown host is most often a proxy for OpenAI.
func reserve(u *url.URL) policy.Reserve {
	if p := catalog.At(u); p != nil {
		return p.Reserve
	}
	if isAzure(u) {
		return policy.ReserveSum
	}
	return policy.ReserveLarger
}

func isAzure(u *url.URL) bool {
	return strings.HasSuffix(u.Hostname(), ".azure.com") || strings.Contains(u.Path, "/openai/deployments/")
}

// Answer implements dialect.Dialect.
func (Dialect) Answer(_ string, body []byte) dialect.Answer {
	var usage, native policy.Usage
	var counts gjson.Result
	var groq bool
	var searches int
	var reason string
	a := dialect.ScanAnswer(body, func(key, value []byte) {
		switch string(key) {
		case "usage":
			counts = gjson.Parse(rawjson.Text(value))
		case "choices":
			reason = reasonOf(gjson.Get(rawjson.Text(value), "0"))
		case "done_reason":
			reason = ollamaFinished
		case "status":
			reason = cmp.Or(reason, responseReason(gjson.ParseBytes(value).Str))
		case "output":
			searches = countSearches(rawjson.Text(value))
		case "x_groq":
			groq = true
		case "prompt_eval_count":
			native.Input = rawjson.Count(gjson.ParseBytes(value))
		case "eval_count":
			native.Output = rawjson.Count(gjson.ParseBytes(value))
		}
	})
	if usage = readUsage(counts); groq {
		usage = readGroqUsage(counts)
	}
	usage.Searches = searches
	a.Usage, a.Reason = cmp.Or(usage, native), reason
	return a
}

// ollamaFinished stands for any of the reasons in Ollama's own API. None is a failure,
// and some, such as "load", rightly come with no content.
const ollamaFinished = "stop"

// reasonOf returns why a choice stopped. OpenRouter reports some failures of the model
// behind it as "stop", and keeps the real reason beside that.
func reasonOf(choice gjson.Result) string {
	if native := choice.Get("native_finish_reason").Str; dialect.EndingOf(native) == dialect.Broke {
		return native
	}
	return choice.Get("finish_reason").Str
}

// responseReason returns the reason for stopping that a response's status amounts to.
// One that is incomplete or is still running in the background is a proper reply too.
func responseReason(status string) string {
	switch status {
	case "incomplete":
		return "max_output_tokens"
	case "queued", "in_progress":
		return "pause_turn"
	}
	return status
}

// Authorize implements dialect.Dialect.
func (Dialect) Authorize(r *http.Request, key string) {
	if isAzure(r.URL) {
		r.Header.Set("Api-Key", key)
		return
	}
	r.Header.Set("Authorization", "Bearer "+key)
}

type apiError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
	// ResetsAt is when a spent quota returns, as a Unix time.
	ResetsAt int64 `json:"resets_at,omitempty"`
}

func newError(p dialect.Problem) apiError {
	e := apiError{Message: p.Message, Type: "invalid_request_error", Code: p.Code}
	switch {
	case p.Spent && p.Reset > 0: // Codex stops at this type, and says until when.
		e.Type, e.ResetsAt = "usage_limit_reached", time.Now().Add(p.Reset).Unix()
	case p.Spent:
		e.Type, e.Code = "insufficient_quota", "insufficient_quota"
	case p.Status == http.StatusTooManyRequests:
		e.Type = "rate_limit_error"
	case p.Status >= http.StatusInternalServerError:
		e.Type = "server_error"
	}
	return e
}

// Error implements dialect.Dialect.
func (Dialect) Error(p dialect.Problem) []byte {
	return rawjson.Marshal(struct {
		Error apiError `json:"error"`
	}{newError(p)})
}

// changesState reports whether a member of a request makes the provider change
// something that remains after the answer.
func changesState(key, value []byte) bool {
	switch string(key) {
	case "background": // the job keeps running after the caller has gone
		return string(value) == "true"
	case "conversation": // the input and the answer are added to it
		return rawjson.NonEmpty(gjson.ParseBytes(value))
	case "tools":
		return hasActingTool(value)
	}
	return false
}

// hasActingTool reports whether a tool has side effects: the provider is to call
// an MCP server, or to run code in a container that the caller keeps.
func hasActingTool(tools []byte) bool {
	if !bytes.Contains(tools, []byte(`mcp"`)) && !bytes.Contains(tools, []byte(`container`)) {
		return false // the usual case, in which a long list need not be parsed
	}
	for _, tool := range gjson.ParseBytes(tools).ForEach {
		if tool.Get("type").Str == "mcp" || tool.Get("container").Type == gjson.String ||
			tool.Get("environment.container_id").Exists() || tool.Get("parameters.environment.container_id").Exists() {
			return true
		}
	}
	return false
}
