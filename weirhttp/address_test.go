package weirhttp

import (
	"net/url"
	"testing"
)

func TestURLsJoinAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		api              API
		base, rest, want string
	}{
		{OpenAI, "http://h/", "/v1/responses?a=b;c", "http://h/v1/responses?a=b;c"},
		{OpenAI, "http://h/v1/", "/v1/responses", "http://h/v1/responses"},
		{OpenAI, "http://h/v1", "/responses", "http://h/v1/responses"},
		{OpenAI, "http://h", "/chat/completions", "http://h/chat/completions"},
		{OpenAI, "https://api.groq.com/openai", "/chat/completions", "https://api.groq.com/openai/v1/chat/completions"},
		{OpenAI, "https://api.groq.com/openai", "/openai/v1/models", "https://api.groq.com/openai/v1/models"},
		{OpenAI, "http://h/api", "/api/chat", "http://h/api/api/chat"},
		{OpenAI, "http://localhost:11434", "/api/chat", "http://localhost:11434/api/chat"},
		{OpenAI, "http://h/backend-api/codex", "/responses", "http://h/backend-api/codex/responses"},
		{OpenAI, "http://h/api/paas/v4", "/v1/chat/completions", "http://h/api/paas/v4/chat/completions"},
		{OpenAI, "http://h/v1beta/openai/", "/v1/chat/completions", "http://h/v1beta/openai/chat/completions"},
		{OpenAI, "http://h/openai/deployments/d?api-version=1", "/v1/embeddings?a=b", "http://h/openai/deployments/d/embeddings?api-version=1&a=b"},
		{Anthropic, "http://h/x", "/messages", "http://h/x/v1/messages"},
		{Anthropic, "http://h/v1/acct/anthropic", "/v1/messages", "http://h/v1/acct/anthropic/v1/messages"},
		{Anthropic, "https://api.anthropic.com", "/api/hello", "https://api.anthropic.com/api/hello"},
		{Gemini, "http://h/v1beta", "/v1/models/m:countTokens", "http://h/v1/models/m:countTokens"},
		{Gemini, "http://h", "/v1internal:generateContent", "http://h/v1internal:generateContent"},
		{HTTP, "http://h/v1/", "/v1/a%2Fb//c/", "http://h/v1/v1/a%2Fb//c/"},
		{HTTP, "http://h", "/x?", "http://h/x?"},
		{HTTP, "http://u:p@h/hook", "", "http://h/hook"},
	} {
		rest, err := url.Parse(c.rest)
		if err != nil {
			t.Fatal(err)
		}
		a := newAddress(&Upstream{URL: c.base, API: c.api})
		if got := a.join(rest).String(); got != c.want {
			t.Errorf("%s + %s: got %s, want %s", c.base, c.rest, got, c.want)
		}
	}
}

func TestEverySpellingOfAURLIsOneDependency(t *testing.T) {
	for _, base := range []string{"https://h/api", "HTTPS://H:443/api/", "https://u:p@h/api/v1/?key=k"} {
		if got := newAddress(&Upstream{URL: base, API: OpenAI}).canonical; got != "https://h/api" {
			t.Errorf("%s: got %s", base, got)
		}
	}
}
