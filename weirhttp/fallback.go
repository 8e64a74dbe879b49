package weirhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/origin"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
)

// Fallbacks lists, in order, the tiers that a call goes to when its own upstream
// cannot answer. Only generations and reads ever do.
//
// A key is "upstream" or "upstream/model", and may end in a star. The exact key
// wins, and then the longest. A tier is "upstream/model", "upstream" for the same
// model or path there, "cache" for the last good answer to the same request, or
// "similar" for the answer to the same question in other words.
type Fallbacks map[string][]string

// setFallbacks checks f, and gives each of routes the chains that cover it.
func (t *Transport) setFallbacks(f Fallbacks, routes []*Route) error {
	upstreams := t.describeRoutes()
	for _, key := range slices.Sorted(maps.Keys(f)) {
		chain := parseChain(key, f[key])
		if err := t.checkChain(chain, upstreams); err != nil {
			return fmt.Errorf("weirhttp: fallbacks for %q: %w", key, err)
		}
		for _, r := range routes {
			r.chains = append(r.chains, fallback.Chain{Key: chain.Key, Tiers: upstreams.Usable(chain.Tiers, r.describe())})
			r.hasChain = r.hasChain || chain.Key.Covers(r.name) && len(chain.Tiers) > 0
		}
	}
	return nil
}

func parseChain(key string, tiers []string) fallback.Chain {
	chain := fallback.Chain{Key: fallback.Key(key)}
	for _, name := range tiers {
		chain.Tiers = append(chain.Tiers, fallback.ParseTier(name))
	}
	return chain
}

func (t *Transport) describeRoutes() (all fallback.Upstreams) {
	for _, r := range t.routes {
		all = append(all, r.describe())
	}
	return all
}

// describe returns r as package fallback sees it.
func (r *Route) describe() fallback.Upstream {
	u := fallback.Upstream{Name: r.name, Kind: fallback.HTTPTool, API: string(r.upstream.API)}
	if r.isModel() {
		u.Kind, u.Subscription = fallback.ModelAPI, r.upstream.TakesLogin()
	}
	return u
}

// checkChain applies the rules of package fallback, and also makes sure that each tier
// will have a key if it is known to need one.
func (t *Transport) checkChain(chain fallback.Chain, upstreams fallback.Upstreams) error {
	if err := upstreams.CheckKey(chain.Key); err != nil {
		return err
	}
	for _, tier := range chain.Tiers {
		if err := upstreams.CheckTier(chain.Key, tier); errors.Is(err, fallback.ErrUnknownUpstream) {
			return fmt.Errorf("%q is not an upstream, cache or similar", tier.Upstream)
		} else if err != nil {
			return fmt.Errorf("%q cannot answer its calls: %w", tier, err)
		}
		to := t.Route(tier.Upstream)
		if to != nil && to.lacksKey() && slices.ContainsFunc(t.routes, func(from *Route) bool {
			return chain.Key.Covers(from.name) && upstreams.CanAnswer(tier, from.describe()) && from.address.origin != to.address.origin
		}) {
			return fmt.Errorf("%q is at another origin, so it needs a FallbackKey", tier)
		}
	}
	return nil
}

// lacksKey reports whether r is known to need a key, and has none.
func (r *Route) lacksKey() bool {
	p := catalog.At(r.address.url)
	return r.keys == keys{} && p != nil && origin.Same(p.URL, r.address.origin) && p.KeyEnv != "" && !p.Cloud
}

// tier is one of a call's fallbacks, or a member of its pool. It is prepared only when its
// turn comes, and then has either a sender or a cached answer.
type tier struct {
	fallback.Tier
	sender *sender
	cached *cachedAnswer
	// repairs counts the requests that were sent again after a change that a refusal asked for.
	repairs int
}

// tiers returns the tiers that t's request may go to, in order.
func (t *target) tiers() []tier {
	r := t.route
	if len(r.chains) == 0 || !t.mayFallBack() {
		return nil
	}
	return t.othersIn(r.chains.For(r.name, t.Model))
}

// othersIn returns the tiers of a chain or a pool that covers t, each with its model.
func (t *target) othersIn(configured []fallback.Tier) []tier {
	tiers := make([]tier, 0, len(configured))
	for _, c := range configured {
		if !c.IsStored() {
			c.Name = cmp.Or(c.Name, t.Model)
		}
		// A key with a star may cover one of its own tiers.
		if c.Upstream != t.route.name || c.Name != t.Model {
			tiers = append(tiers, tier{Tier: c})
		}
	}
	return tiers
}

// mayFallBack reports whether something else can answer in t's place: whether it is a
// generation that changes nothing, or a read of a tool.
func (t *target) mayFallBack() bool {
	if t.route.isModel() {
		return t.kind == dialect.Generation && !t.Stateful && !t.Opaque
	}
	isRead := t.Read || slices.Contains([]string{"", http.MethodGet, http.MethodHead}, t.req.Method)
	return isRead && t.upload == nil && t.req.Header.Get("Upgrade") == ""
}

// runChain has the engine try the primary, or its pool unless that is nil, and then each
// of fallbacks. It returns the reply that is the call's answer, and closes all others.
func (c *call) runChain(primary engine.Target, pool *pooledCall, fallbacks []tier) (res result) {
	defer c.target.storeAnswer(&res)
	equals, described := []tier{{sender: &c.primary}}, (*engine.Pool)(nil)
	if pool != nil {
		equals, described = pool.members, pool.describe(&c.target)
	}
	tiers := slices.Concat(equals, fallbacks)
	chain := make([]engine.Tier, len(tiers))
	for i := range tiers {
		t := &tiers[i]
		chain[i] = engine.Tier{Name: t.String(), Prepare: func() (engine.Target, error) {
			switch {
			case i >= len(equals):
				return c.prepareTier(t)
			case pool != nil:
				return c.prepareMember(pool, t, primary)
			}
			return primary, nil
		}}
	}
	chain[0].Name = c.target.name()
	outcome, err := engine.PoolChain(c.ctx, described, chain)

	res = result{err: err, report: outcome.Report}
	for i, t := range tiers {
		res.report.Attempts += t.repairs
		if t.sender != nil && i != outcome.Tier {
			t.sender.last.close()
		}
	}
	if outcome.Tier < len(equals) {
		res.reply = tiers[outcome.Tier].sender.last
		failed := err != nil || res.reply.Outcome != policy.OK
		if failed && len(outcome.Failures) > 1 {
			res.reasons = c.target.reasons(outcome.Failures)
		}
		if failed && outcome.Tier > 0 {
			res.reply = tiers[outcome.Tier].sender.target.memberError(res.reply)
		}
		return res
	}

	var d Degradation
	res.reply, d = tiers[outcome.Tier].answer()
	res.reasons = c.target.reasons(outcome.Failures)
	d.Reasons = slices.Clone(res.reasons)
	res.degraded = &d
	if notify := c.target.route.transport.onDegraded; notify != nil {
		notify(d)
	}
	return res
}

// prepareTier makes t ready to take the call, or says why it cannot.
func (c *call) prepareTier(t *tier) (_ engine.Target, err error) {
	if t.IsStored() {
		// The look-up is all the work, so a cache that gets this far has succeeded.
		t.cached, err = c.findCached(t.Upstream)
		return engine.Target{Send: func(context.Context, *engine.Attempt) engine.Reply {
			return engine.Reply{Result: policy.Result{Outcome: policy.OK}}
		}}, err
	}
	var to *target
	route := c.target.route.tierRoute(t.Upstream)
	switch {
	case route.address.origin == "":
		err = errNoURL
	case route.isModel():
		route = route.placeTier(&c.target)
		lessons, _ := route.transport.lessons.get(modelKey{route.address.canonical, t.Name})
		to, err = c.modelTarget(route, translate.Target{Model: t.Name, Lessons: lessons})
	default:
		to, err = c.target.toolTarget(route)
	}
	if err != nil {
		return engine.Target{}, err
	}
	t.sender = &sender{target: to, progress: &c.progress}
	asked := to.engineCall(c.onWait)
	asked.Repeatable, asked.Cap = true, route.fallbackCap()
	return engine.Target{
		Dep: to.dependency(), Call: asked,
		Send: func(ctx context.Context, turn *engine.Attempt) engine.Reply { return c.sendToTier(ctx, turn, t) },
	}, nil
}

// answer returns the reply of a tier that has succeeded, and describes it.
func (t *tier) answer() (reply, Degradation) {
	if t.cached != nil {
		return reply{resp: t.cached.resp}, t.cached.Degradation
	}
	return t.sender.last, t.sender.target.degradation(Fallback)
}

// fallbackCap returns the dependency that holds r to its FallbackLimit, over all its
// models and accounts, or nil if it has no such limit.
func (r *Route) fallbackCap() *engine.Dependency {
	if r.fallbackLimit == nil {
		return nil
	}
	return r.transport.engine.Dependency(engine.ID{Upstream: r.name, Model: fallback.Cap, URL: r.address.canonical}, r.fallbackLimit)
}

// authorizeTier adds a credential to a request for the tier at r. That is r's own key
// if it has one. The caller's is used only if r is at the origin that it was sent to.
func (r *Route) authorizeTier(req *http.Request, primary *target) {
	key := cmp.Or(r.keys.always, r.keys.asTier)
	if key == "" && r.address.origin == primary.route.address.origin && primary.signedUntil.IsZero() {
		key = credential(primary.req)
		if r.upstream.API == primary.route.upstream.API {
			copyHeaders(req.Header, primary.req.Header, dialect.KeyHeaders[:]...)
		}
	}
	r.authorize(req, key)
}

// adaptTierReply makes the successful reply of a tier fit for the caller. If it cannot,
// the attempt fails, but without counting against the tier: a caller that had addressed
// the tier itself could have used the reply.
func (t *target) adaptTierReply(r reply) reply {
	var err error
	switch {
	case t.translation != nil:
		r.resp, err = t.translateReply(&r)
	case t.route.isModel(): // It is a pool's member, and speaks as the caller does.
		r.resp.Header.Del("Set-Cookie")
	default:
		err = t.pointAtPrimary(r.resp)
	}
	if s := r.events; s != nil && s.judged { // The stream ended before the caller had any of it.
		r.verdict = s.verdict
	}
	switch {
	case r.Outcome != policy.OK:
		r.close()
		return reply{attempt: r.attempt, verdict: r.withMessage(t)}
	case err != nil:
		r.close()
		return r.attempt.failed(policy.Result{Outcome: policy.CallersFault}, err)
	}
	return r
}
