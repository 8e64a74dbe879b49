package launch

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func (l launched) wantOpencode(path, want string) {
	l.t.Helper()
	if got := strings.ReplaceAll(gjson.Get(l.getenv(opencodeContent), path).Raw, gatewayURL, "G"); got != want {
		l.t.Errorf("%s is %s, want %s", path, got, want)
	}
}

func opencodeURL(url string) string {
	return `{"provider":{"openai":{"options":{"baseURL":"` + url + `"}}}}`
}

func TestOpencodeKeepsTheUsersOwnContent(t *testing.T) {
	l := machine{env: []string{opencodeContent + `={"theme":"{env:T}", "provider":{"openai":{"options":{"headerTimeout":9000,"baseURL":"http://a.example/v1"}}},}`}}.launch(t, "opencode")
	l.wantOpencode("theme", `"{env:T}"`)
	l.wantOpencode("provider.openai.options.[headerTimeout,baseURL]", `[9000,"G/openai/v1"]`)
	if l.ClientTimeout != 9*time.Second {
		t.Errorf("ClientTimeout is %v, want the user's 9s", l.ClientTimeout)
	}
}

func TestOpencodeStrongestSettingNamesTheUpstream(t *testing.T) {
	w := machine{env: []string{"OPENAI_API_KEY=k", "OPENAI_BASE_URL=https://variable", "OPENCODE_CONFIG=~/named.json", "HOST=host"}, files: map[string]string{}}
	w.launch(t, "opencode").wantUpstreams("openai=https://variable")
	for _, source := range [][2]string{
		{".config/opencode/opencode.jsonc", "global"},
		{"named.json", "named"},
		{"project/opencode.json", "project"},
		{"project/.opencode/opencode.json", "folder"},
	} {
		w.files[source[0]] = opencodeURL("https://{env:HOST}/" + source[1])
		w.launch(t, "opencode").wantUpstreams("openai=https://host/" + source[1])
	}
	w.files["other/opencode.json"] = opencodeURL("https://other")
	w.launch(t, "opencode", "../other").wantUpstreams("openai=https://other")
	w.launch(t, "opencode", "run", "--dir", "../other").wantUpstreams("openai=https://other")
}

// With no model chosen, opencode takes one from the providers that its configuration names.
func TestOpencodeIsGivenNoProviderThatTheUserDidNotName(t *testing.T) {
	machine{env: []string{"ANTHROPIC_API_KEY=k"}, files: map[string]string{
		"project/opencode.json": `{"provider":{"llama.cpp":{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":"http://localhost:8080/v1"}}}}`,
	}}.launch(t, "opencode").wantOpencode("provider.@keys", `["llama.cpp"]`)
}

func TestOpencodeBaseURLThatCannotBeRewrittenIsReadOrReported(t *testing.T) {
	launch := func(config string) launched {
		return machine{files: map[string]string{"project/opencode.json": config}}.launch(t, "opencode")
	}
	launch(opencodeURL("{file:./url.txt}")).wantNote("--protect")
	for _, provider := range []string{
		`{"models":{"m":{"provider":{"api":"https://b.example"}}},"options":{"baseURL":"%s"}}`,
		`{"npm":"@ai-sdk/azure","options":{"baseURL":"%s"}}`,
	} {
		config := `{"provider":{"openai":` + provider + `}}`
		launch(fmt.Sprintf(config, "https://a.example")).wantRead("a.example")
		l := launch(fmt.Sprintf(config, "http://a.example"))
		l.wantUpstreams()
		l.wantNote("openai")
	}
}
