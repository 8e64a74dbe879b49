package weirhttp

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/tracing"
)

// startSpan begins the span of the call to t, and returns the context to make it with.
// The request's own traceparent goes to the upstream unchanged, like any other header.
func (t *target) startSpan(ctx context.Context) context.Context {
	ctx, _ = t.route.transport.engine.StartSpan(ctx, t.describe)
	return ctx
}

func (t *target) describe() tracing.Request {
	h, u := t.req.Header, t.req.URL
	r := tracing.Request{
		Parent:     tracing.Parent{Traceparent: h.Get("Traceparent"), Tracestate: h.Get("Tracestate")},
		Dependency: t.name(), Method: cmp.Or(t.req.Method, http.MethodGet), Host: u.Hostname(),
	}
	r.Port, _ = strconv.Atoi(u.Port()) // The usual port is left out.
	if t.kind.HasModel() {
		r.Operation, r.Provider, r.Model = t.operation(), cmp.Or(providerNames[t.route.name], t.route.name), t.Model
		r.MaxTokens, r.Streamed = t.Size.MaxOutput, t.Events != nil
	}
	return r
}

// operation names what a model is asked for, as OpenTelemetry's conventions do.
func (t *target) operation() string {
	switch path := t.req.URL.Path; {
	case t.kind == dialect.Embedding:
		return "embeddings"
	case t.kind == dialect.Media || strings.HasSuffix(strings.ToLower(path), "generatecontent"):
		return "generate_content"
	case strings.HasSuffix(path, "/completions") && !strings.HasSuffix(path, "/chat/completions"):
		return "text_completion"
	}
	return "chat"
}

// providerNames holds the conventions' names for the built-in upstreams, where they differ.
var providerNames = map[string]string{
	catalog.Azure: "azure.ai.openai", catalog.Bedrock: "aws.bedrock", catalog.ChatGPT: "openai", catalog.Gemini: "gcp.gemini",
	catalog.Mistral: "mistral_ai", catalog.Vertex: "gcp.vertex_ai", "xai": "x_ai",
}

// endSpan notes in the call's span how it ended. res is nil after a panic.
func (c *call) endSpan(res *result) {
	span := tracing.CallIn(c.ctx)
	if span == nil {
		return
	}
	res = cmp.Or(res, new(result))
	ending := tracing.Ending{Failure: engine.FailureKind(res.err)}
	if res.err == nil {
		ending.Status, ending.Failure = res.reply.Status, tracing.Failure(&res.reply.Result)
	}
	if a := res.reply.attempt; res.err == nil && a != nil {
		if ending.Source = a.target.name(); a.target.kind.HasModel() {
			ending.Model = a.target.Model
		}
	}
	if d := res.degraded; d != nil {
		ending.Source, ending.Degraded = d.Source, string(d.Kind)
	}
	span.End(ending)
}
