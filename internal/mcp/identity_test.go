package mcp

import (
	"os"
	"strings"
	"testing"
)

func TestNamesTellServersApartAndHoldNoSecret(t *testing.T) {
	for command, want := range map[string]string{
		"npx -y @modelcontextprotocol/server-filesystem@1.2 /home": "server-filesystem",
		"npx @playwright/mcp@latest":                               "playwright",
		"uvx mcp-server-fetch":                                     "mcp-server-fetch",
		"node /opt/weather/dist/index.js hunter2":                  "weather",
		"python -m tools hunter2":                                  "tools",
		`C:\bin\search.exe hunter2`:                                "search",
		"./server hunter2":                                         "server",
		"npx --token hunter2 search":                               "npx",
		"npx https://hunter2@example.com/x":                        "npx",
		"env KEY=hunter2 search":                                   "env",
		"KEY=hunter2 search":                                       "mcp",
		"npx":                                                      "npx",
	} {
		equal(t, command, NameOf(strings.Fields(command)), want)
	}
}

func TestCacheKeyIgnoresOnlyVariablesThatChangeWithEachRun(t *testing.T) {
	s := &Server{Command: []string{"search"}}
	for name, wantSame := range map[string]bool{
		"MODEL_BASE_URL": true, "SHLVL": true, "WEIR_AGENT": true, "CLAUDE_CODE_SSE_PORT": true,
		"SEARCH_KEY": false, "CLAUDE_CODE_OAUTH_TOKEN": false,
	} {
		t.Setenv(name, "1")
		before := s.cacheKey(os.Environ(), []string{"MODEL_BASE_URL"})
		t.Setenv(name, "2")
		equal(t, "same key after a change of "+name, s.cacheKey(os.Environ(), []string{"MODEL_BASE_URL"}) == before, wantSame)
	}
}
