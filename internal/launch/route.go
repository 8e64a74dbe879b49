package launch

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/gateway"
	"github.com/weir/weir/weirhttp"
)

// Upstream is a place that a program's calls must reach.
type Upstream struct {
	Name string
	API  weirhttp.API
	// URL is its base. Empty means the one that weir is configured with.
	URL string
}

// service is an API as a client addresses it.
type service struct {
	name string // of the upstream that stands for it
	api  weirhttp.API
	// version ends the base URL that the client uses by default.
	version string
	// url is where it is by default, for one that is not built in.
	url string
}

// headerRoute moves the calls that carry a header from under one path to another.
type headerRoute struct{ from, header, to string }

// Reroute returns the path on the gateway that a call belongs at, given the one
// that it was sent to. It is safe for concurrent use.
func (p *Plan) Reroute(path string, h http.Header) string {
	for _, d := range p.headerRoutes {
		if rest, ok := strings.CutPrefix(path, d.from+"/"); ok && h.Get(d.header) != "" {
			return d.to + "/" + rest
		}
	}
	return path
}

// route adds an upstream for s, at the user's own base URL if they have one. It
// returns the path on the gateway that replaces that URL, or false if the client
// should keep the URL that it has.
func (p *Plan) route(s service, own string) (path string, ok bool) {
	own = strings.TrimRight(strings.TrimSpace(own), "/")
	if own == "" {
		u := Upstream{Name: s.name, API: s.api}
		if _, known := p.configuredAPI(s.name); !known {
			u.URL = s.url
		}
		p.addUpstream(u)
		return "/" + s.name + s.version, true
	}
	if p.env.isGateway(own) {
		p.Shared = true
		return "", false
	}
	base, err := url.Parse(own)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		// The URL is not quoted, since it may hold a credential.
		p.bypass(string(s.api), "your base URL for it does not look like https://host/path")
		return "", false
	}

	u := Upstream{Name: slug(s.name), API: s.api, URL: own}
	if p.taken(u) {
		u.Name = slug(base.Host)
	}
	for p.taken(u) {
		u.Name += "_"
	}
	p.addUpstream(u)
	if strings.HasSuffix(own, "/v1") {
		return "/" + u.Name + "/v1", true
	}
	return "/" + u.Name, true
}

// routeVariable points a variable that holds the base URL of s at the gateway.
func (p *Plan) routeVariable(s service, name, own string) {
	if path, ok := p.route(s, own); ok {
		p.steps = append(p.steps, func(g gateway.Address) error {
			p.env.set(name, g.Base()+path)
			return nil
		})
	}
}

func (p *Plan) addUpstream(u Upstream) {
	if !slices.Contains(p.Upstreams, u) {
		p.Upstreams = append(p.Upstreams, u)
	}
}

// taken reports whether u's name is unfit, or already stands for something else.
func (p *Plan) taken(u Upstream) bool {
	if api, known := p.configuredAPI(u.Name); known && api != u.API {
		return true
	}
	return fallback.CheckUpstreamName(u.Name) != nil ||
		slices.ContainsFunc(p.Upstreams, func(b Upstream) bool { return b.Name == u.Name && b != u })
}

func (p *Plan) configuredAPI(name string) (api weirhttp.API, known bool) {
	for _, u := range p.configured {
		if u.Name == name {
			return u.WithDefaults().API, true
		}
	}
	return "", false
}

// slug makes s fit to name an upstream.
func slug(s string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(s)), "-._")
}
