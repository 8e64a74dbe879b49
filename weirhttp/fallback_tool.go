package weirhttp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/origin"
)

// toolTarget returns t's read as a request to another HTTP tool, at the same path under
// r's URL. Only the headers that say what is wanted go with it, since any other may be
// a credential.
func (t *target) toolTarget(r *Route) (*target, error) {
	rest, err := t.pathUnderRoute()
	if err != nil {
		return nil, err
	}
	req := &http.Request{Method: t.req.Method, URL: r.address.join(rest), Header: http.Header{}}
	copyHeaders(req.Header, t.req.Header, "Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Type",
		"If-Match", "If-Modified-Since", "If-None-Match", "If-Range", "If-Unmodified-Since", "Range", "User-Agent", "X-Github-Api-Version")

	body := bodyWithoutSecrets(t.body)
	if r.address.origin != t.route.address.origin {
		if t.hasSecretIn([]byte(rest.String()), body) {
			return nil, errors.New("the request holds a credential that must not go to another origin")
		}
		if err := t.route.checkNoKey(rest, body); err != nil {
			return nil, err
		}
	}
	r.authorizeTier(req, t)
	tier := r.newTarget(req, r.dialect, dialect.Other, requestBody{raw: body, text: body})
	tier.primary, tier.repeatable = t, true
	return &tier, nil
}

// pathUnderRoute returns what t's URL adds to its upstream's, without any credential.
func (t *target) pathUnderRoute() (*url.URL, error) {
	rest := &url.URL{RawPath: strings.TrimPrefix(t.req.URL.EscapedPath(), t.route.address.root), RawQuery: t.route.queryWithoutSecrets(t.req.URL)}
	rest.Path, _ = url.PathUnescape(rest.RawPath) // It cannot fail, since net/url escaped it.
	if hasDotDot(rest.Path) {
		return nil, errors.New(`the path has ".." in it`)
	}
	return rest, nil
}

// queryWithoutSecrets returns u's query without credentials, and without the parameters
// that the upstream's URL added. It is edited as text, so that the rest stays as it was.
func (r *Route) queryWithoutSecrets(u *url.URL) string {
	var own []string
	if base := r.address.url; base != nil {
		own = strings.Split(base.RawQuery, "&")
	}
	return strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		escaped, _, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(escaped)
		return err != nil || isSecretName(name) || slices.Contains(own, pair)
	}), "&")
}

// bodyWithoutSecrets returns a JSON body without the members that hold a credential.
func bodyWithoutSecrets(body []byte) []byte {
	for name := range gjson.ParseBytes(body).ForEach {
		if isSecretName(name.Str) {
			body, _ = sjson.DeleteBytes(body, name.Str) // It fails only for an empty name.
		}
	}
	return body
}

// nextRelation matches the parameters of a link to the next page.
var nextRelation = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i);\s*rel\s*=\s*(?:"(?:[^"]*\s)?)?next\b`) })

// pointAtPrimary rewrites the links in a tool tier's response so that they lead only to
// the primary. The caller believes that it is talking to the primary, and would send its
// credential wherever a link leads. The error says why the response cannot be used.
func (t *target) pointAtPrimary(resp *http.Response) (err error) {
	if resp.StatusCode >= http.StatusMultipleChoices && resp.StatusCode != http.StatusNotModified {
		return fmt.Errorf("it answered with a redirect (status %d)", resp.StatusCode)
	}
	h := resp.Header
	h.Del("Set-Cookie")
	h.Del("Refresh")
	for _, name := range [...]string{"Location", "Content-Location"} {
		if h[name] == nil {
			continue
		}
		link := t.linkAtPrimary(h.Get(name))
		if h.Del(name); link != "" {
			h.Set(name, link)
		}
	}
	editLinks(h, func(link, parameters string) string {
		link = t.linkAtPrimary(link)
		if link == "" && nextRelation().MatchString(parameters) {
			// Without the link, the caller would take one page for the whole.
			err = errors.New("its next page is outside its URL")
		}
		return link
	})
	return err
}

// linkAtPrimary returns the primary's equivalent of a link in a tier's response, without
// the tier's key. It returns "" if the link leads outside the tier's URL, or has that key
// in an unusual place.
func (t *target) linkAtPrimary(link string) string {
	u, err := t.req.URL.Parse(link)
	if err != nil || !t.route.address.covers(origin.Of(u), u.Path) {
		return ""
	}
	path := strings.TrimPrefix(u.EscapedPath(), t.route.address.root)
	rest := strings.TrimSuffix(path+"?"+t.route.queryWithoutSecrets(u), "?")
	if t.hasSecretIn([]byte(rest)) {
		return ""
	}
	return t.primary.route.address.canonical + rest
}
