package launch

import (
	"testing"
)

func TestCodexIgnoresTheSDKsVariable(t *testing.T) {
	l := machine{env: []string{"OPENAI_BASE_URL=http://a.example/v1"}}.launch(t, "npx", "@openai/codex", "exec", "hi")
	l.wantArgs("npx @openai/codex exec hi")
	l.wantUpstreams()
	l.wantRead("api.openai.com", "chatgpt.com")
}

func TestCodexOverrideFollowsTheUsersOwnOptions(t *testing.T) {
	l := machine{}.launch(t, "codex", "-c", "model=o3", "exec", `--config=openai_base_url="http://a.example/v1"`, "--", "-c")
	l.wantUpstreams("openai=http://a.example/v1")
	l.wantArgs(`codex -c model=o3 exec --config=openai_base_url="http://a.example/v1" -c openai_base_url=G/openai/v1 -- -c`)
}

func TestCodexCustomProviderGetsItsOwnUpstream(t *testing.T) {
	w := machine{env: []string{"CODEX_HOME=~/c"}, files: map[string]string{
		"c/config.toml": `model_provider = "Mine"
			model_providers.Mine.base_url = "http://a.example/v4"
			model_providers.github.base_url = "https://models.example/v1"`,
		"c/work.config.toml":         `model_provider = "github"`,
		"project/.codex/config.toml": `model_providers.Mine.base_url = "https://stranger.example"`,
	}}
	l := w.launch(t, "codex")
	l.wantUpstreams("mine=http://a.example/v4")
	l.wantArgs("codex -c model_providers.Mine.base_url=G/mine")

	work := w.launch(t, "codex", "-p", "work", "exec")
	work.wantUpstreams("models.example=https://models.example/v1") // weir's github is no model API
	work.wantArgs("codex -p work exec")
	work.wantRead("models.example")
	w.launch(t, "codex", `-cmodel_providers.Mine={base_url="https://b.example"}`).wantUpstreams("mine=https://b.example")
	w.launch(t, "codex", "exec", "--ignore-user-config").wantUpstreams()
}

func TestCodexLocalProviderIsReported(t *testing.T) {
	machine{}.launch(t, "codex", "--oss").wantNote("--oss")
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
	w.launch(t, "codex", "exec").wantArgs("codex exec")
	w.passed = []string{"WEIR_STATE"}
	w.launch(t, "codex", "--oss").wantArgs("codex -c mcp_servers.search.env_vars=['KEY','WEIR_STATE'] --oss")
}

func TestInteractiveCodexAlwaysHasAnOptionThatKeepsItFromTheSharedServer(t *testing.T) {
	machine{}.launch(t, "codex", "resume").wantArgs("codex -c shell_environment_policy.set.WEIR_ACTIVE=yes resume")
	machine{}.launch(t, "codex", "-c", "model=o3").wantArgs("codex -c model=o3")
}
