package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
)

// modelTarget returns the call as a request to another model, which is at r.
func (c *call) modelTarget(r *Route, model string) (*target, error) {
	primary := &c.target
	generation, err := c.generation()
	if err != nil {
		return nil, err
	}
	maxOutput, err := r.upstream.Capacities[model].maxOutputFor(generation.Needs(), primary.Size)
	if err != nil {
		return nil, err
	}
	tr, err := generation.For(translate.Target{
		API: string(r.upstream.API), URL: r.address.url, Model: model, MaxOutput: maxOutput, SameUpstream: r == primary.route,
	})
	if err != nil {
		return nil, err
	}
	if !c.memory.Grow(len(tr.Body)) {
		return nil, memory.ErrFull
	}

	req := r.translatedRequest(tr, primary)
	d, kind := r.recognise(req)
	t := r.newTarget(req, d, kind, requestBody{raw: tr.Body, text: tr.Body})
	t.primary, t.translation = primary, tr
	return &t, nil
}

// generation returns the call's request in the form from which any dialect can be
// made. It is parsed only when a tier first needs it.
func (c *call) generation() (_ *translate.Call, err error) {
	if c.parsed == nil {
		c.parsed, err = c.target.parseGeneration()
	}
	return c.parsed, err
}

func (t *target) parseGeneration() (*translate.Call, error) {
	text, err := t.route.decompress(t.req.Header, t.body, maxModelBody)
	if err != nil {
		return nil, fmt.Errorf("the request cannot be read: %w", err)
	}
	return translate.Read(t.req, text)
}

// maxOutputFor returns the most tokens that the model can be asked to write for a
// request of this size, or zero if the request's own cap can stand. The error says why
// the model cannot take the request at all.
func (c Capacity) maxOutputFor(needs translate.Needs, size policy.Size) (int, error) {
	const (
		shortestAnswer = 256      // with less room than this, a model is not worth trying
		usualMaxOutput = 16 << 10 // few models can write as much as they can read
	)
	// This takes 3.5 bytes for a token, where English has about four. The guess is high
	// on purpose, because some servers cut a long prompt short without saying so.
	prompt := size.Text*2/7 + size.Media
	room := c.Context - prompt
	switch {
	case needs.Tools && c.NoTools:
		return 0, errors.New("it takes no tools")
	case needs.Images && c.NoImages:
		return 0, errors.New("it takes no images")
	case c.Context == 0:
		return c.MaxOutput, nil
	case room < min(cmp.Or(size.MaxOutput, shortestAnswer), shortestAnswer, c.Context/4+1):
		return 0, fmt.Errorf("its context of %d tokens is too small for a prompt of about %d", c.Context, prompt)
	case size.MaxOutput <= room && c.MaxOutput == 0:
		return 0, nil
	}
	return min(cmp.Or(c.MaxOutput, usualMaxOutput), room), nil
}

// translatedRequest returns the request that carries tr to r. For any upstream but the
// one that the caller addressed, the headers are built afresh, since one that weir does
// not know may be a credential.
func (r *Route) translatedRequest(tr *translate.Translation, primary *target) *http.Request {
	from := primary.req.Header
	req := &http.Request{Method: http.MethodPost, URL: tr.URL, Header: http.Header{"User-Agent": from["User-Agent"]}}
	if !tr.AbsoluteURL {
		req.URL = r.address.join(tr.URL)
	}
	if r == primary.route {
		req.Host, req.Header = primary.req.Host, from.Clone()
		for _, aboutOldBody := range [...]string{"Content-Encoding", "Content-Length", "Idempotency-Key", "X-Idempotency-Key"} {
			req.Header.Del(aboutOldBody)
		}
	} else {
		if tr.SameFormat {
			copyFeatureHeaders(req.Header, from)
		}
		r.authorizeTier(req, primary)
	}
	maps.Copy(req.Header, tr.Header)
	req.Header.Set("Accept-Encoding", "identity")
	return req
}

// copyFeatureHeaders copies the headers that choose an API's version and beta features.
// It leaves out Anthropic's oauth beta, which describes the caller's login.
func copyFeatureHeaders(to, from http.Header) {
	copyHeaders(to, from, "Anthropic-Version", "Openai-Beta")
	betas := strings.FieldsFunc(strings.Join(from["Anthropic-Beta"], ","), func(r rune) bool { return r == ',' || r == ' ' })
	if betas = slices.DeleteFunc(betas, func(b string) bool { return strings.HasPrefix(b, "oauth-") }); len(betas) > 0 {
		to.Set("Anthropic-Beta", strings.Join(betas, ","))
	}
}

// translateReply returns a model tier's success in the caller's dialect. The provider's
// headers are left behind: its limits are not the caller's, and Codex takes a changed
// Openai-Model for a sign that the account has been flagged.
func (t *target) translateReply(r *reply) (resp *http.Response, err error) {
	switch {
	case t.Events != nil && r.events != nil:
		// The events are translated later, as they are copied to the caller.
		resp = newResponse(http.StatusOK, "text/event-stream", nil)
		resp.Header.Set("Cache-Control", "no-cache")
	case t.Events == nil && r.document != nil:
		body, err := t.translation.Answer(r.document)
		if err != nil {
			return nil, fmt.Errorf("its answer cannot be translated: %w", err)
		}
		resp = newResponse(http.StatusOK, "application/json", body)
	default:
		return nil, fmt.Errorf("it answered with status %d, and not as its API should", r.Status)
	}
	copyHeaders(resp.Header, r.resp.Header, "Request-Id", "X-Request-Id")
	return resp, nil
}
