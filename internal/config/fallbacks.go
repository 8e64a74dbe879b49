package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/internal/origin"

	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/weirhttp"
)

// BaseURLs returns the base URL that the user's environment gives an upstream's
// SDK, or "". The key in the upstream's usual variable is taken to be for that URL.
type BaseURLs func(upstream string) string

// Fallbacks returns the chains of model APIs and HTTP tools, and gives each
// built-in that is a tier at another origin the key in its usual variable. Call it
// after any override, and before Upstreams. Load does not look for those keys,
// since most commands need none.
func (c *Config) Fallbacks(base BaseURLs) (weirhttp.Fallbacks, error) {
	all := weirhttp.Fallbacks{}
	var errs []error
	for _, ch := range c.chains {
		covered := slices.DeleteFunc(c.covered(ch.Key), func(u *upstream) bool { return !u.isModel() && u.api() != weirhttp.HTTP })
		if len(covered) == 0 {
			continue
		}
		names := []string{}
		for i, t := range ch.Tiers {
			to := c.find(t.Upstream)
			served := slices.DeleteFunc(slices.Clone(covered), func(u *upstream) bool { return u.checkTier(t, to) != nil })
			if len(served) == 0 {
				continue
			}
			names = append(names, t.String())
			if p := ch.where[i]; to != nil {
				if p.err = to.findKey(served, base); p.err != nil {
					errs = append(errs, p.in(c.File))
				}
			}
		}
		all[string(ch.Key)] = names
	}
	return all, errors.Join(errs...)
}

// findKey finds the key that u needs to be a tier behind those upstreams.
func (u *upstream) findKey(behind []*upstream, base BaseURLs) error {
	builtins := weirhttp.Builtins()
	i := slices.IndexFunc(builtins, func(b weirhttp.Builtin) bool {
		return b.Name == u.Name || origin.Same(b.URL, u.URL)
	})
	foreign := slices.ContainsFunc(behind, func(from *upstream) bool { return !from.SharesOrigin(u.Upstream) })
	if !foreign || u.Key != "" || i < 0 || builtins[i].KeyEnv == "" {
		return nil
	}
	b := builtins[i]
	key := strings.TrimSpace(os.Getenv(b.KeyEnv))
	chosen := u.hasURL && b.Name == u.Name
	switch {
	case key == "":
		return fmt.Errorf("%s needs a key of its own, since a caller's never goes to another origin; export %s, or name a variable in upstreams.%s.key_env",
			u.Name, b.KeyEnv, u.Name)
	case strings.ContainsFunc(key, unicode.IsControl):
		return fmt.Errorf("%s holds a line break or another control character; set it to the key alone", b.KeyEnv)
	case !chosen && !origin.Same(u.WithDefaults().URL, cmp.Or(base(b.Name), b.URL)):
		return fmt.Errorf("%s may be the key of another server than %s's, since a base URL is set; write upstreams.%s.url to say where it belongs",
			b.KeyEnv, u.Name, u.Name)
	}
	u.FallbackKey = key
	return nil
}

// FollowBaseURLs points each built-in that nothing else has at the base URL that
// the environment gives it, so that as a tier it is where its SDK would call.
func (c *Config) FollowBaseURLs(base BaseURLs) {
	for _, u := range c.upstreams {
		if own, err := parseURL(base(u.Name)); err == nil && u.URL == "" && u.Key == "" {
			u.URL = own
		}
	}
}

// ClearFallbacks removes every chain.
func (c *Config) ClearFallbacks() { c.chains = nil }

// SetFallbacks puts the tiers in list, which has commas between them, behind every
// model of those upstreams, whatever the file says.
//
// A program may use any one of the upstreams. So a tier that is one of them needs
// no key: without one, it stands behind that upstream alone.
func (c *Config) SetFallbacks(upstreams []string, list string, base BaseURLs) error {
	tiers := parseTiers(list)
	if slices.ContainsFunc(tiers, func(t Tier) bool { return t.Upstream == "" }) {
		return errors.New("a tier is missing; write them like openai/gpt-4o-mini,cache with no spaces")
	}
	for _, name := range upstreams {
		ch, from := chain{Chain: fallback.Chain{Key: fallback.Key(name + "/*")}}, c.upstream(name)
		for _, t := range tiers {
			if err := c.checkTier(ch.Chain, t); err != nil {
				return err
			}
			if to := c.find(t.Upstream); to != nil {
				if err := to.findKey([]*upstream{from}, base); err != nil && slices.Contains(upstreams, to.Name) {
					continue
				} else if err != nil {
					return err
				}
			}
			ch.Tiers, ch.where = append(ch.Tiers, t), append(ch.where, problem{})
		}
		c.chains = append(slices.DeleteFunc(c.chains, func(old chain) bool {
			return fallback.ParseTier(string(old.Key)).Upstream == name
		}), ch)
	}
	return nil
}
