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
	if r.address.origin != t.route.address.origin && t.hasSecretIn([]byte(rest.String()), m.body) {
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

// nextRelation matches the parameters of a link to the next page.
var nextRelation = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i);\s*rel\s*=\s*(?:"(?:[^"]*\s)?)?next\b`) })

// mirrorReply makes a tool tier's success fit for a caller that believes it is
// talking to the primary, and would send its credential wherever the reply points.
// So it points only at the primary.
func (a *attempt) mirrorReply() (err error) {
	h := a.resp.Header
	if a.Status >= http.StatusMultipleChoices && a.Status != http.StatusNotModified {
		return fmt.Errorf("it answered with a redirect (status %d)", a.Status)
	}
	h.Del("Set-Cookie")
	h.Del("Refresh")
	for _, name := range [...]string{"Location", "Content-Location"} {
		if h[name] == nil {
			continue
		}
		home := a.target.atHome(h.Get(name))
		if h.Del(name); home != "" {
			h.Set(name, home)
		}
	}
	editLinks(h, func(target, parameters string) string {
		home := a.target.atHome(target)
		if home == "" && nextRelation().MatchString(parameters) {
			// Without the link, the caller would take one page for the whole.
			err = errors.New("its next page is outside its URL")
		}
		return home
	})
	return err
}

// atHome returns the primary's URL for a reference in a mirror's reply, without the
// mirror's key, or "" if it leads outside the mirror.
func (t *target) atHome(reference string) string {
	u, err := t.req.URL.Parse(reference)
	if err != nil || !t.route.address.covers(originOf(u), u.Path) {
		return ""
	}
	home := t.primary.route.address.shared + strings.TrimPrefix(u.EscapedPath(), t.route.address.root)
	return strings.TrimSuffix(home+"?"+t.route.publicQuery(u), "?")
}
