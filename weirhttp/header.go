package weirhttp

import (
	"net/http"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/origin"
)

// shallowClone returns a copy of h that can be changed through its methods without
// changing h. It is cheaper than h.Clone, because the values are shared.
func shallowClone(h http.Header) http.Header {
	clone := make(http.Header, len(h)+1)
	for name, values := range h {
		clone[name] = slices.Clip(values)
	}
	return clone
}

// copyHeaders copies the named headers, where from has them.
func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		if values, ok := from[name]; ok {
			to[name] = values
		}
	}
}

// addHeaders adds all the values in from to those in to.
func addHeaders(to, from http.Header) {
	for name, values := range from {
		if len(to[name]) > 0 {
			values = slices.Concat(to[name], values)
		}
		to[name] = values
	}
}

// headerList returns the items of a comma-separated header, in lower case.
func headerList(h http.Header, name string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(h.Values(name), ",")), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// headerHas reports whether a comma-separated header lists item, which is in lower case.
func headerHas(h http.Header, name, item string) bool {
	return slices.Contains(headerList(h, name), item)
}

// removeHopByHop removes the headers that describe one connection (RFC 9110, section 7.6.1).
func removeHopByHop(h http.Header) {
	for _, line := range h["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			h.Del(textproto.TrimString(name))
		}
	}
	for _, name := range [...]string{
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		delete(h, name)
	}
}

// hasPrefixFold is strings.HasPrefix without regard to case.
func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// linkValue matches each link in a Link header (RFC 8288), and captures its URL and its
// parameters. A comma or a bracket inside a quoted parameter does not end the link.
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

// rewriteLinks points the next pages and redirects in an HTTP tool's reply back at
// the server that req came to. A client that followed them as they are would
// bypass weir after the first page, and go without the upstream's key.
func (r *Route) rewriteLinks(h http.Header, req *http.Request) {
	const upload = "X-Goog-Upload-Url" // where Gemini's SDKs are to send a file's contents
	if h[upload] == nil && (r.isModel() || h["Link"] == nil && h["Location"] == nil) {
		return
	}
	proxy, asked := proxyURL(req), r.address.join(req.URL)
	if h[upload] != nil {
		h.Set(upload, r.address.relink(h.Get(upload), asked, proxy))
	}
	for i, value := range h["Location"] {
		h["Location"][i] = r.address.relink(value, asked, proxy)
	}
	editLinks(h, func(target, _ string) string { return r.address.relink(target, asked, proxy) })
}

// proxyURL returns the URL at which req's caller reaches the upstream: this server's,
// with whatever prefix was stripped from the request's path.
func proxyURL(req *http.Request) string {
	proxy := "http://" + req.Host
	if req.TLS != nil {
		proxy = "https://" + req.Host
	}
	if whole, err := url.ParseRequestURI(req.RequestURI); err == nil {
		proxy += strings.TrimSuffix(whole.EscapedPath(), req.URL.EscapedPath())
	}
	return strings.TrimSuffix(proxy, "/")
}

// relink rewrites a link in the reply to the URL asked, so that if it leads into the
// upstream it now leads there through proxy.
func (a *address) relink(reference string, asked *url.URL, proxy string) string {
	u, err := asked.Parse(reference)
	if err != nil || origin.Of(u) != a.origin || strings.ContainsRune(reference, '{') { // A brace marks a URI template.
		return reference
	}
	// The upstream's own query is added to every request, and may hold its key.
	own := strings.Split(a.url.RawQuery, "&")
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool { return slices.Contains(own, pair) }), "&")
	if !a.covers(a.origin, u.EscapedPath()) {
		return u.String() // As a bare path it would lead to another of the gateway's upstreams.
	}
	u.Scheme, u.User, u.Host = "", nil, ""
	return proxy + strings.TrimPrefix(u.String(), a.root)
}
