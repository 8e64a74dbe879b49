package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/mcp"
)

const servers = `upstreams:
  search:
    api: mcp
    command: [npx, -y, some-search, --key, hunter2, '${REGION}']
    dir: ${REGION}/work
    env: {KEY: '${SEARCH_KEY}', OTHER: hunter2}
    limits: {requests: 1/s}
    errors: {throttled: [slow down], unavailable: []}
    tools:
      find: {effect: read_only, timeouts: {first_byte: 2m}, limits: {concurrency: 1}}
  github:
    api: mcp
    url: https://user:hunter2@example.com/hunter2/?key=hunter2
    key_env: SPARE_KEY
    headers: {X-Team: hunter2}
  idle: {api: mcp, command: idle, env: {KEY: '${NEVER_SET}'}}
fallbacks:
  search/find: [{tool: github/search, args: {query: q}}, cache]
  search/*: [github, search/find]
`

func TestMCPKeysReachTheirFields(t *testing.T) {
	t.Setenv("REGION", "eu")
	t.Setenv("SEARCH_KEY", "one")
	t.Setenv("SPARE_KEY", "two")
	s, tiers, err := parse(t, servers).MCP("search")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "command", s.Command, []string{"npx", "-y", "some-search", "--key", "hunter2", "eu"})
	equal(t, "dir", s.Dir, "eu/work")
	equal(t, "env", s.Env, map[string]string{"KEY": "one", "OTHER": "hunter2"})
	equal(t, "limit", s.Policy.Limits.Requests, weir.Rate{N: 1, Per: time.Second})
	equal(t, "a default", s.Policy.WhenOpen, weir.Fail)
	equal(t, "pattern", s.Errors.Throttled[0].MatchString("Slow Down"), true)
	equal(t, "no patterns, and not the built-in", s.Errors.Unavailable != nil, true)
	equal(t, "tool", s.Tools["find"], mcp.Tool{
		Effect: mcp.ReadOnly, Timeouts: mcp.Timeouts{FirstByte: 2 * time.Minute}, Limits: weir.Limits{Concurrency: 1},
	})

	spare := tiers("find")[0].Server
	equal(t, "url", spare.URL, "https://user:hunter2@example.com/hunter2/?key=hunter2")
	equal(t, "headers", spare.Headers, map[string]string{"Authorization": "Bearer two", "X-Team": "hunter2"})
	equal(t, "tiers", tiers("find"), []mcp.Tier{{Server: spare, Tool: "search", Args: map[string]string{"query": "q"}}, {Tool: "find"}})
	equal(t, "another tool's", tiers("news"), []mcp.Tier{{Server: spare, Tool: "news"}, {Server: s, Tool: "find"}})
}

func TestMCPServerIsPrintedWithoutItsSecretsAndServedByNoGateway(t *testing.T) {
	c := parse(t, servers)
	printed := written(t, c)
	equal(t, "a secret is printed", strings.Contains(printed, "hunter2"), false)
	for _, shown := range []string{"[npx, -y, some-search, --key, REDACTED, '${REGION}']", "${SEARCH_KEY}", "[slow down]", "effect: read_only"} {
		equal(t, shown+" is printed", strings.Contains(printed, shown), true)
	}
	equal(t, "printed again", written(t, parse(t, printed)), printed)
	for _, u := range c.Upstreams() {
		equal(t, u.Name+" is an MCP server", u.API == mcpAPI, false)
	}
}

func TestOnlyTheVariablesOfTheServersInUseMustBeSet(t *testing.T) {
	t.Setenv("REGION", "eu")
	t.Setenv("SEARCH_KEY", "one")
	t.Setenv("SPARE_KEY", "")
	file := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(file, []byte(strings.Replace(servers, "\n", "\n  openai: {key_env: NEVER_SET}\n", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := LoadWithoutKeys(file)
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = c.MCP("search")
	equal(t, "error", fmt.Sprint(err), "upstreams.github: SPARE_KEY is empty or not set; set it where your MCP client starts weir")
}

func TestCommandFindsItsSettingsOrANameOfItsOwn(t *testing.T) {
	for command, want := range map[string]string{"idle": "idle", "idle --other": "idle-mcp", "openai": "openai-mcp", "cache": "cache-mcp", "npx new": "new"} {
		name, err := parse(t, servers).AddMCPCommand("", strings.Fields(command))
		equal(t, command, fmt.Sprint(name, err), want+"<nil>")
	}
}

func TestServerWithoutItsAPIIsNotTakenForAnHTTPTool(t *testing.T) {
	equal(t, "problems", problems(t, "upstreams: {search: {command: a}}\nfallbacks: {search/find: [cache]}"),
		"weir.yaml:1: upstreams.search.command: has no effect unless api is mcp; set api, or remove this key")
}

func TestMistakesInAnMCPServerAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"api: mcp":                                             "needs a command",
		"api: mcp, command: a, url: 'http://a'":                "both a command and a url",
		"api: mcp, command: npx server hunter2":                "needs a list of words",
		"api: mcp, command: []":                                "needs a list of words",
		"api: mcp, command: [a, {b: hunter2}]":                 "plain text",
		"url: 'http://a', command: a":                          "unless api is mcp",
		"api: mcp, command: a, headers: {A: hunter2}":          "a command takes env",
		"api: mcp, url: 'http://a', env: {A: hunter2}":         "on a server with a url",
		"api: mcp, url: 'http://a', headers: {'A B': hunter2}": "not a header's name",
		"api: mcp, command: a, env: {A: }":                     "needs a value",
		"api: mcp, command: a, env: {KEY=hunter2}":             "not a variable's name",
		"api: mcp, command: a, key_env: KEY":                   "give a command its key with env",
		"api: mcp, command: a, errors: {throttled: ['(']}":     "missing closing )",
		"api: mcp, command: a, tools: {b: {effect: safe}}":     "read_only, idempotent or write",
		"api: mcp, command: a, tools: {b*: {}}":                "matched exactly",
		"api: mcp, command: a, limits: {tokens: 1/s}":          "uses no tokens",
	} {
		_, err := parseText("weir.yaml", []byte("upstreams: {s: {"+keys+"}}"))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q and no secret", keys, got, want)
		}
	}
}
