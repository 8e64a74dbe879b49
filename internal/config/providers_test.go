package config

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/dialect/catalog"
)

func loadText(t *testing.T, yaml string) *Config {
	t.Helper()
	c, err := new(Config).parse("weir.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestModelAPITakesErrorPatterns(t *testing.T) {
	c := loadText(t, "upstreams: {local: {url: 'http://localhost:8080', api: openai, errors: {spent: ['out of juice'], does_not_fit: [huge]}}}")
	if e := c.Upstreams()[0].Errors; len(e.Spent) != 1 || !e.Spent[0].MatchString("we are out of juice") || len(e.DoesNotFit) != 1 {
		t.Errorf("got %+v", e)
	}
}

func TestGitHubIsProtectedOnlyIfTheFileMentionsIt(t *testing.T) {
	for yaml, want := range map[string]bool{
		"": false, "upstreams: {github: {max_wait: 1m}}": true, "fallbacks: {github: [cache]}": true, "fallbacks: {'*': [cache]}": false,
		"upstreams: {github: {api: mcp, command: [server]}}": false,
	} {
		if c := loadText(t, yaml); c.Protects("github") != want || !c.Protects("openai") {
			t.Errorf("%q: want %v", yaml, want)
		}
	}
}

func TestCloudTiersNeedNoKey(t *testing.T) {
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "")
	t.Setenv("AZURE_OPENAI_API_KEY", "")
	none := func(string) string { return "" }
	if _, err := loadText(t, "upstreams: {azure: {url: 'https://a.openai.azure.com'}}\nfallbacks: {anthropic: [bedrock/a, vertex/b, azure/c]}").Fallbacks(none); err != nil {
		t.Error(err)
	}
	if _, err := loadText(t, "fallbacks: {anthropic: [azure/c]}").Fallbacks(none); err == nil || !strings.Contains(err.Error(), "upstreams.azure.url") {
		t.Errorf("got %v", err)
	}
}

func TestOverridesReachOtherHosts(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "")
	c := loadText(t, "")
	c.SetMaxWait(time.Hour)
	if err := c.SetFallbacks([]string{"openai"}, "openai/mini,ollama/qwen3,cache", func(string) string { return "" }); err != nil {
		t.Fatal(err)
	}
	if o := c.Others; o.Models.MaxWait != time.Hour || o.Tools.MaxWait != time.Hour || !slices.Equal(o.Tiers, []string{"ollama/qwen3", "cache"}) {
		t.Errorf("got %+v", o)
	}
}

func TestEveryProviderIsInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/providers.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range catalog.All {
		_, rest, found := strings.Cut(string(page), "\n| `"+p.Name+"` |")
		if row, _, _ := strings.Cut(rest, "\n"); !found || !strings.Contains(row, p.URL) || !strings.Contains(row, p.KeyEnv) {
			t.Errorf("the row for %s lacks %s or %s", p.Name, p.URL, p.KeyEnv)
		}
	}
}
