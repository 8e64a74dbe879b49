package launch

import (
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

func TestOpencodeRoutesOnlyProvidersThatHaveCredentials(t *testing.T) {
	l := machine{
		env:   []string{"ANTHROPIC_API_KEY=k"},
		files: map[string]string{".local/share/opencode/auth.json": `{"google":{"type":"api"},"openai":{"type":"oauth"}}`},
	}.launch(t, "opencode")
	l.wantUpstreams("anthropic", "gemini")
	l.wantOpencode("provider.@values.#.options.baseURL", `["G/anthropic/v1","G/gemini/v1beta"]`)
	l.wantNote("openai")
}

func TestOpencodeKeepsTheUsersOwnContent(t *testing.T) {
	l := machine{env: []string{opencodeContent + `={"theme":"{env:T}", "provider":{"openai":{"options":{"headerTimeout":9000}}},}`}}.launch(t, "opencode")
	l.wantOpencode("theme", `"{env:T}"`)
	l.wantOpencode("provider.openai.options.[headerTimeout,chunkTimeout,baseURL]", `[9000,86400000,"G/openai/v1"]`)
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

func TestOpencodeDefaultModelIsNotChanged(t *testing.T) {
	w := machine{env: []string{"ANTHROPIC_API_KEY=k"}, files: map[string]string{
		"project/opencode.json": `{"provider":{"llama.cpp":{"npm":"@ai-sdk/openai-compatible","options":{"baseURL":"http://localhost:8080/v1"}}}}`,
	}}
	w.launch(t, "opencode").wantOpencode("provider.@keys", `["llama.cpp"]`)
	w.launch(t, "opencode", "-m", "anthropic/m").wantOpencode("provider.@keys", `["anthropic","llama.cpp"]`)
}

func TestOpencodeProviderIsLeftAloneWhereItsOriginIsUnknown(t *testing.T) {
	for _, config := range []string{
		opencodeURL("{file:./url.txt}"),
		`{"provider":{"openai":{"models":{"m":{"provider":{"api":"https://a.example"}}}}}}`,
		`{"provider":{"openai":{"npm":"@ai-sdk/azure","options":{"baseURL":"https://a.example"}}}}`,
	} {
		l := machine{files: map[string]string{"project/opencode.json": config}}.launch(t, "opencode")
		l.wantUpstreams()
		l.wantNote("openai")
	}
	machine{
		env:   []string{"OPENAI_API_KEY=k"},
		files: map[string]string{".local/share/opencode/auth.json": `{"https://corp.example":{"type":"wellknown"}}`},
	}.launch(t, "opencode").wantUpstreams()
}
