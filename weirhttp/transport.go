// Package weirhttp sends HTTP calls through weir: paced, retried and stopped at
// an open circuit, together with every other process that shares the state.
//
// A [Transport] goes in any http.Client, and so in the official SDKs. Requests
// and answers pass unchanged. What weir has to say is in the response headers
// whose names begin with Weir-, and its own refusals are ordinary responses
// whose body is an error in the caller's dialect.
package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect/plain"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

// Transport is an http.RoundTripper that sends each request to the upstream that
// its URL belongs to. It is safe for concurrent use.
type Transport struct {
	weir     *weir.Weir
	engine   *engine.Engine
	base     http.RoundTripper
	patience time.Duration

	routes        []*Route // longest URL first, so that the first match is the best
	unknown       Upstream // the settings of an origin that no upstream covers
	unknownPolicy *policy.Policy

	chains      fallback.Chains
	onDegraded  func(Degradation)
	cacheWarned atomic.Int64 // when, in Unix nanoseconds

	memory    budget
	exhausted exhausted
}

// New returns a Transport whose calls share w's dependencies. It fails only if
// o makes no sense.
func New(w *weir.Weir, o Options) (*Transport, error) {
	if o.Patience < 0 || o.MaxQueuedBytes < 0 {
		return nil, errors.New("weirhttp: Patience or MaxQueuedBytes is negative")
	}
	t := &Transport{weir: w, engine: engine.Of(w), base: o.Base, patience: o.Patience, unknown: Upstream{}.WithDefaults()}
	t.unknownPolicy = engine.PolicyFor(w, t.unknown.Policy)
	t.memory.limit = cmp.Or(o.MaxQueuedBytes, defaultQueuedBytes)
	if t.base == nil {
		t.base = newBase()
	}
	for _, u := range o.Upstreams {
		if err := u.Validate(); err != nil {
			return nil, fmt.Errorf("weirhttp: upstream %q: %w", u.Name, err)
		}
		if t.Route(u.Name) != nil {
			return nil, fmt.Errorf("weirhttp: two upstreams are named %q", u.Name)
		}
		t.routes = append(t.routes, newRoute(t, u))
	}
	for _, b := range Builtins() {
		if t.Route(b.Name) == nil {
			t.routes = append(t.routes, newRoute(t, Upstream{Name: b.Name}))
		}
	}
	slices.SortStableFunc(t.routes, func(a, b *Route) int { return len(b.address.root) - len(a.address.root) })
	chains, err := o.Fallbacks.chains(t)
	if err != nil {
		return nil, err
	}
	t.chains, t.onDegraded = chains, o.OnDegraded
	return t, nil
}

func newBase() *http.Transport {
	dialer := net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
		MaxIdleConns:        1024,
		MaxIdleConnsPerHost: 512,
		IdleConnTimeout:     90 * time.Second,
		ForceAttemptHTTP2:   true,
		// Events that have piled up are passed on a bufferful at a time.
		ReadBufferSize: 32 << 10,
		// Without pings, a connection that died while a laptop slept would take
		// every call, and hold each until its timeout.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

// Route returns the way to the named upstream, or nil if there is none.
func (t *Transport) Route(name string) *Route {
	for _, r := range t.routes {
		if r.name == name {
			return r
		}
	}
	return nil
}

// RoundTrip implements http.RoundTripper. A URL that belongs to no upstream is
// treated as a plain HTTP API named by its host.
//
// It returns an error only if req's context ends or req cannot be read. Every
// other failure is a response with a Weir-Error header.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	// A RoundTripper must leave its argument alone.
	out := *req
	out.Header = make(http.Header, len(req.Header)+1)
	for name, values := range req.Header {
		out.Header[name] = slices.Clip(values)
	}
	resp, err := t.routeTo(req.URL).send(&out, nil)
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

func (t *Transport) routeTo(u *url.URL) *Route {
	origin := originOf(u)
	for _, r := range t.routes {
		if r.address.covers(origin, u.Path) {
			return r
		}
	}
	_, host, _ := strings.Cut(origin, "://")
	return &Route{transport: t, upstream: &t.unknown, policy: t.unknownPolicy, name: host, address: address{shared: origin}, dialect: plain.For("", u)}
}

// CloseIdleConnections closes the connections that no call is using.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}
