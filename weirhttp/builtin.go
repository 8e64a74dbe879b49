package weirhttp

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/dialect/plain"
	"github.com/weir/weir/internal/dialect/providers"
	"github.com/weir/weir/internal/origin"
)

// Builtin is an upstream that needs no configuration.
type Builtin struct {
	// Name is the upstream's name, such as "openai".
	Name string
	// URL is its usual base. It is empty for Azure, where every resource has its own.
	URL string
	// API is the wire format that it speaks.
	API API
	// KeyEnv is the variable that usually holds its key, if it needs one. This
	// package never reads it.
	KeyEnv string
}

// Builtins returns the upstreams that every Transport knows.
func Builtins() []Builtin {
	all := make([]Builtin, len(catalog.All))
	for i, p := range catalog.All {
		all[i] = Builtin{Name: p.Name, URL: p.URL, API: API(p.API), KeyEnv: p.KeyEnv}
	}
	return all
}

// UpstreamAt returns the name of an upstream that is reached over HTTPS at host,
// or "" if there is none. host may have a port. A built-in upstream is at all of its
// provider's hosts, regional ones included, whatever URL it has been given.
func (t *Transport) UpstreamAt(host string) string {
	u := &url.URL{Scheme: "https", Host: host}
	at := origin.Of(u)
	for _, r := range t.routes {
		if r.address.origin == at {
			return r.name
		}
	}
	return catalog.NameAt(u)
}

// RouteFor returns the route for a request whose URL is absolute. Every request has
// one: a URL that belongs to no upstream gets a route that is named after its host.
func (t *Transport) RouteFor(req *http.Request) *Route {
	at := origin.Of(req.URL)
	for _, r := range t.routes {
		if r.address.covers(at, req.URL.Path) {
			return r
		}
	}
	if p := catalog.At(req.URL); p != nil {
		return t.Route(p.Name).atHost(req.URL)
	}
	template := &t.otherTools
	if providers.IsModelCall(req) {
		template = &t.otherModels
	}
	r := template.atHost(req.URL)
	_, r.name, _ = strings.Cut(at, "://")
	if !r.isModel() {
		r.dialect = plain.For("", req.URL)
	}
	return r
}

// codeForeignKey is the Weir-Error of a call for which [Route.forKey] finds no route.
const codeForeignKey = "foreign_key"

// forKey returns the route that a call to r with this key was meant for, or nil if that is
// not r and cannot be told.
//
// Many programs call another provider with OpenAI's or Anthropic's SDK, at a URL that they
// use only while the SDK's variable is unset. Setting that variable, as weir env does, brings
// their calls to r, and only the key still shows where they were going.
func (r *Route) forKey(key string) *Route {
	if !r.address.builtin || r.name != catalog.OpenAI && r.name != catalog.Anthropic {
		return r
	}
	switch issuer := catalog.KeyIssuer(key); {
	case issuer == nil && !catalog.IsUnmarkedKey(key), issuer != nil && issuer.Name == r.name:
		return r
	case issuer == nil, API(issuer.API) == Gemini: // Gemini serves other formats under another path.
		return nil
	default:
		return r.transport.Route(issuer.Name)
	}
}

// atHost returns a route with r's name and settings that leads to u's host. It has
// none of r's credentials, since those are meant for r's own URL.
func (r *Route) atHost(u *url.URL) *Route {
	moved, at := *r, origin.Of(u)
	moved.keys = keys{}
	moved.address = address{url: &url.URL{Scheme: u.Scheme, Host: u.Host}, origin: at, canonical: at, api: r.upstream.API}
	if a := &r.address; a.builtin && a.covers(a.origin, u.Path) { // A provider's paths are the same at all its hosts.
		moved.address.root, moved.address.version, moved.address.canonical = a.root, a.version, at+a.root
	}
	return &moved
}

// tierRoute returns the route to the named upstream, for a call that came by r. A call
// to one of a provider's regional hosts stays in its region, unless the upstream has
// been given a URL of its own.
func (r *Route) tierRoute(name string) *Route {
	named := r.transport.Route(name)
	if name == r.name && named.address.builtin {
		return r
	}
	return named
}
