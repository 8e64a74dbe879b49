package fallback_test

import (
	"slices"
	"testing"

	"github.com/weir/weir/internal/fallback"
)

func TestClosestKeyWinsInAnyOrder(t *testing.T) {
	var chains fallback.Chains
	for _, key := range []string{"*", "open*", "openai*", "openai", "openai/gpt-4*", "openai/gpt-4o*", "openai/gpt-4o", "or/meta/*"} {
		chains = append(chains, fallback.Chain{Key: fallback.Key(key), Tiers: []fallback.Tier{{Name: key}}})
	}
	for range 2 {
		for dependency, want := range map[string]string{
			"openai/gpt-4o": "openai/gpt-4o", "openai/gpt-4o-mini": "openai/gpt-4o*", "openai/gpt-4.1": "openai/gpt-4*",
			"openai/o3": "openai", "openai": "openai", "openai2/gpt-4o": "openai*", "openrouter/x": "open*",
			"or/meta/llama": "or/meta/*", "or/qwen/q": "*",
		} {
			d := fallback.ParseTier(dependency)
			if got := chains.For(d.Upstream, d.Name)[0].Name; got != want {
				t.Errorf("%s took the chain of %s, want %s", d, got, want)
			}
		}
		slices.Reverse(chains)
	}
	if got := chains[1:].For("rates", ""); got != nil {
		t.Errorf("no key fits, yet got %v", got)
	}
}
