package sdk

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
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
