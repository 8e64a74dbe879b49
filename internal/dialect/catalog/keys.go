package catalog

import (
	"regexp"
	"strings"
	"sync"
)

// keyPrefixes has the marks with which providers begin their keys.
var keyPrefixes = []struct{ prefix, provider string }{
	{"sk-proj-", OpenAI}, {"sk-svcacct-", OpenAI}, {"sk-ant-", Anthropic}, {"AIza", Gemini}, {"sk-or-", "openrouter"},
	{"gsk_", "groq"}, {"xai-", "xai"}, {"csk-", "cerebras"}, {"fw_", "fireworks"}, {"tgp_", "together"},
}

// KeyIssuer returns the provider whose mark a key has, or nil.
func KeyIssuer(key string) *Provider {
	for _, p := range keyPrefixes {
		if strings.HasPrefix(key, p.prefix) {
			return Named(p.provider)
		}
	}
	return nil
}

// IsUnmarkedKey reports whether key has a shape that several providers use, and that OpenAI,
// Anthropic and Google do not. DeepSeek, DashScope, Mistral, Azure and Z.ai have such keys.
func IsUnmarkedKey(key string) bool { return unmarkedKey().MatchString(key) }

var unmarkedKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:sk-[0-9a-f]{32}|[0-9A-Za-z]{32}|[0-9a-f]{64}|[0-9a-f]{32}\.\w{16})$`)
})
