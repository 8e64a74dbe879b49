package sdk

import (
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/drill"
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

// It is not parallel, since it counts the calls that slip out as a circuit opens.
func TestSwarmOverFourGatewaysRidesOutAnOutage(t *testing.T) {
	r := drillFourGateways(t, "outage")
	t.Logf("%d calls reached the dead provider; traffic was back in %.1f s", *r.ReachedDead, *r.Recovery)
	if *r.ReachedDead > 15 || *r.Recovery > 5 {
		t.Error("want at most 15 calls, and 5 s")
	}
}

// drillFourGateways plays a scenario with an outage, in which no call may fail.
func drillFourGateways(t *testing.T, scenario string) drill.Result {
	t.Helper()
	s, err := drill.Find(scenario)
	if err != nil {
		t.Fatal(err)
	}
	results, err := drill.Run(t.Context(), harness.Weir(t), []drill.Trial{{Scenario: s, Load: s.Load, Weirs: 4}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	r := results[0]
	if r.Failed > 0 || r.Recovery == nil {
		t.Fatalf("%d calls failed: %v", r.Failed, r.Errors)
	}
	return r
}

// It is not parallel, since it counts the calls that slip out as a circuit opens.
func TestSwarmWithAFallbackWorksThroughAnOutageAndSaysSo(t *testing.T) {
	r := drillFourGateways(t, "fallback")
	t.Logf("the slowest call took %.1f s; %d reached the dead provider; traffic was back in %.1f s; %d of %d degraded answers said so",
		r.Slowest, *r.ReachedDead, *r.Recovery, r.Disclosed, *r.FellBack)
	if r.Slowest > 3 || *r.ReachedDead > 15 || *r.Recovery > 5 || r.Disclosed == 0 || r.Disclosed != *r.FellBack {
		t.Error("want at most 3 s, 15 calls and 5 s, and all of them")
	}
}
