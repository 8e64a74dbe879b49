package weirhttp

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// mirror returns t's read as a request to another HTTP tool, at the same path
// under that one's URL. Only the headers that say what is wanted go with it, since
// any other may be a credential.
func (t *target) mirror(r *Route) (*target, error) {
	rest := &url.URL{RawPath: strings.TrimPrefix(t.req.URL.EscapedPath(), t.route.address.root), RawQuery: t.route.publicQuery(t.req.URL)}
	rest.Path, _ = url.PathUnescape(rest.RawPath) // net/url escaped it
	if climbs(rest.Path) {
		return nil, errors.New(`the path has ".." in it`)
	}
	req := &http.Request{Method: t.req.Method, URL: r.address.join(rest), Header: http.Header{}}
	copyHeaders(req.Header, t.req.Header, "Accept", "Accept-Encoding", "Accept-Language", "Content-Encoding", "Content-Type",
		"If-Match", "If-Modified-Since", "If-None-Match", "If-Range", "If-Unmodified-Since", "Range", "User-Agent", "X-Github-Api-Version")

	m := &target{route: r, primary: t, dialect: r.dialect, req: req, body: publicBody(t.body)}
	if r.address.origin != t.route.address.origin && t.hasSecretIn(rest, m.body) {
		return nil, errors.New("the request holds a credential that must not go to another origin")
	}
	r.authorizeTier(req, t)
	m.identify(m.body)
	m.repeatable = true
	return m, nil
}

// publicQuery returns the query of u without credentials, and without what
// the upstream's URL added. It is edited as text, so that the rest stays as it was.
func (r *Route) publicQuery(u *url.URL) string {
	var own []string
	if base := r.address.url; base != nil {
		own = strings.Split(base.RawQuery, "&")
	}
	return strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		escaped, _, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(escaped)
		return err != nil || namesSecret(name) || slices.Contains(own, pair)
	}), "&")
}

// publicBody returns a JSON body without the members that hold a credential.
func publicBody(body []byte) []byte {
	gjson.ParseBytes(body).ForEach(func(name, _ gjson.Result) bool {
		if namesSecret(name.Str) {
			body, _ = sjson.DeleteBytes(body, name.Str) // it fails only for an empty name
		}
		return true
	})
	return body
}

// hasSecretIn reports whether a secret of t's request is also in u or body.
func (t *target) hasSecretIn(u *url.URL, body []byte) bool {
	text := u.String()
	return slices.ContainsFunc(t.secrets(), func(secret string) bool {
		return len(secret) >= shortestToken && (strings.Contains(text, secret) || bytes.Contains(body, []byte(secret)))
	})
}

// mirrorReply makes a tool tier's success fit for a caller that believes it is
// talking to the primary, and would send its credential wherever the reply points.
func (a *attempt) mirrorReply() error {
	h := a.resp.Header
	if a.Status >= http.StatusMultipleChoices && a.Status != http.StatusNotModified {
		return fmt.Errorf("it answered with a redirect (status %d)", a.Status)
	}
	h.Del("Set-Cookie")
	for i, link := range h["Link"] {
		h["Link"][i] = a.target.linksHome(link)
	}
	return nil
}

// linksHome points the links to a mirror at its primary, without the mirror's key.
func (t *target) linksHome(header string) string {
	parts := strings.Split(header, "<")
	for i, part := range parts[1:] {
		link, rest, _ := strings.Cut(part, ">")
		u, err := t.req.URL.Parse(link)
		if err != nil || !t.route.address.covers(originOf(u), u.Path) {
			continue
		}
		home := t.primary.route.address.shared + strings.TrimPrefix(u.EscapedPath(), t.route.address.root)
		parts[i+1] = strings.TrimSuffix(home+"?"+t.route.publicQuery(u), "?") + ">" + rest
	}
	return strings.Join(parts, "<")
}
