package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dashboard"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/weirhttp"
)

// target is a request's path, [/~TOKEN]/NAME[rest], still escaped.
type target struct{ token, name, rest string }

func parseTarget(path string) target {
	var t target
	t.name, t.rest = nextSegment(path)
	// Some clients escape the tilde.
	if first, err := url.PathUnescape(t.name); err == nil && strings.HasPrefix(first, "~") {
		t.token = first[1:]
		t.name, t.rest = nextSegment(t.rest)
	}
	return t
}

// escapedPath returns the path as the caller wrote it. Given one byte that
// should have been escaped, such as a |, net/url would escape the whole path
// afresh, and so turn a %2F into a slash.
func escapedPath(u *url.URL) string {
	if u.RawPath == "" || u.RawPath == u.EscapedPath() {
		return u.EscapedPath()
	}
	parts := strings.Split(u.RawPath, "%")
	for i, part := range parts {
		parts[i] = (&url.URL{Path: part}).EscapedPath()
	}
	return strings.Join(parts, "%")
}

func nextSegment(path string) (segment, rest string) {
	path = strings.TrimLeft(path, "/")
	if i := strings.IndexByte(path, '/'); i >= 0 {
		return path[:i], path[i:]
	}
	return path, ""
}

// serve routes by hand, since http.ServeMux would clean paths and redirect.
func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	r = r.WithContext(weir.WithCaller(r.Context(), g.callerOf(r)))
	if r.Body != http.NoBody {
		body := watchBody(w, r.Body, g.stall)
		defer body.release()
		r.Body = body
	}
	t := parseTarget(escapedPath(r.URL))
	if g.reroute != nil {
		t.name, t.rest = nextSegment(g.reroute("/"+t.name+t.rest, r.Header))
	}
	s := g.settings.Load()
	route := s.transport.Route(t.name)
	refuse := cmp.Or(route, s.transport.Route(string(weirhttp.OpenAI))).Refuse

	switch {
	case !g.hosts.has(r.Host):
		refuse(w, r, http.StatusForbidden, "forbidden",
			"weir is not known by the name in this request's Host header; use its address, or give weir serve --allow-host NAME")
	case isCrossSite(r):
		refuse(w, r, http.StatusForbidden, "forbidden", "weir takes no requests from other sites' pages")
	case t.name == fallback.HealthPath:
		g.calls.Add(1)
		g.health(w)
	case s.token != "" && !takeToken(r, t.token, s.token):
		w.Header().Set("Www-Authenticate", `Bearer realm="weir"`)
		refuse(w, r, http.StatusUnauthorized, "unauthorized",
			"weir needs its token, as the Weir-Token header, as the API key or as the URL prefix /~TOKEN; weir env prints it")
	case t.name == "":
		dashboard.Handler{Engine: g.engine()}.ServeHTTP(w, r)
	case t.name == fallback.MetricsPath:
		g.metrics.ServeHTTP(w, r)
	case g.viewOnly:
		refuse(w, r, http.StatusNotFound, "unknown_upstream", "this gateway serves only the dashboard and /metrics")
	case route == nil:
		refuse(w, r, http.StatusNotFound, "unknown_upstream",
			"weir has no upstream by that name; the path must start with one of /"+strings.Join(s.upstreams, ", /"))
	default:
		g.calls.Add(1)
		r.URL.RawPath = t.rest
		r.URL.Path, _ = url.PathUnescape(t.rest) // net/url escaped it
		g.forward(route, w, r)
	}
}
