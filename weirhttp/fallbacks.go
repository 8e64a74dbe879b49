package weirhttp

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/weir/weir/internal/fallback"
)

// Fallbacks lists, in order, the tiers that a call goes to when its own upstream
// cannot answer. Only generations and reads ever do.
//
// A key is "upstream" or "upstream/model", and may end in a star. The exact key
// wins, and then the longest. A tier is "upstream/model", "upstream" for the same
// model or path there, "cache" for the last good answer to the same request, or
// "similar" for that to the same question in other words.
type Fallbacks map[string][]string

// Capacity is what a model can take. A tier that a request does not fit is
// skipped. The zero Capacity takes anything.
type Capacity struct {
	// Context is the most tokens of prompt and answer together.
	Context int
	// MaxOutput is the most tokens of an answer. A higher cap is lowered to it.
	MaxOutput int
	// NoTools and NoImages say that the model cannot use them.
	NoTools, NoImages bool
}

// chains checks f, and returns it in the form in which it is searched.
func (f Fallbacks) chains(t *Transport) (chains fallback.Chains, err error) {
	for _, key := range slices.Sorted(maps.Keys(f)) {
		chain := fallback.Chain{Key: fallback.Key(key)}
		for _, name := range f[key] {
			chain.Tiers = append(chain.Tiers, fallback.ParseTier(name))
		}
		if err := t.checkChain(chain); err != nil {
			return nil, fmt.Errorf("weirhttp: fallbacks for %q: %w", key, err)
		}
		chains = append(chains, chain)
	}
	return chains, nil
}

func (t *Transport) checkChain(chain fallback.Chain) error {
	covered := slices.DeleteFunc(slices.Clone(t.routes), func(r *Route) bool { return !chain.Key.Covers(r.name) })
	if len(covered) == 0 {
		return errors.New("no upstream has that name")
	}
	for _, tier := range chain.Tiers {
		to := t.Route(tier.Upstream)
		switch {
		case to == nil && !tier.IsStored():
			return fmt.Errorf("%q is not an upstream, cache or similar", tier.Upstream)
		case !slices.ContainsFunc(covered, func(r *Route) bool { return r.suits(tier) }):
			return fmt.Errorf("%q cannot answer its calls", tier)
		case to != nil && to.lacksKey() && slices.ContainsFunc(covered, func(r *Route) bool {
			return r.suits(tier) && !r.upstream.SharesOrigin(*to.upstream)
		}):
			return fmt.Errorf("%q is at another origin, so it needs a FallbackKey", tier)
		}
	}
	return nil
}

// suits reports whether tier is of a kind to answer r's calls. A key with a star
// may cover upstreams of both kinds.
func (r *Route) suits(tier fallback.Tier) bool {
	isModel := r.upstream.API.IsModel()
	if tier.IsStored() {
		return tier.Name == "" && (isModel || tier.Upstream == fallback.Cache)
	}
	return r.transport.Route(tier.Upstream).upstream.API.IsModel() == isModel && (isModel || tier.Name == "")
}

// lacksKey reports whether r is known to need a key, and has none.
func (r *Route) lacksKey() bool {
	return r.upstream.Key == "" && r.upstream.FallbackKey == "" && slices.ContainsFunc(Builtins(), func(b Builtin) bool {
		return b.URL == r.address.shared && b.KeyEnv != ""
	})
}

// SharesOrigin reports whether u and other are at one scheme, host and port. Only
// then may the credential of a call to one be sent to the other.
func (u Upstream) SharesOrigin(other Upstream) bool {
	a, errA := url.Parse(u.WithDefaults().URL)
	b, errB := url.Parse(other.WithDefaults().URL)
	return errA == nil && errB == nil && originOf(a) == originOf(b)
}

// hasFallbacks reports whether any call to r has a tier behind it.
func (r *Route) hasFallbacks() bool {
	return slices.ContainsFunc(r.transport.chains, func(c fallback.Chain) bool { return c.Key.Covers(r.name) && len(c.Tiers) > 0 })
}
