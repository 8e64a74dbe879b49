package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

func noBase(string) string { return "" }

func clearKeys(t *testing.T) {
	for _, b := range weirhttp.Builtins() {
		if b.KeyEnv != "" {
			t.Setenv(b.KeyEnv, "")
		}
	}
}

const withChains = `upstreams:
  ollama:
    fallback_limit: {tokens: 5M/day}
    models:
      qwen3: {context: 32k, max_output: 4096, tools: true, images: false, fallback_after: 1s}
  rates: {url: https://rates.example, stale_for: 1h, fallback_after: 2s, not_secret: [id, from]}
  mirror: {url: https://mirror.example}
fallbacks:
  openai/gpt-4*:
    - openai/gpt-4o-mini
    - anthropic/claude-haiku-4-5
    - ollama/qwen3:8b, cache, similar
  openai/gpt-4-pinned: []
  rates: [mirror, cache]
`

func TestChainsAndTheirSettingsAreReadAndPrinted(t *testing.T) {
	clearKeys(t)
	t.Setenv("ANTHROPIC_API_KEY", "s3cret")
	c := parse(t, written(t, parse(t, withChains)))
	got, err := c.Fallbacks(noBase)
	equal(t, "error", err, nil)
	equal(t, "chains", got, weirhttp.Fallbacks{
		"openai/gpt-4*":       {"openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "ollama/qwen3:8b", "cache", "similar"},
		"openai/gpt-4-pinned": {}, "rates": {"mirror", "cache"},
	})
	ollama, rates := find(t, c, "ollama"), find(t, c, "rates")
	equal(t, "capacity", ollama.Capacities["qwen3"], weirhttp.Capacity{Context: 32000, MaxOutput: 4096, NoImages: true})
	equal(t, "cap", ollama.FallbackLimit.Tokens, weir.Rate{N: 5e6, Per: 24 * time.Hour})
	equal(t, "times", []time.Duration{rates.StaleFor, rates.Policy.FallbackAfter, ollama.Models["qwen3"].FallbackAfter},
		[]time.Duration{time.Hour, 2 * time.Second, time.Second})
	equal(t, "the tier's key", find(t, c, "anthropic").FallbackKey, "s3cret")
	equal(t, "a key lent to callers", find(t, c, "anthropic").Key, "")
	equal(t, "the key is printed", strings.Contains(written(t, c), "s3cret"), false)
	equal(t, "what is no key", rates.NotSecret, []string{"id", "from"})
	equal(t, "one chain", c.Chain("rates", ""), []Tier{{Upstream: "mirror"}, {Upstream: "cache"}})
}

func TestMistakesInChainsNameTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		"opnai/gpt-4o: [cache]":                "write openai if",
		"openai/*-mini: [cache]":               "may only end",
		"openai: [antropic/haiku]":             "write anthropic if",
		"openai: [gpt-4o-mini]":                "write upstream/model",
		"openai: [cach]":                       "write cache if",
		"openai: [cache, cache]":               "twice",
		"openai/a: [openai/a]":                 "its own fallback",
		"openai: [ollama/*]":                   "exact name",
		"openai: [github]":                     "cannot answer",
		"github: [similar]":                    "only for model APIs",
		"rates/latest: [cache]":                "all its paths",
		"openai:":                              "needs tiers",
		"openai: [{tool: groq, args: {a: b}}]": "only an MCP tool",
	} {
		_, err := parseText("weir.yaml", []byte("fallbacks:\n  "+line+"\nupstreams: {rates: {url: 'https://rates.example'}}"))
		if err == nil || !strings.HasPrefix(err.Error(), "weir.yaml:2: fallbacks.") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestTierAtAnotherOriginNeedsItsKey(t *testing.T) {
	clearKeys(t)
	_, err := parse(t, withChains).Fallbacks(noBase)
	if err == nil || !strings.HasPrefix(err.Error(), "weir.yaml:11: ") || strings.Count(err.Error(), "_API_KEY") != 1 {
		t.Errorf("got %v", err)
	}
}

func TestUsualKeyGoesOnlyWhereItsSDKWouldSendIt(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "secret")
	proxy := func(name string) string { return map[string]string{"anthropic": "https://proxy.example"}[name] }
	if _, err := parse(t, withChains).Fallbacks(proxy); err == nil {
		t.Error("a proxy's key would go to the provider")
	}
	c := parse(t, withChains)
	equal(t, "SetURL", c.SetURL("anthropic", "https://from-a-repository.example"), nil)
	if _, err := c.Fallbacks(noBase); err == nil {
		t.Error("the provider's key would go to a stranger")
	}
	c = parse(t, withChains)
	c.FollowBaseURLs(proxy)
	_, err := c.Fallbacks(proxy)
	equal(t, "following the base URL", []any{err, find(t, c, "anthropic").URL}, []any{nil, "https://proxy.example"})
}

func TestFlagReplacesTheFilesChains(t *testing.T) {
	clearKeys(t)
	c := parse(t, withChains)
	equal(t, "error", c.SetFallbacks([]string{"openai", "anthropic"}, "anthropic/haiku, cache", noBase), nil)
	got, err := c.Fallbacks(noBase)
	equal(t, "error", err, nil)
	equal(t, "chains", got, weirhttp.Fallbacks{"openai/*": {"cache"}, "anthropic/*": {"anthropic/haiku", "cache"}, "rates": {"mirror", "cache"}})
	if err := c.SetFallbacks([]string{"anthropic"}, "groq/llama", noBase); err == nil || !strings.Contains(err.Error(), "GROQ_API_KEY") {
		t.Errorf("a tier without its key: %v", err)
	}
}

func TestMisspeltAPIIsReportedAlone(t *testing.T) {
	_, err := parseText("weir.yaml", []byte(`upstreams:
  local: {url: 'http://localhost:8080', api: opnai, stream: whole}
  search: {api: mpc, command: [server]}
fallbacks: {local/a: [similar], openai: [local/a]}`))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 2 || strings.Count(err.Error(), "is not an API") != 2 {
		t.Errorf("got %v", err)
	}
}

// What passes the configuration's checks must also pass the transport's.
func TestDefaultPortDoesNotHideThatATierNeedsAKey(t *testing.T) {
	const file = `upstreams:
  custom: {url: 'https://api.openai.com:443', api: openai}
fallbacks: {anthropic: [custom/gpt-4o]}`
	clearKeys(t)
	if _, err := parse(t, file).Fallbacks(noBase); err == nil || !strings.Contains(err.Error(), "OPENAI_API_KEY") {
		t.Errorf("without the key: got %v", err)
	}

	t.Setenv("OPENAI_API_KEY", "secret")
	c := parse(t, file)
	fallbacks, err := c.Fallbacks(noBase)
	equal(t, "with the key", err, nil)
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	_, err = weirhttp.New(w, weirhttp.Options{Upstreams: c.Upstreams(), Fallbacks: fallbacks})
	equal(t, "starting the transport", err, nil)
}
