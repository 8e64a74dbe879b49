package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
)

// generation returns the call in a form that any dialect can be made from.
func (c *call) generation() (*translate.Call, error) {
	if c.parsed != nil {
		return c.parsed, nil
	}
	var err error
	c.parsed, err = c.target.readGeneration()
	return c.parsed, err
}

func (t *target) readGeneration() (*translate.Call, error) {
	text, err := t.route.transport.memory.decode(t.req.Header, t.body, maxBody)
	if err != nil {
		return nil, fmt.Errorf("the request cannot be read: %w", err)
	}
	return translate.Read(t.req, text)
}

// substitute returns the call as a request to another model.
func (c *call) substitute(r *Route, model string) (*target, error) {
	primary := &c.target
	generation, err := c.generation()
	if err != nil {
		return nil, err
	}
	room, err := r.upstream.Capacities[model].room(generation.Needs(), primary.Size)
	if err != nil {
		return nil, err
	}
	tr, err := generation.For(translate.Target{
		API: string(r.upstream.API), URL: r.address.url, Model: model, MaxOutput: room, Home: r == primary.route,
	})
	if err != nil {
		return nil, err
	}
	if !c.memory.resize(int(c.memory.size) + len(tr.Body)) {
		return nil, errQueueFull
	}

	t := &target{route: r, primary: primary, translation: tr, body: tr.Body, req: r.newGeneration(tr, primary)}
	t.dialect, t.kind = r.recognise(t.req)
	t.identify(tr.Body)
	return t, nil
}

// room returns the cap on the answer to a prompt of this size, or zero for none
// that is known, or why the model cannot take the prompt.
func (c Capacity) room(needs translate.Needs, size policy.Size) (int, error) {
	// Some servers cut a long prompt short without a word, so the guess is high:
	// English has about four bytes to a token, and code fewer.
	prompt := size.Text*2/7 + size.Media
	const shortestAnswer = 256
	switch {
	case needs.Tools && c.NoTools:
		return 0, errors.New("it takes no tools")
	case needs.Images && c.NoImages:
		return 0, errors.New("it takes no images")
	case c.Context == 0:
		return c.MaxOutput, nil
	case c.Context-prompt < min(cmp.Or(size.MaxOutput, shortestAnswer), shortestAnswer, c.Context/4+1):
		return 0, fmt.Errorf("its context of %d tokens is too small for a prompt of about %d", c.Context, prompt)
	}
	if size.MaxOutput <= c.Context-prompt && c.MaxOutput == 0 {
		return 0, nil
	}
	// Few models can write as much as they can read.
	const usualOutput = 16 << 10
	return min(cmp.Or(c.MaxOutput, usualOutput), c.Context-prompt), nil
}

// newGeneration returns the request that carries tr to r. Away from the upstream
// that the caller addressed, headers are built afresh: any that weir does not know
// may be a credential.
func (r *Route) newGeneration(tr *translate.Translation, primary *target) *http.Request {
	from := primary.req.Header
	req := &http.Request{Method: http.MethodPost, URL: tr.URL, Header: http.Header{"User-Agent": from["User-Agent"]}}
	if !tr.Whole {
		req.URL = r.address.join(tr.URL)
	}
	if r == primary.route {
		req.Host, req.Header = primary.req.Host, from.Clone()
		for _, ofTheOldBody := range [...]string{"Content-Encoding", "Content-Length", "Idempotency-Key", "X-Idempotency-Key"} {
			req.Header.Del(ofTheOldBody)
		}
	} else {
		if tr.Same {
			copyFeatures(req.Header, from)
		}
		r.authorizeTier(req, primary)
	}
	maps.Copy(req.Header, tr.Header)
	req.Header.Set("Accept-Encoding", "identity")
	return req
}

// copyFeatures copies the headers that say how a body is to be read, less the one
// feature that describes the caller's login.
func copyFeatures(to, from http.Header) {
	copyHeaders(to, from, "Anthropic-Version", "Openai-Beta")
	betas := strings.FieldsFunc(strings.Join(from["Anthropic-Beta"], ","), func(r rune) bool { return r == ',' || r == ' ' })
	if betas = slices.DeleteFunc(betas, func(b string) bool { return strings.HasPrefix(b, "oauth-") }); len(betas) > 0 {
		to.Set("Anthropic-Beta", strings.Join(betas, ","))
	}
}

// translateReply puts a model tier's success into the caller's dialect. The
// provider's headers are left behind: its limits are not the caller's, and Codex
// takes a changed Openai-Model for a sign that the account has been flagged.
func (a *attempt) translateReply() error {
	t, resp := a.target, newResponse(http.StatusOK, "text/event-stream", nil)
	switch {
	case t.Events != nil && a.events != nil: // translated as it is relayed
		resp.Header.Set("Cache-Control", "no-cache")
	case t.Events == nil && a.document != nil:
		body, err := t.translation.Answer(a.document)
		if err != nil {
			return fmt.Errorf("its answer cannot be translated: %w", err)
		}
		resp = newResponse(http.StatusOK, "application/json", body)
	default:
		return fmt.Errorf("it answered with status %d, and not as its API should", a.Status)
	}
	copyHeaders(resp.Header, a.resp.Header, "Request-Id", "X-Request-Id")
	if a.events != nil {
		// The provider's own response is still needed, to judge an error in the stream.
		a.translated = resp
	} else {
		a.resp = resp
	}
	return nil
}
