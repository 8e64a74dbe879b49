package weirhttp

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
)

// tier is one of a call's fallbacks. It is made ready only when its turn comes.
type tier struct {
	fallback.Tier
	target *target // for an upstream
	found  *stored // for a cache that has an answer
}

// findTiers returns the tiers that t's request may go to.
func (t *target) findTiers() (tiers []tier) {
	r := t.route
	if len(r.transport.chains) == 0 || !t.mayDegrade() {
		return nil
	}
	configured := r.transport.chains.For(r.name, t.Model)
	tiers = make([]tier, 0, len(configured))
	for _, c := range configured {
		if !r.suits(c) {
			continue
		}
		if !c.IsStored() {
			c.Name = cmp.Or(c.Name, t.Model)
		}
		// A key with a star may cover one of its own tiers.
		if c.Upstream != r.name || c.Name != t.Model {
			tiers = append(tiers, tier{Tier: c})
		}
	}
	return tiers
}

// mayDegrade reports whether something else can stand in for t: whether it is a
// generation that changes nothing, or a tool's read.
func (t *target) mayDegrade() bool {
	if t.route.upstream.API.IsModel() {
		return t.kind == dialect.Generation && !t.Stateful
	}
	isRead := t.Read || slices.Contains([]string{"", http.MethodGet, http.MethodHead}, t.req.Method)
	return isRead && t.upload == nil && t.req.Header.Get("Upgrade") == ""
}

// descend runs the call down its tiers, from first. It keeps the reply that is the
// answer, and closes the others.
func (c *call) descend(first engine.Target) error {
	tiers := make([]engine.Tier, 1+len(c.tiers))
	tiers[0] = engine.Tier{Name: c.target.name(), Prepare: func() (engine.Target, error) { return first, nil }}
	for i := range c.tiers {
		t := &c.tiers[i]
		tiers[i+1] = engine.Tier{Name: t.String(), Prepare: func() (engine.Target, error) { return c.prepareTier(t) }}
	}
	passage, err := engine.Chain(c.ctx, tiers)
	c.report, c.setbacks, c.last = passage.Report, passage.Setbacks, c.target.last

	if passage.Tier > 0 {
		c.target.closeLast()
		c.degrade(&c.tiers[passage.Tier-1])
	}
	for i, t := range c.tiers {
		if t.target != nil && i+1 != passage.Tier {
			t.target.closeLast()
		}
	}
	return err
}

// prepareTier makes t ready for the call, or says why it cannot take it.
func (c *call) prepareTier(t *tier) (_ engine.Target, err error) {
	if t.IsStored() {
		return c.lookUp(t)
	}
	route := c.target.route.transport.Route(t.Upstream)
	if route.upstream.API.IsModel() {
		t.target, err = c.substitute(route, t.Name)
	} else {
		t.target, err = c.target.mirror(route)
	}
	if err != nil {
		return engine.Target{}, err
	}
	return engine.Target{
		Dep:  t.target.dependency(),
		Call: engine.Call{Size: t.target.Size, Repeatable: true, OnWait: c.noteWait, Cap: route.fallbackCap()},
		Send: c.sender(t.target),
	}, nil
}

// fallbackCap returns what holds r to its FallbackLimit, or nil if it has none.
// The cap is one for all its models and accounts.
func (r *Route) fallbackCap() *engine.Dependency {
	if r.cap == nil {
		return nil
	}
	return r.transport.engine.Dependency(engine.ID{Upstream: r.name, Model: fallback.Cap, URL: r.address.shared}, r.cap)
}

// authorizeTier gives req, which has no credential, the one that r may have: its
// own, or else the caller's if that would stay at the origin that it was sent to.
func (r *Route) authorizeTier(req *http.Request, primary *target) {
	key := cmp.Or(r.upstream.Key, r.upstream.FallbackKey)
	if key == "" && r.address.origin == primary.route.address.origin {
		key = credential(primary.req)
		if r.upstream.API == primary.route.upstream.API {
			copyHeaders(req.Header, primary.req.Header, dialect.KeyHeaders[:]...)
		}
	}
	r.authorize(req, key)
}
