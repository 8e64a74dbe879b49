package weirhttp

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/plain"
	"github.com/weir/weir/internal/dialect/providers"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
	"github.com/weir/weir/weirhttp/internal/cloud"
)

// Route leads to one upstream. It is an http.Handler, for a server that stands in
// front of that upstream, and is safe for concurrent use.
type Route struct {
	transport *Transport
	name      string
	upstream  *Upstream // with its defaults filled in
	address   address
	// home is the canonical URL that the upstream was given. A route to another of its
	// provider's hosts has another address, but the same home.
	home    string
	dialect dialect.Dialect
	keys    keys

	// The engine recognises a policy by its address, so each is converted only once.
	policy        *policy.Policy // of a model that modelPolicies does not cover
	modelPolicies byModel[*policy.Policy]
	wholeLimit    *policy.Policy // nil if the upstream has no limits of its own
	fallbackLimit *policy.Policy // nil if the upstream has no FallbackLimit

	capacities byModel[Capacity]

	chains   fallback.Chains // all of them, but with only the tiers that can answer this route's calls
	hasChain bool            // some chain that covers this route lists a tier

	pools      fallback.Chains // those that cover this route, with the members that can answer its calls
	poolMemory *pools
}

// keys are an upstream's Key and FallbackKey.
type keys struct{ always, asTier string }

// errNoURL is the reason why nothing can be sent to a built-in upstream that has no
// usual URL, until it is given one.
var errNoURL = errors.New("it has no URL; set its url in the configuration")

func newRoute(t *Transport, w *weir.Weir, u Upstream) *Route {
	u = u.WithDefaults()
	r := &Route{transport: t, name: u.Name, upstream: &u, address: newAddress(&u), policy: engine.PolicyFor(w, u.eachModel())}
	r.home, r.keys = r.address.canonical, keys{u.Key, u.FallbackKey}
	policies := make(map[string]*policy.Policy, len(u.Models))
	for model, p := range u.Models {
		policies[model] = engine.PolicyFor(w, p)
	}
	r.modelPolicies, r.capacities = newByModel(policies), newByModel(u.Capacities)
	if u.Policy.Limits.InForce() != (weir.Limits{}) {
		r.wholeLimit = engine.PolicyFor(w, u.Policy)
	}
	if u.FallbackLimit != (weir.Limits{}) {
		r.fallbackLimit = engine.PolicyFor(w, weir.Policy{Limits: u.FallbackLimit}.Or(weir.ModelDefaults()))
	}
	if r.dialect = providers.Dialect(string(u.API)); r.dialect == nil {
		r.dialect = plain.For(u.Name, r.address.url)
	}
	return r
}

// isModel reports whether r leads to a model API, rather than an HTTP tool.
func (r *Route) isModel() bool { return r.upstream.API != HTTP }

// recognise returns a request's dialect and kind.
func (r *Route) recognise(req *http.Request) (dialect.Dialect, dialect.Kind) {
	if req.Method == http.MethodPost && r.isModel() {
		return providers.Recognise(r.dialect, req.URL.Path)
	}
	return r.dialect, dialect.Other
}

// readRequest makes a caller's request ready to be sent, as t, and reserves memory for
// its body in held. It may change req, and does not close its body.
func (r *Route) readRequest(req *http.Request, held *memory.Reservation, t *target) error {
	if r.isModel() && isCodexWebSocket(req) {
		// At this status Codex changes to HTTP at once. Any other costs it seconds.
		return &rejection{
			Status: http.StatusUpgradeRequired, Code: codeUpgrade, Message: "weir cannot pace a WebSocket; call this API over HTTP.",
		}
	}
	if _, ok := req.Header["User-Agent"]; !ok {
		req.Header["User-Agent"] = nil // Otherwise net/http would add its own.
	}
	r.authorize(req, r.keys.always)

	d, kind := r.recognise(req)
	body, err := r.readBody(req, kind, held)
	switch {
	case errors.Is(err, memory.ErrFull):
		return &rejection{
			Status: http.StatusServiceUnavailable, Code: codeQueueFull, RetryAfter: time.Second,
			Message: "weir is holding as many bytes of requests as it may; try again shortly.",
		}
	case err != nil:
		return fmt.Errorf("weirhttp: reading the request: %w", err)
	}
	r.inspect(req, d, kind, body, t)
	return nil
}

// isCodexWebSocket reports whether req is Codex's attempt to make its model calls over
// a WebSocket, inside which weir could not pace them. Other clients have nothing to fall
// back on, so their WebSockets pass.
func isCodexWebSocket(req *http.Request) bool {
	h := req.Header
	return strings.EqualFold(h.Get("Upgrade"), "websocket") && strings.HasSuffix(req.URL.Path, "/responses") &&
		(hasPrefixFold(h.Get("User-Agent"), "codex") || hasPrefixFold(h.Get("Originator"), "codex") || h.Get("X-Codex-Turn-Metadata") != "")
}

// maxName bounds the names that callers give to models and to themselves.
const maxName = 200

// target is a request made ready for one dependency. A call has one for its
// primary, and one for each tier that it tries. A target does not change once it
// is made, so any number of attempts can be made from it.
type target struct {
	route           *Route
	dialect         dialect.Dialect
	kind            dialect.Kind
	dialect.Request // what the dialect found in the request
	id              engine.ID

	// req is the template for each attempt's request. Its body is in body or, if it
	// is too large to keep and so can be sent only once, in upload.
	req    *http.Request
	body   []byte
	upload io.ReadCloser
	// repeatable says that carrying the request out twice does no harm.
	repeatable bool
	timeouts   Timeouts
	// signedUntil is when the caller's AWS signature goes stale. It is zero if there is none.
	signedUntil time.Time
	// authorize, if set, gives each attempt a fresh credential from a cloud.
	authorize authorizer

	// primary is nil unless this is the target of a tier or of a pool's member, and is
	// then the target that the caller addressed.
	primary *target
	// isMember says that it is a member of primary's pool, whose answer is not degraded.
	isMember bool
	// rewritten is set if the request was written afresh for another model, following
	// lessons, and omitted names what that left out.
	rewritten *translate.Translation
	lessons   translate.Lessons
	omitted   []string
	// translation is rewritten too, if the answer has to be translated back.
	translation *translate.Translation
}

// newTarget returns the target that [Route.inspect] makes of req.
func (r *Route) newTarget(req *http.Request, d dialect.Dialect, kind dialect.Kind, body requestBody) (t target) {
	r.inspect(req, d, kind, body, &t)
	return t
}

// inspect works out what req asks for, and of which dependency, and fills in t, which must
// be zero. This is the only place where the body of a healthy call is scanned.
func (r *Route) inspect(req *http.Request, d dialect.Dialect, kind dialect.Kind, body requestBody, t *target) {
	found := d.Inspect(req, body.text)
	if body.partial {
		// The rest may ask for a stream, or make the provider act. So the request is not
		// repeated or translated, and its answer passes unread.
		found = dialect.Request{Model: found.Model, Lane: found.Lane, Account: found.Account, Subaccount: found.Subaccount, Stateful: true}
	}
	found.Model = printable(found.Model, maxName)
	key := credential(req)
	id := engine.ID{Upstream: r.name, Model: found.Model, URL: r.address.canonical, Account: found.Account}
	if id.Account == "" {
		id.Account = cmp.Or(cloud.Account(req, key), key)
	}
	if found.Subaccount != "" {
		id.Account += " " + found.Subaccount
	}
	if found.Lane != "" {
		id.Model += " (" + printable(found.Lane, maxName) + ")"
	}
	t.route, t.dialect, t.kind, t.Request, t.id = r, d, kind, found, id
	t.req, t.body, t.upload, t.timeouts = req, body.raw, body.upload, r.upstream.Timeouts
	t.repeatable = kind != dialect.Other && !found.Stateful || found.Read || isIdempotent(req)
}

// name returns the dependency's name, such as "openai/gpt-4o".
func (t *target) name() string {
	if t.id.Model == "" {
		return t.route.name
	}
	return t.route.name + "/" + t.id.Model
}

func (t *target) dependency() *engine.Dependency { return t.route.dependency(t.id, t.Model) }

// dependency returns the dependency id, which is for that model at r.
func (r *Route) dependency(id engine.ID, model string) *engine.Dependency {
	return r.transport.engine.Dependency(id, cmp.Or(r.modelPolicies.find(model), r.policy))
}

// engineCall describes t to the engine, as far as that is the same for any target.
func (t *target) engineCall(onWait func(engine.Wait)) engine.Call {
	return engine.Call{Size: t.Size, Prompt: t.Prompt, Streamed: t.Events != nil, OnWait: onWait, Upstream: t.route.wholeCap(), Tariff: t.tariff()}
}

// wholeCap returns the dependency that holds r's upstream to its limits, over all its
// models and accounts, or nil if it has none. Upstreams at one URL each have their own.
func (r *Route) wholeCap() *engine.Dependency {
	if r.wholeLimit == nil {
		return nil
	}
	return r.transport.engine.Dependency(engine.ID{Upstream: r.name, Model: engine.WholeUpstream, URL: r.home, Account: r.name}, r.wholeLimit)
}

// isIdempotent applies RFC 9110, section 9.2.2.
func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return hasIdempotencyKey(req.Header)
}

func hasIdempotencyKey(h http.Header) bool {
	return h.Get("Idempotency-Key") != "" || h.Get("X-Idempotency-Key") != ""
}

var hashSeed = sync.OnceValue(maphash.MakeSeed)

// hash identifies t's exact request within this process.
func (t *target) hash() uint64 {
	var h maphash.Hash
	h.SetSeed(hashSeed())
	for _, part := range [...]string{t.req.Method, t.req.URL.String(), t.id.Account} {
		maphash.WriteComparable(&h, part)
	}
	maphash.WriteComparable(&h, maphash.Bytes(hashSeed(), t.body))
	return h.Sum64()
}
