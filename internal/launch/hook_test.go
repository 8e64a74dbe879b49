package launch

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/gateway"
)

func TestNoticeHookJoinsTheUsersOwn(t *testing.T) {
	for own, before := range map[string]int{`{}`: 0, `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"mine"}]}]}}`: 1} {
		home := t.TempDir()
		p := NewPlan(Command{Args: []string{"claude", "--settings", own}, Env: []string{"HOME=" + home, "USERPROFILE=" + home}, Dir: home}, nil)
		box, err := p.ShowNotices()
		if err != nil {
			t.Fatal(err)
		}
		args, _, err := p.Apply(gateway.Address{URL: gatewayURL})
		if err != nil {
			t.Fatal(err)
		}
		got := gjson.GetBytes(read(args[2]), "hooks.Stop.#.hooks.0.command").Array()
		if len(got) != before+1 || before > 0 && got[0].Str != "mine" || !strings.HasSuffix(got[before].Str, " notices "+shellWord(string(box))) {
			t.Errorf("the hooks are %v", got)
		}
		p.Close()
		if _, err := os.Stat(string(box)); err == nil {
			t.Error("the box outlived the run")
		}
	}
}

func TestBaseURLOfAGatewayIsNotTheUsersOwn(t *testing.T) {
	for url, want := range map[string]string{
		"https://proxy.example/openai/v1": "https://proxy.example/openai/v1",
		"http://127.0.0.1:8080/v1":        "http://127.0.0.1:8080/v1",
		"http://127.0.0.1:7433/openai/v1": "",
		"http://team:1/~token/openai/v1":  "",
	} {
		if got := BaseURLs([]string{"OPENAI_BASE_URL=" + url, gatewayVariable + "=http://team:1/~token"})("openai"); got != want {
			t.Errorf("%s: got %q", url, got)
		}
	}
}
