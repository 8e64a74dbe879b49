package sdk

import (
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/drill"
)

// It is not parallel, since it counts the calls that slip out as a circuit opens.
func TestSwarmWithAFallbackWorksThroughAnOutageAndSaysSo(t *testing.T) {
	s, err := drill.Find("fallback")
	if err != nil {
		t.Fatal(err)
	}
	results, err := drill.Run(t.Context(), harness.Weir(t), []drill.Trial{{Scenario: s, Load: s.Load, Weirs: 4}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	r := results[0]
	if r.Failed > 0 || r.Recovery == nil || *r.FellBack == 0 {
		t.Fatalf("%d calls failed (%v), and %d fell back", r.Failed, r.Errors, *r.FellBack)
	}
	t.Logf("the slowest call took %.1f s; %d reached the dead provider; traffic was back in %.1f s; %d of %d degraded answers said so",
		r.Slowest, *r.ReachedDead, *r.Recovery, r.Disclosed, *r.FellBack)
	if r.Slowest > 3 || *r.ReachedDead > 15 || *r.Recovery > 5 || r.Disclosed != *r.FellBack {
		t.Error("want at most 3 s, 15 calls and 5 s, and all of them")
	}
}
