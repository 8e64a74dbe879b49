// Package weirhttp sends HTTP calls through weir: paced, retried and stopped at
// an open circuit, together with every other process that shares the state.
//
// A [Transport] goes in any http.Client, and so in the official SDKs. A [Route]
// is an http.Handler that does the same for a proxy server. Requests and answers
// pass unchanged. What weir has to say is in the response headers whose names
// begin with Weir-, and its own refusals are ordinary responses whose body is an
// error in the caller's dialect.
//
// # Reading the source
//
// A call is what the caller asked for, and an attempt is one send of it. The
// files follow a call in this order:
//
//  1. Route. transport.go and handler.go are the two entry points. route.go
//     reads the request and its body (body.go) into a target: the request made
//     ready for one dependency.
//  2. Call. call.go has the engine pace and retry the call, and response.go turns
//     the result into a response. client.go keeps the caller from timing out
//     meanwhile.
//  3. Attempt. attempt.go sends a target once, and reply.go reads as much of the
//     reply as it takes to tell success from failure.
//  4. Stream. events.go reads a streamed answer from the upstream, and stream.go
//     writes it to the caller.
//  5. Fallback. fallback.go tries the tiers behind the primary: another model
//     (fallback_model.go and fallback_repair.go), another HTTP tool
//     (fallback_tool.go) or the cache (cache.go). cloud.go finds a cloud's region
//     and credentials, and degradation.go tells the caller when a tier has answered.
//  6. Pool. pool.go lists the primary's equals, among which the engine chooses, and
//     pool_member.go sends the call to one of them much as to a tier.
package weirhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/origin/dial"
	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/internal/translate"
	"github.com/weir/weir/weirhttp/internal/cloud"
)

// Options configures a Transport. The zero Options knows the built-in
// upstreams, with their defaults.
type Options struct {
	// Upstreams adds to the built-in upstreams. One with a built-in's name
	// takes its place.
	Upstreams []Upstream

	// Others holds the settings of hosts that belong to no upstream.
	Others Others

	// Pools lists the equals of upstreams and models. Nil means none.
	Pools Pools
	// Fallbacks lists the tiers behind upstreams and models. Nil means none.
	Fallbacks Fallbacks
	// Similarity says how the tier "similar" compares questions.
	Similarity Similarity
	// OnDegraded, if set, is called for each answer that comes from a tier,
	// before the caller has it. It may be called concurrently.
	OnDegraded func(Degradation)

	// Patience is the client timeout: how long callers of a model API wait for a
	// reply's headers before they give up. Shortly before it runs out, a streamed
	// call is opened and kept alive with pings, and any other call that is still
	// waiting is refused in a way that invites a retry. Zero means that the
	// timeout is judged from each request's headers.
	Patience time.Duration

	// MaxQueuedBytes bounds the request bodies and buffered answers in memory at
	// once. Past it, calls are refused. Zero means 1 GiB.
	MaxQueuedBytes int64

	// Base sends each attempt. It must not decompress replies unasked. Nil
	// means a pooled HTTP/2 transport that takes its proxy from the environment.
	Base http.RoundTripper
}

// Others is how calls to hosts that belong to no upstream are treated. Its zero fields
// take the defaults.
type Others struct {
	// Tools is the policy of those that are plain HTTP APIs, and Models of those that
	// are model APIs.
	Tools, Models weir.Policy
	// Stream says when the models' streamed answers are passed on.
	Stream Stream
	// Tiers stand behind the models, in place of any chain in Fallbacks that covers them.
	Tiers []string
}

// Transport is an http.RoundTripper that sends each request to the upstream that
// its URL belongs to. It is safe for concurrent use.
type Transport struct {
	engine        *engine.Engine
	base          http.RoundTripper
	clientTimeout time.Duration // Options.Patience
	onDegraded    func(Degradation)

	routes []*Route // longest URL first, so that the first match is the best
	// These are the templates for a route to a URL that no upstream covers.
	otherTools, otherModels Route

	memory *memory.Budget
	cache  *cache.Tier
	cloud  *cloud.Credentials

	embedder *embedder // nil unless Options.Similarity names a model

	// What this process remembers from one call to the next.
	failures recent[uint64, struct{}]  // by the request's hash; see [call.run]
	places   recent[uint64, time.Time] // when a request that was sent away first arrived
	lessons  recent[modelKey, translate.Lessons]
	spent    recent[spentKey, spentReply]
	tariffs  recent[tariffKey, *spend.Tariff]
	slowest  recent[engine.ID, time.Duration] // the slowest read of a tool that has tiers
	stored   storedAnswers
}

// New returns a Transport whose calls share w's dependencies. It fails only if
// o is invalid.
func New(w *weir.Weir, o Options) (*Transport, error) {
	if o.Patience < 0 || o.MaxQueuedBytes < 0 {
		return nil, errors.New("weirhttp: Patience or MaxQueuedBytes is negative")
	}
	t := &Transport{
		engine: engine.Of(w), base: o.Base, clientTimeout: o.Patience, onDegraded: o.OnDegraded,
		memory: memory.NewBudget(cmp.Or(o.MaxQueuedBytes, defaultMaxQueuedBytes)),
	}
	t.cache = cache.NewTier(t.engine.Cache(), t.engine.Logger())
	if t.base == nil {
		t.base = NewBase()
	}
	t.cloud = cloud.New(t.base)
	for _, u := range o.Upstreams {
		if err := u.Validate(); err != nil {
			return nil, fmt.Errorf("weirhttp: upstream %q: %w", u.Name, err)
		}
		if t.Route(u.Name) != nil {
			return nil, fmt.Errorf("weirhttp: two upstreams are named %q", u.Name)
		}
		t.routes = append(t.routes, newRoute(t, w, u))
	}
	for _, b := range Builtins() {
		if t.Route(b.Name) == nil {
			t.routes = append(t.routes, newRoute(t, w, Upstream{Name: b.Name}))
		}
	}
	slices.SortStableFunc(t.routes, func(a, b *Route) int { return len(b.address.root) - len(a.address.root) })
	tools, models := Upstream{Policy: o.Others.Tools}, Upstream{API: OpenAI, Policy: o.Others.Models, Stream: o.Others.Stream}
	if err := cmp.Or(tools.validateSettings(), models.validateSettings()); err != nil {
		return nil, fmt.Errorf("weirhttp: Others: %w", err)
	}
	t.otherTools, t.otherModels = *newRoute(t, w, tools), *newRoute(t, w, models)
	if err := t.setPools(o.Pools); err != nil {
		return nil, err
	}
	if err := t.setFallbacks(o.Fallbacks, append(slices.Clip(t.routes), &t.otherTools, &t.otherModels)); err != nil {
		return nil, err
	}
	var err error
	if t.embedder, err = t.newEmbedder(w, o.Similarity); err != nil {
		return nil, fmt.Errorf("weirhttp: similar: %w", err)
	}
	if o.Others.Tiers != nil {
		t.otherModels.chains = nil
		if err := t.setFallbacks(Fallbacks{"*": o.Others.Tiers}, []*Route{&t.otherModels}); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// NewBase returns the transport that sends attempts when [Options.Base] is nil, for a
// program that wants to adjust it.
func NewBase() *http.Transport {
	t := dial.Transport()
	t.GetProxyConnectHeader = markPaced
	t.DisableCompression = true
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 512
	// An idle HTTP/1.1 connection that has died beyond a proxy cannot be told from a live one.
	t.IdleConnTimeout = 55 * time.Second
	// A large buffer lets events that have piled up be read in one system call.
	t.ReadBufferSize = 32 << 10
	return t
}

// markPaced tells the proxy of `weir run`, and no other, that the calls on a connection
// have been paced already. A call that took a second turn there could wait for itself.
func markPaced(_ context.Context, proxy *url.URL, _ string) (http.Header, error) {
	header := http.Header{}
	if proxy.User.Username() == "weir" {
		header.Set("Weir-Paced", "1")
	}
	return header, nil
}

// RoundTrip implements http.RoundTripper. A URL that belongs to no upstream is
// named by its host. It is treated as a plain HTTP API, unless the request can only
// be meant for a model.
//
// It returns an error only if req's context ends or req cannot be read. Every
// other failure is a response with a Weir-Error header.
func (t *Transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	route, out := t.RouteFor(req), *req
	out.Header = shallowClone(req.Header) // A RoundTripper must not modify its argument.

	c, err := route.newCall(&out, nil)
	switch {
	case err != nil:
		resp, err = route.reject(req, err)
	case c.wantsStream():
		resp, err = c.streamThroughPipe()
	default:
		resp, err = c.respond(c.run())
	}
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

// Route returns the route to the named upstream, or nil if there is none.
func (t *Transport) Route(name string) *Route {
	for _, r := range t.routes {
		if r.name == name {
			return r
		}
	}
	return nil
}

// CloseIdleConnections closes the connections that no call is using.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}
