//go:build linux

package agents

import (
	"fmt"
	"testing"

	"github.com/weir/weir/e2e/harness"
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
		t.Run(c.name+" "+c.means, func(t *testing.T) {
			t.Parallel()
			k := newTask(t, c.agent)
			c.setUp(k, k.provider.URL()+"/own")
			k.finish()
			k.wantTurns("/own"+c.path, key)
			k.wantHeader("X-Mine", "kept")
		})
	}
}

func TestOpencodeReachesEachKindOfProvider(t *testing.T) {
	t.Parallel()
	for variable, path := range map[string]string{
		"OPENAI_API_KEY":               "/openai/v1/responses",
		"GOOGLE_GENERATIVE_AI_API_KEY": "/gemini/v1beta/models/",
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

// The proxy's port is closed, so a call that is sent to it fails.
func TestAgentGetsPastProxyAndTokenToTheGateway(t *testing.T) {
	forEachAgent(t, func(t *testing.T, a agent) {
		k := newTask(t, a)
		k.env = append(k.env, "HTTP_PROXY=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1", "WEIR_TOKEN=made-up-gateway-token")
		k.finish()
		k.wantTurns("/", key)
		k.wantHeader("Weir-Token", "")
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

// A script hides the agent from weir, which then has only variables to go by.
func TestAgentInsideScriptIsStillRouted(t *testing.T) {
	t.Parallel()
	for _, a := range []agent{claude, gemini, opencode} {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			k := newTask(t, a)
			k.name, k.args = "sh", append([]string{"-c", `"$@"`, "script", a.name}, a.args...)
			k.finish()
		})
	}
}
