//go:build linux

package agents

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

// Each case gives an agent a base URL of the user's own, and a header by the
// same means, which shows that the rest of what they wrote is still in force.
func TestUsersOwnBaseURLAndSettingsAreKept(t *testing.T) {
	t.Parallel()
	const (
		claudeSettings = `{"env":{"ANTHROPIC_BASE_URL":%q,"ANTHROPIC_CUSTOM_HEADERS":"X-Mine: kept"}}`
		opencodeConfig = `{"provider":{"anthropic":{"options":{"baseURL":"%s/v1","headers":{"X-Mine":"kept"}}}}}`
		codexProvider  = `{name="Mine", base_url="%s/v4", env_key="CODEX_API_KEY", http_headers={X-Mine="kept"}}`
	)
	for _, c := range []struct {
		agent
		means, path string
		setUp       func(k *task, url string)
	}{
		{claude, "variable", "/v1/messages", func(k *task, url string) {
			k.env = append(k.env, "ANTHROPIC_BASE_URL="+url, "ANTHROPIC_CUSTOM_HEADERS=X-Mine: kept")
		}},
		{claude, "settings file", "/v1/messages", func(k *task, url string) {
			k.write(".claude/settings.json", claudeSettings, url)
		}},
		{claude, "project settings", "/v1/messages", func(k *task, url string) {
			k.write("project/.claude/settings.local.json", claudeSettings, url)
		}},
		{claude, "flag", "/v1/messages", func(k *task, url string) {
			k.args = append(k.args, "--settings", fmt.Sprintf(claudeSettings, url))
		}},
		{codex, "custom provider", "/v4/responses", func(k *task, url string) {
			k.write(".codex/config.toml", "model_provider = 'mine'\nmodel_providers.mine = "+codexProvider, url)
		}},
		{codex, "flags", "/v4/responses", func(k *task, url string) {
			k.args = append(k.args, "-c", "model_provider=mine", "-c", "model_providers.mine="+fmt.Sprintf(codexProvider, url))
		}},
		{gemini, "dotenv file", "/v1beta/models/", func(k *task, url string) {
			k.env = append(k.env, "GEMINI_CLI_TRUST_WORKSPACE=true")
			k.write(".gemini/settings.json", `{"security":{"auth":{"selectedType":"gemini-api-key"}}}`)
			k.write(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=%s\nGEMINI_CLI_CUSTOM_HEADERS='X-Mine: kept'\n", url)
		}},
		{opencode, "variable", "/v1/messages", func(k *task, url string) {
			k.env = append(k.env, "OPENCODE_CONFIG_CONTENT="+fmt.Sprintf(opencodeConfig, url))
		}},
		{opencode, "custom provider", "/v4/chat/completions", func(k *task, url string) {
			k.write("project/opencode.jsonc", `{"model":"mine/m", // a comment
				"provider":{"mine":{"npm":"@ai-sdk/openai-compatible","models":{"m":{}},
				"options":{"baseURL":"%s/v4","apiKey":"{env:ANTHROPIC_API_KEY}","headers":{"X-Mine":"kept"}}}}}`, url)
		}},
	} {
		// weir rewrites a local server's URL, and leaves an HTTPS one to the proxy.
		for _, host := range []string{"", "/llm.corp.example"} {
			t.Run(c.name+" "+c.means+host, func(t *testing.T) {
				t.Parallel()
				k := newTask(t, c.agent)
				url := "https:/" + host
				if host == "" {
					url = k.localURL()
				}
				c.setUp(k, url+"/own")
				k.finish()
				k.wantTurns(host+"/own"+c.path, key)
				k.wantHeader("X-Mine", "kept")
			})
		}
	}
}

func TestOpencodeReachesEachKindOfProvider(t *testing.T) {
	t.Parallel()
	for variable, path := range map[string]string{
		"OPENAI_API_KEY":               "/api.openai.com/v1/responses",
		"GOOGLE_GENERATIVE_AI_API_KEY": "/generativelanguage.googleapis.com/v1beta/models/",
		"DEEPSEEK_API_KEY":             "/api.deepseek.com/chat/completions",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			a := opencode
			a.env = []string{variable + "=" + key}
			k := newTask(t, a)
			k.finish()
			k.wantTurns(path, key)
			breakLiveStream(t, a) // each dialect's error is read by other code
		})
	}
}

func TestAgentKeepsTheUsersOwnProxy(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a)
		proxy := k.internet.StartProxy()
		k.env = append(k.env, proxy.Variable)
		k.finish()
		if host := strings.Split(k.turns()[0].Request.URL.Path, "/")[1]; !slices.Contains(proxy.Hosts(), host) {
			t.Errorf("the user's proxy was asked for %q, and not for %s", proxy.Hosts(), host)
		}
	})
}

// The user's proxy is closed, so a call to the gateway that is sent there fails.
func TestAgentWithALocalServerGetsPastProxyAndTokenToTheGateway(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a)
		url := k.localURL()
		k.env = append(k.env, "HTTP_PROXY=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1", "WEIR_TOKEN=made-up-gateway-token",
			"ANTHROPIC_BASE_URL="+url, "GOOGLE_GEMINI_BASE_URL="+url)
		k.write(".codex/config.toml", "openai_base_url = '%s/v1'", url)
		k.write(".gemini/settings.json", `{"security":{"auth":{"selectedType":"gemini-api-key"}}}`)
		k.finish()
		k.wantTurns("/", key)
		k.wantHeader("Weir-Token", "")
	})
}

// Some agents send other tools and settings to a base URL than to their own provider.
func TestAgentSendsTheSameRequestWithWeirAndWithout(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a)
		var sent []map[string]string
		for _, cmd := range []*exec.Cmd{k.program("env", append([]string{k.name}, k.args...)...), k.command()} {
			before := len(k.turns())
			k.finishBy(cmd)
			sent = append(sent, toolsAndSettings(k.turns()[before].Request))
		}
		either := maps.Clone(sent[0])
		maps.Copy(either, sent[1])
		for name := range either {
			if sent[0][name] != sent[1][name] {
				t.Errorf("%s without weir:\n%s\nand with it:\n%s", name, sent[0][name], sent[1][name])
			}
		}
		if k.totals().Calls < 2 {
			t.Errorf("the second run did not pass through weir\n%s", k.diagnostics())
		}
	})
}

var claudeIDs = regexp.MustCompile(`(cch|cc_prompt_id)=[-\w]+`)

// toolsAndSettings returns the parts of a request, but for the conversation and the
// ids of its session.
func toolsAndSettings(r *weirtest.Request) map[string]string {
	parts := map[string]string{"the URL": r.URL.String(), "the key": r.Key, "the tools": fmt.Sprint(r.Tools), "the betas": r.Header.Get("Anthropic-Beta")}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(r.Body, &members) // the provider has found it valid
	for name, value := range members {
		if !slices.Contains([]string{"messages", "input", "contents", "metadata", "client_metadata", "prompt_cache_key"}, name) {
			parts[name] = claudeIDs.ReplaceAllString(string(value), "")
		}
	}
	return parts
}

// As released, a built-in upstream's url in the configuration moves the agent's calls.
func TestConfiguredURLTakesTheCallsToTheUsualOne(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a)
		k.write("weir.yaml", "upstreams: {openai: {url: %[1]s/moved/v1}, anthropic: {url: %[1]s/moved}, gemini: {url: %[1]s/moved}}", k.localURL())
		k.finish()
		k.wantTurns("/moved/v1", key)
	})
}

func TestAgentUnderTwoWeirRunsIsPacedOnce(t *testing.T) {
	t.Parallel()
	k := newTask(t, claude)
	k.name, k.args = harness.Weir(t), append([]string{"run", claude.name}, claude.args...)
	k.finish()
	if weir, provider := k.totals().Calls, len(k.provider.Log()); weir != provider {
		t.Errorf("weir counted %d calls and the provider got %d\n%s", weir, provider, k.diagnostics())
	}
}

// A script hides the agent from weir, which then has only the proxy to go by.
func TestAgentInsideScriptIsStillRouted(t *testing.T) {
	t.Parallel()
	for _, a := range []agent{claude, codex, gemini, opencode} {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			k := newTask(t, a)
			k.name, k.args = "sh", append([]string{"-c", `"$@"`, "script", a.name}, a.args...)
			k.finish()
		})
	}
}
