package sdk

import (
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

func TestDrillPutsTheUsersOwnAgentThroughAnOutage(t *testing.T) {
	t.Parallel()
	usual := weirtest.Start(t, weirtest.Config{})
	node := clients(t)[1]
	drilled := client{"drill", append([]string{harness.Weir(t), "drill", "outage", "--"}, node.command...)}
	calls := everyKindOfCall()
	for i, got := range drilled.run(t, harness.Env(t, pointAt(usual.URL())...), calls) {
		if got != (outcome{Text: weirtest.DefaultText}) {
			t.Errorf("%s: %+v", calls[i].Prompt, got)
		}
	}
	if n := len(usual.Log()); n > 0 {
		t.Errorf("%d requests reached the user's usual provider", n)
	}
}
