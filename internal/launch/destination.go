package launch

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/dialect/providers"
	"github.com/weir/weir/internal/launch/proxy"
	"github.com/weir/weir/internal/origin"
	"github.com/weir/weir/weirhttp"
)

// ParseHost returns the host that a value of --protect names. People also give a URL.
func ParseHost(text string) (string, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	// The text is never quoted, since a URL may hold a credential.
	switch u, err := url.Parse(text); {
	case err == nil && u.Scheme == "http":
		return "", errors.New("only HTTPS passes through the proxy; for a plain HTTP server, export its base URL, or configure it and call $" + gatewayVariable + "/NAME")
	case err != nil || u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Host, ","):
		return "", errors.New("write one host, like api.example.com or llm.internal:8443")
	default:
		return u.Host, nil
	}
}

// hostsToRead returns the hosts of the upstreams, and those that c names.
func hostsToRead(c Command, upstreams []weirhttp.Upstream) (hosts proxy.Hosts) {
	for _, u := range upstreams {
		if c.Protects != nil && !c.Protects(u.Name) {
			continue
		}
		if base, err := url.Parse(u.URL); err == nil && base.Scheme == "https" {
			hosts.Add(base.Host)
		}
		if provider := catalog.Named(u.Name); provider != nil {
			for _, host := range provider.Hosts {
				hosts.Add(host)
			}
		}
	}
	for _, host := range c.Protect {
		hosts.Add(host)
	}
	return hosts
}

// Destinations decides what becomes of each request that the proxy reads. It is
// safe for concurrent use.
type Destinations struct {
	transport *weirhttp.Transport
	caller    weir.Caller
	bases     []base          // of the upstreams, longest first
	moved     map[string]bool // by upstream; see NewDestinations
}

// base is where an upstream's API begins.
type base struct {
	origin, root string
	dialect      dialect.Dialect // nil for an HTTP tool
}

// NewDestinations returns the destinations of a run whose calls go to transport.
// upstreams are the transport's, and inFile is what those were before the user's
// base URLs were applied.
//
// If the file gives a built-in model API another URL, a call to the usual one goes
// there. A base URL never has that effect: it is for the clients that read it.
func NewDestinations(transport *weirhttp.Transport, caller weir.Caller, inFile, upstreams []weirhttp.Upstream) *Destinations {
	d := &Destinations{transport: transport, caller: caller, moved: map[string]bool{}}
	for _, u := range upstreams {
		if b, ok := newBase(u.URL, string(u.API)); ok {
			d.bases = append(d.bases, b)
		}
		provider := catalog.Named(u.Name)
		// A call to a cloud names its own region, and may be signed for that host.
		d.moved[u.Name] = provider != nil && u.API.IsModel() && provider.API == string(u.API) &&
			u.Name != catalog.Bedrock && u.Name != catalog.Vertex && u.URL != provider.URL &&
			slices.ContainsFunc(inFile, func(f weirhttp.Upstream) bool { return f.Name == u.Name && f.URL == u.URL })
	}
	slices.SortStableFunc(d.bases, func(a, b base) int { return len(b.root) - len(a.root) })
	return d
}

func newBase(rawURL, api string) (b base, ok bool) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return b, false
	}
	b = base{origin.Of(u), strings.TrimRight(u.Path, "/"), providers.Dialect(api)}
	return b, u.Host != ""
}

// covers reports whether path lies under b.
func (b base) covers(path string) bool { return strings.HasPrefix(path+"/", b.root+"/") }

var versioned = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/v\d`) })

// isAPI reports whether r, which is for b's host, is a call to b's API. A provider's host
// also serves logins, telemetry, uploads and web pages. Those must not wait out an outage
// of its models, and must not follow its API to another URL.
func (b base) isAPI(r *http.Request) bool {
	if b.dialect == nil {
		return b.covers(r.URL.Path)
	}
	if _, kind := providers.Recognise(b.dialect, r.URL.Path); kind != dialect.Other && r.Method == http.MethodPost {
		return true
	}
	return b.covers(r.URL.Path) && (b.root != "" || versioned().MatchString(r.URL.Path))
}

// Route returns the handler for a request whose URL is absolute, or nil if the request
// should be passed on untouched.
func (d *Destinations) Route(r *http.Request) http.Handler {
	at, isUpstream := origin.Of(r.URL), false
	for _, b := range d.bases {
		if b.origin == at {
			if isUpstream = true; b.isAPI(r) {
				return d.as(d.transport)
			}
		}
	}
	provider := catalog.At(r.URL)
	if provider == nil {
		if isUpstream {
			return nil
		}
		return d.as(d.transport) // the user has named this host with --protect
	}
	switch usual, _ := newBase(provider.URL, provider.API); {
	case !usual.isAPI(r):
		return nil
	case d.moved[provider.Name] && usual.origin == at && usual.covers(r.URL.Path):
		return d.as(http.StripPrefix(usual.root, d.transport.Route(provider.Name)))
	}
	return d.as(d.transport)
}

// as returns a handler whose calls are made under the run's name and priority.
func (d *Destinations) as(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(weir.WithCaller(r.Context(), d.caller)))
	})
}
