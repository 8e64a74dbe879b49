package launch

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/gateway"
)

func TestEachSubjectIsShownOnce(t *testing.T) {
	notices := Notices(t.TempDir())
	for _, n := range [][2]string{{"a", "old"}, {"a", "new"}, {"../b", `"other"`}} {
		if err := notices.Post(n[0], n[1]); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{`{"systemMessage":"weir: \"other\"\nweir: new"}` + "\n", ""} {
		var out strings.Builder
		if err := notices.Show(&out); err != nil || out.String() != want {
			t.Errorf("got %q and %v, want %q", &out, err, want)
		}
	}
}

func TestNoticeHookJoinsTheUsersOwn(t *testing.T) {
	for own, before := range map[string]int{`{}`: 0, `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"mine"}]}]}}`: 1} {
		home := t.TempDir()
		p := NewPlan(Command{Args: []string{"claude", "--settings", own}, Env: []string{"HOME=" + home, "USERPROFILE=" + home}, Dir: home}, nil)
		notices, err := p.ShowNotices()
		if err != nil {
			t.Fatal(err)
		}
		args, _, err := p.Apply(Servers{Gateway: gateway.Address{URL: gatewayURL}})
		if err != nil {
			t.Fatal(err)
		}
		got := gjson.GetBytes(read(args[2]), "hooks.Stop.#.hooks.0.command").Array()
		if len(got) != before+1 || before > 0 && got[0].Str != "mine" || !strings.HasSuffix(got[before].Str, " notices "+shellWord(string(notices))) {
			t.Errorf("the hooks are %v", got)
		}
		os.RemoveAll(p.Folder)
		if _, err := os.Stat(string(notices)); err == nil {
			t.Error("the folder of notices outlived the run")
		}
	}
}
