package weirhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/translate"
)

// maxName bounds the names that callers give to models and to themselves.
const maxName = 200

// target is a request made ready for one dependency.
type target struct {
	route   *Route
	dialect dialect.Dialect
	kind    dialect.Kind
	dialect.Request

	// req is the pattern of each attempt's request. Its body is in body, or in
	// upload if it is too large to keep and so can be sent only once.
	req    *http.Request
	body   []byte
	upload io.ReadCloser

	id         engine.ID
	repeatable bool
	last       *attempt

	// A fallback has the target that it stands in for and, if it is a model, the
	// way between their dialects.
	primary     *target
	translation *translate.Translation
}

func (t *target) closeLast() {
	if t.last != nil {
		t.last.close()
	}
}

// name returns the dependency's name.
func (t *target) name() string {
	if t.Model == "" {
		return t.route.name
	}
	return t.route.name + "/" + t.Model
}

func (t *target) dependency() *engine.Dependency {
	p := t.route.policy
	if own, ok := t.route.models[t.Model]; ok {
		p = own
	}
	return t.route.transport.engine.Dependency(t.id, p)
}

// rejection is a request that weir refuses before any attempt.
type rejection struct{ dialect.Problem }

func (r *rejection) Error() string { return r.Message }

func reject(status int, code, message string) *rejection {
	return &rejection{dialect.Problem{Status: status, Code: code, Message: message}}
}

// takeCaller removes the Weir-* headers, and applies them to who ctx says is calling.
func takeCaller(ctx context.Context, h http.Header) (context.Context, error) {
	agent, priority := h.Get("Weir-Agent"), h.Get("Weir-Priority")
	for name := range h {
		if hasPrefixFold(name, "Weir-") {
			delete(h, name)
		}
	}
	if agent == "" && priority == "" {
		return ctx, nil
	}
	caller := engine.CallerFrom(ctx)
	caller.Agent = cmp.Or(printable(agent, maxName), caller.Agent)
	if priority != "" {
		if err := caller.Priority.UnmarshalText([]byte(printable(priority, maxName))); err != nil {
			// Not a 400, at which Claude Code sheds features and tries older models.
			return ctx, reject(http.StatusUnprocessableEntity, codeBadHeader, "Weir-Priority: "+err.Error())
		}
	}
	return engine.WithCaller(ctx, caller), nil
}

// prepare reads the request into t, keeping its body under l.
func (t *target) prepare(l *lease) error {
	r, req := t.route, t.req
	if r.upstream.API.IsModel() && strings.EqualFold(req.Header.Get("Upgrade"), "websocket") {
		// At this status Codex changes to HTTP at once. Any other costs it seconds.
		return reject(http.StatusUpgradeRequired, codeUpgrade, "weir cannot pace a WebSocket; call this API over HTTP.")
	}
	if _, ok := req.Header["User-Agent"]; !ok {
		req.Header["User-Agent"] = nil // or net/http adds its own
	}
	r.authorize(req, r.upstream.Key)

	text, err := t.readBody(t.kind, l)
	switch {
	case errors.Is(err, errTooLarge):
		return reject(http.StatusRequestEntityTooLarge, engine.TooLarge.String(),
			fmt.Sprintf("The request's body is over weir's limit of %d MiB.", maxBody>>20))
	case errors.Is(err, errQueueFull):
		full := reject(http.StatusServiceUnavailable, codeQueueFull, "weir is holding as many bytes of requests as it may; try again shortly.")
		full.RetryAfter = time.Second
		return full
	case err != nil:
		return fmt.Errorf("weirhttp: reading the request: %w", err)
	}
	t.identify(text)
	return nil
}

// identify works out what the request, whose body is text, asks of which dependency.
func (t *target) identify(text []byte) {
	r, req := t.route, t.req
	t.Request = t.dialect.Inspect(req, text)
	t.Model = printable(t.Model, maxName)
	t.id = engine.ID{Upstream: r.name, Model: t.Model, URL: r.address.shared, Account: cmp.Or(t.Account, credential(req))}
	t.repeatable = t.kind != dialect.Other && !t.Stateful || t.Read || isIdempotent(req)
}

// readBody takes over the request's body. For a call to a model it returns the
// body's text, which is never nil, and for an HTTP tool the body as it is.
func (t *target) readBody(kind dialect.Kind, l *lease) (text []byte, err error) {
	if body := t.req.Body; body != nil && body != http.NoBody {
		limit := maxKept
		if kind != dialect.Other {
			limit = maxBody
		}
		t.body, err = l.readAll(body, t.req.ContentLength, limit)
		if kind == dialect.Other && errors.Is(err, errTooLarge) {
			t.body, t.upload, t.req.Body = nil, unread(t.body, body), nil
			return nil, nil
		}
	}
	if err == nil && !t.route.upstream.API.IsModel() {
		return t.body, nil
	}
	if err != nil || !kind.HasModel() {
		return nil, err
	}
	text, err = l.budget.decode(t.req.Header, t.body, maxBody)
	if errors.Is(err, errTooLarge) || errors.Is(err, errQueueFull) {
		return nil, err
	}
	if text == nil {
		text = []byte{} // empty or undecodable, which is for the provider to say
	}
	return text, nil
}

// isIdempotent applies RFC 9110, section 9.2.2.
func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return hasIdempotencyKey(req.Header)
}

func hasIdempotencyKey(h http.Header) bool {
	return h.Get("Idempotency-Key") != "" || h.Get("X-Idempotency-Key") != ""
}
