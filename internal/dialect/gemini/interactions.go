package gemini

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/rawjson"
)

// This file reads calls to Gemini's Interactions API. They are paced and retried, but
// not translated.

// isInteractions reports whether a POST to path creates an interaction.
func isInteractions(path string) bool { return strings.HasSuffix(path, "/interactions") }

func inspectInteraction(body []byte) dialect.Request {
	req := dialect.Request{Opaque: true, Document: true}
	contents := dialect.ScanRequest(body, attachmentTokens, func(key, value []byte) {
		switch v := gjson.ParseBytes(value); string(key) {
		case "model":
			req.Model = strings.TrimPrefix(v.Str, "models/")
		case "agent": // It works for a long time, with tools of its own.
			req.Model, req.Stateful = v.Str, true
		case "background":
			req.Stateful = req.Stateful || v.Bool()
		case "tools":
			req.Stateful = req.Stateful || v.Get(`#(type=="mcp_server")`).Exists()
		case "generation_config":
			req.Size.MaxOutput = rawjson.Count(v.Get("max_output_tokens"))
		case "stream":
			if v.Bool() {
				req.Document, req.Events = false, interactionEvents{}
			}
		}
	})
	req.Size.Text, req.Size.Media, req.Prompt = contents.Text, contents.Media, contents.Prompt
	return req
}

func readInteractionUsage(counts gjson.Result) policy.Usage {
	input := rawjson.Count(counts.Get("total_input_tokens"))
	return policy.Usage{
		Input:  input,
		Cached: min(rawjson.Count(counts.Get("total_cached_tokens")), input),
		Output: rawjson.Count(counts.Get("total_output_tokens")) + rawjson.Count(counts.Get("total_thought_tokens")),
	}
}

// interactionEvents implements dialect.Events for a streamed interaction.
type interactionEvents struct{}

func (interactionEvents) Framing() sse.Framing { return sse.Blocks }

func (interactionEvents) Read(p *dialect.Progress, e *sse.Event) {
	kind := string(e.Name)
	if kind == "" {
		kind = gjson.GetBytes(e.Data, "event_type").Str
	}
	switch kind {
	case "step.delta", "step.stop", "content.delta", "content.stop":
		p.Content = true
	case "interaction.completed", "interaction.complete":
		p.Usage = readInteractionUsage(gjson.GetBytes(e.Data, "interaction.usage"))
		if status := gjson.GetBytes(e.Data, "interaction.status").Str; dialect.EndingOf(status) == dialect.Broke {
			p.Fail(dialect.EndingError(status))
		}
		p.Content, p.Whole = true, true
	case "interaction.status_update":
		p.Heartbeat = true
		// A turn that waits for the results of its calls may end with this.
		p.Whole = p.Whole || gjson.GetBytes(e.Data, "status").Str == "requires_action"
	case "done":
		p.End()
	case "error", "":
		if kind == "error" || rawjson.NonEmpty(gjson.GetBytes(e.Data, "error")) {
			p.Fail(e.Data)
		}
	}
}

func (interactionEvents) Ping() string { return ": keep-alive\n\n" }

func (interactionEvents) Error(p dialect.Problem) []byte {
	type detail struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	return sse.Format("error", rawjson.Marshal(struct {
		Type  string `json:"event_type"`
		Error detail `json:"error"`
	}{"error", detail{p.Code, p.Message}}))
}
