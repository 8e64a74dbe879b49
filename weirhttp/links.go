package weirhttp

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/policy"
)

// linkValue matches each link in a Link header: its target, and its parameters, in
// whose quotes nothing begins or ends a link.
var linkValue = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<([^>]*)>((?:"(?:\\.|[^"\\])*"|[^,"])*)`) })

// editLinks gives each link in h the target that edit returns, or removes it if that
// is empty.
func editLinks(h http.Header, edit func(target, parameters string) string) {
	var lines []string
	for _, line := range h["Link"] {
		var kept []string
		changed := false
		for _, link := range linkValue().FindAllStringSubmatch(line, -1) {
			target := edit(link[1], link[2])
			if changed = changed || target != link[1]; target != "" {
				kept = append(kept, "<"+target+">"+link[2])
			}
		}
		if !changed {
			lines = append(lines, line)
		} else if kept != nil {
			lines = append(lines, strings.Join(kept, ", "))
		}
	}
	if h["Link"] = lines; lines == nil {
		delete(h, "Link")
	}
}

// keepLinks points the next pages and redirects in an HTTP tool's reply back at
// the server that req came to. A client that followed them as they are would
// leave weir, and its key, after the first page.
func (r *Route) keepLinks(h http.Header, req *http.Request) {
	if r.upstream.API.IsModel() || h["Link"] == nil && h["Location"] == nil {
		return
	}
	front, asked := frontOf(req), r.address.join(req.URL)
	for i, value := range h["Location"] {
		h["Location"][i] = r.address.relink(value, asked, front)
	}
	editLinks(h, func(target, _ string) string { return r.address.relink(target, asked, front) })
}

// frontOf returns the URL that stands for the upstream's to req's caller: all
// that was stripped from the front of its path.
func frontOf(req *http.Request) string {
	front := "http://" + req.Host
	if req.TLS != nil {
		front = "https://" + req.Host
	}
	if whole, err := url.ParseRequestURI(req.RequestURI); err == nil {
		front += strings.TrimSuffix(whole.EscapedPath(), req.URL.EscapedPath())
	}
	return strings.TrimSuffix(front, "/")
}

// relink returns a reference in the reply to asked, as a caller at front needs it.
func (a *address) relink(reference string, asked *url.URL, front string) string {
	u, err := asked.Parse(reference)
	if err != nil || originOf(u) != a.origin || strings.ContainsRune(reference, '{') { // a template
		return reference
	}
	// The upstream's own query is added to every request, and may hold its key.
	own := strings.Split(a.url.RawQuery, "&")
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool { return slices.Contains(own, pair) }), "&")
	if !a.covers(a.origin, u.EscapedPath()) {
		return u.String() // As a bare path it would lead to another of the gateway's upstreams.
	}
	u.Scheme, u.User, u.Host = "", nil, ""
	return front + strings.TrimPrefix(u.String(), a.root)
}

// spareGoGitHub keeps go-github calling when a reply takes the last of an
// allowance, if weir could wait for the reset or has tiers to offer. Told when the
// reset is, it would fail every call until then without sending it.
func (t *target) spareGoGitHub(h http.Header, readings []policy.Reading) {
	if h.Get("X-Ratelimit-Remaining") != "0" || !strings.HasPrefix(t.req.UserAgent(), "go-github") {
		return
	}
	tooFar := func(r policy.Reading) bool { return r.Reset+time.Second > t.route.upstream.Policy.MaxWait }
	if !slices.ContainsFunc(readings, tooFar) || t.primary != nil || len(t.findTiers()) > 0 {
		h.Del("X-Ratelimit-Reset")
	}
}
