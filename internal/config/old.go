package config

import "github.com/weir/weir/internal/fallback"

// form is the former name of syntax, which fuzz_test.go still uses.
type form[T any] = syntax[T]

// checkTier is what mcp.go still calls in place of fallback.Upstreams.CanAnswer.
func (u *upstream) checkTier(t Tier, to *upstream) error {
	known := fallback.Upstreams{u.describe()}
	if to != nil {
		known = append(known, to.describe())
	}
	return known.CheckTier(fallback.Key(u.Name), t)
}
