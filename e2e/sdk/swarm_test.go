package sdk

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/weirtest"
)

// lostCalls runs 16 processes, eight on OpenAI's SDKs and eight on Anthropic's,
// and returns the calls that got no answer. Eight processes at 400 ms a call ask
// for 20 calls a second, which is four times each model's limit.
func lostCalls(t *testing.T, clients []client) (lost []outcome) {
	t.Helper()
	p := weirtest.Start(t, weirtest.Config{
		Latency: weirtest.Range{Min: 200 * time.Millisecond, Max: 600 * time.Millisecond},
		Limits:  []weirtest.Limit{{N: 300, Used: 292}},
		Hint:    weirtest.RetryAfter,
		Faults:  []weirtest.Fault{{Effect: weirtest.Status(http.StatusServiceUnavailable), After: 8 * time.Second, For: 10 * time.Second}},
	})
	env := harness.Env(t, pointAt(p.URL())...)
	outcomes := make([][]outcome, 16)
	var wg sync.WaitGroup
	for i := range outcomes {
		d := []weirtest.Dialect{weirtest.Chat, weirtest.Messages}[i/8]
		calls := slices.Repeat([]call{{d, "hi", false}, {d, "hi", true}}, 6)
		wg.Go(func() { outcomes[i] = clients[i%len(clients)].run(t, env, calls) })
	}
	wg.Wait()
	lost = slices.DeleteFunc(slices.Concat(outcomes...), func(o outcome) bool { return o == outcome{Text: weirtest.DefaultText} })
	t.Logf("%d calls lost; the provider saw %+v", len(lost), p.Stats())
	if p.Stats().Faulted == 0 {
		t.Error("the swarm never met the outage")
	}
	return lost
}

func TestSwarmOfSDKsUnderWeirLosesNoCall(t *testing.T) {
	t.Parallel()
	all := clients(t)
	for i, c := range all {
		all[i] = c.underWeir(t)
	}
	for _, o := range lostCalls(t, all) {
		t.Errorf("%+v", o)
	}
}

func TestSameSwarmWithoutWeirLosesCalls(t *testing.T) {
	t.Parallel()
	if len(lostCalls(t, clients(t))) == 0 {
		t.Error("no call was lost")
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
