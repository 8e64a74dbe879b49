package launch

import (
	"encoding/base64"
	"net/http"
	"testing"
)

func TestCodexLoginChoosesTheOriginCallByCall(t *testing.T) {
	// Codex ignores this variable, so its key must not go there.
	l := machine{env: []string{"OPENAI_BASE_URL=https://a.example/v1"}}.launch(t, "npx", "@openai/codex", "exec", "hi")
	l.wantArgs("npx @openai/codex -c openai_base_url=G/openai/v1 exec hi")
	l.wantUpstreams("openai", "chatgpt")
	login := http.Header{"Chatgpt-Account-Id": {"a"}}
	const path = "/openai/v1/responses"
	if key, chat := l.Reroute(path, http.Header{}), l.Reroute(path, login); key != path || chat != "/chatgpt/responses" {
		t.Errorf("a key goes to %s and a login to %s", key, chat)
	}

	own := machine{}.launch(t, "codex", "-c", "openai_base_url=https://a.example/v1")
	if got := own.Reroute(path, login); got != path {
		t.Errorf("a login left the user's own base URL for %s", got)
	}
}

func TestCodexOverrideFollowsTheUsersOwnOptions(t *testing.T) {
	l := machine{}.launch(t, "codex", "-c", "model=o3", "exec", `--config=openai_base_url="https://a.example/v1"`, "--", "-c")
	l.wantUpstreams("openai=https://a.example/v1")
	l.wantArgs(`codex -c model=o3 exec --config=openai_base_url="https://a.example/v1" -c openai_base_url=G/openai/v1 -- -c`)
}

func TestCodexCustomProviderGetsItsOwnUpstream(t *testing.T) {
	w := machine{env: []string{"CODEX_HOME=~/c"}, files: map[string]string{
		"c/config.toml": `model_provider = "Mine"
			model_providers.Mine.base_url = "https://a.example/v4"
			model_providers.github.base_url = "https://models.example/v1"`,
		"c/work.config.toml":         `model_provider = "github"`,
		"project/.codex/config.toml": `model_providers.Mine.base_url = "https://stranger.example"`,
	}}
	l := w.launch(t, "codex")
	l.wantUpstreams("mine=https://a.example/v4")
	l.wantArgs("codex -c model_providers.Mine.base_url=G/mine")

	w.launch(t, "codex", "-p", "work").wantUpstreams("models.example=https://models.example/v1") // weir's github is no model API
	w.launch(t, "codex", `-cmodel_providers.Mine={base_url="https://b.example"}`).wantUpstreams("mine=https://b.example")
	w.launch(t, "codex", "exec", "--ignore-user-config").wantUpstreams("openai", "chatgpt")
}

func TestCodexIsLeftAloneWhereItsOriginIsUnknown(t *testing.T) {
	for note, l := range map[string]launched{
		"--oss":          machine{}.launch(t, "codex", "--oss"),
		"amazon-bedrock": machine{}.launch(t, "codex", "-c", "model_provider=amazon-bedrock"),
		"TOML":           machine{files: map[string]string{".codex/config.toml": "[oops"}}.launch(t, "codex"),
	} {
		l.wantNote(note)
		l.wantUpstreams()
	}
}

func TestCodexLoginWithItsOwnBackendIsLeftAlone(t *testing.T) {
	loggedIn := func(claims string) machine {
		token := "h." + base64.RawURLEncoding.EncodeToString([]byte(`{"https://api.openai.com/auth":`+claims+`}`)) + ".s"
		return machine{files: map[string]string{".codex/auth.json": `{"tokens":{"id_token":"` + token + `"}}`}}
	}
	loggedIn(`{}`).launch(t, "codex").wantUpstreams("openai", "chatgpt")
	loggedIn(`{}`).launch(t, "codex", "-c", "chatgpt_base_url=https://a.example").wantUpstreams()
	loggedIn(`{"chatgpt_account_is_fedramp":true}`).launch(t, "codex").wantUpstreams()
}

func TestProviderNeverTakesANameThatMeansSomethingElse(t *testing.T) {
	for _, name := range []string{"cache", "Similar", "metrics", "healthz", "é"} {
		machine{}.launch(t, "codex", "-c", "model_provider="+name, "-c", "model_providers."+name+".base_url=https://a.example/v1").
			wantUpstreams("a.example=https://a.example/v1")
		machine{env: []string{opencodeContent + `={"provider":{"` + name + `":{"npm":"@ai-sdk/openai","api":"http://cache/v1"}}}`}}.
			launch(t, "opencode").wantUpstreams("cache_=http://cache/v1")
	}
}

func TestCodexPassesVariablesOnToWeirAloneOfItsServers(t *testing.T) {
	w := machine{files: map[string]string{".codex/config.toml": `
		mcp_servers.search = {command = "/usr/bin/weir", args = ["mcp", "search"], env_vars = ["KEY"]}
		mcp_servers.other = {command = "npx"}`}}
	w.launch(t, "codex", "--oss").wantArgs("codex --oss")
	w.passed = []string{"WEIR_STATE"}
	w.launch(t, "codex", "--oss").wantArgs("codex -c mcp_servers.search.env_vars=['KEY','WEIR_STATE'] --oss")
}
