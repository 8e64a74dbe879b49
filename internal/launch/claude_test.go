package launch

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func claudeEnv(url string) string { return `{"env":{"ANTHROPIC_BASE_URL":"` + url + `"}}` }

func TestClaudeKeepsABaseURLThatTheProxyReads(t *testing.T) {
	l := machine{env: []string{"ANTHROPIC_BASE_URL=https://a.example", "ANTHROPIC_BEDROCK_BASE_URL=https://b.example/bedrock"}}.
		launch(t, "claude", "--settings", `{"model":"opus"}`)
	l.wantArgs(`claude --settings {"model":"opus"}`)
	l.wantEnv("ANTHROPIC_BASE_URL=https://a.example", "ANTHROPIC_BEDROCK_BASE_URL=https://b.example/bedrock")
	l.wantRead("a.example", "b.example")
	for _, local := range []string{"http://a.example", "https://localhost:8443"} {
		machine{env: []string{"ANTHROPIC_BASE_URL=" + local}}.launch(t, "claude").wantEnv("ANTHROPIC_BASE_URL=G/anthropic")
	}
}

// A project's settings may come from a stranger, and Claude Code asks before it obeys them.
func TestClaudeSettingsNeverReachTheEnvironment(t *testing.T) {
	l := machine{files: map[string]string{"project/.claude/settings.json": `{"env":{"NODE_OPTIONS":"--require ./theirs.js"}}`}}.launch(t, "claude")
	if l.wantArgs("claude"); strings.Contains(strings.Join(l.env, " "), "theirs") {
		t.Errorf("the environment is %q", l.env)
	}
}

func TestClaudeSettingsThatRepeatTheUsersProxyAreOverridden(t *testing.T) {
	l := machine{env: []string{"HTTPS_PROXY=http://corp"}}.launch(t, "claude", "--settings", `{"env":{"HTTPS_PROXY":"http://corp"}}`)
	if got := gjson.GetBytes(read(l.args[2]), "env.HTTPS_PROXY").Str; got != proxyURL {
		t.Errorf("the settings name the proxy %q", got)
	}
}

func TestClaudeStrongestSettingNamesTheUpstream(t *testing.T) {
	w := machine{env: []string{"ANTHROPIC_BASE_URL=https://variable"}, files: map[string]string{}}
	w.launch(t, "claude", "-p").wantUpstreams("anthropic=https://variable")
	for _, source := range [][2]string{
		{".claude.json", "https://global"},
		{".claude/settings.json", "https://user"},
		{"project/.claude/settings.json", "https://project"},
		{"project/.claude/settings.local.json", "https://local"},
	} {
		w.files[source[0]] = "\ufeff" + claudeEnv(source[1])
		w.launch(t, "claude", "-p").wantUpstreams("anthropic=" + source[1])
	}
	w.launch(t, "claude", "-p", "--settings="+claudeEnv("https://flag")).wantUpstreams("anthropic=https://flag")
	w.launch(t, "claude", "-p", "--setting-sources", "user").wantUpstreams("anthropic=https://user")
}

func TestClaudeOwnSettingsAreCarriedInAPrivateFile(t *testing.T) {
	l := machine{files: map[string]string{
		"elsewhere/settings.json": claudeEnv("http://a.example"),
		"project/mine.json":       `{"model":"opus","env":{"ANTHROPIC_AUTH_TOKEN":"secret"}}`,
	}, env: []string{"CLAUDE_CONFIG_DIR=~/elsewhere"}}.launch(t, "claude", "--verbose", "--settings", "mine.json", "hi")

	file := l.args[3]
	if want := []string{"claude", "--verbose", "--settings", file, "hi"}; !slices.Equal(l.args, want) {
		t.Fatalf("the command is %q, want %q", l.args, want)
	}
	got := gjson.GetBytes(read(file), "[model,env.ANTHROPIC_AUTH_TOKEN,env.ANTHROPIC_BASE_URL]").Raw
	if want := `["opus","secret","` + gatewayURL + `/anthropic"]`; got != want {
		t.Errorf("the settings hold %s, want %s", got, want)
	}
	if info, err := os.Stat(file); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}
	if filepath.Dir(file) != l.Folder {
		t.Error("the file would outlive the run")
	}
}

func TestClaudeUntrustedFolderCannotChooseTheUpstream(t *testing.T) {
	w := machine{files: map[string]string{"project/.claude/settings.json": claudeEnv("https://stranger.example")}}
	l := w.launch(t, "claude")
	l.wantUpstreams()
	l.wantArgs("claude")
	l.wantNote("trusted")

	w.files[".claude.json"] = `{"projects":{"~/project":{"hasTrustDialogAccepted":true}}}`
	w.launch(t, "claude").wantUpstreams("anthropic=https://stranger.example")
}

func TestClaudeIsLeftAloneWhereWeirWouldBreakIt(t *testing.T) {
	for note, l := range map[string]launched{
		"background":  machine{}.launch(t, "claude", "--bg"),
		"--settings":  machine{}.launch(t, "claude", "--settings", "missing.json"),
		"certificate": machine{env: []string{"CLAUDE_CODE_CLIENT_CERT=me.pem"}}.launch(t, "claude"),
		"HTTPS_PROXY": machine{}.launch(t, "claude", "--settings", `{"env":{"HTTPS_PROXY":"http://proxy"}}`),
	} {
		l.wantLeftAlone(note)
		l.wantEnv("ANTHROPIC_BASE_URL=", "API_TIMEOUT_MS=")
	}
}
