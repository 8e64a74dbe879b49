package drill

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirtest"
)

const ms = time.Millisecond

// TestMain lets the test binary stand in for weir as an agent. It has no `run`:
// the command's own tests cover the side with weir.
func TestMain(m *testing.M) {
	switch {
	case slices.Equal(os.Args[1:], []string{"drill", AgentCommand}):
		if Agent(context.Background(), os.Stdin, os.Stdout) != nil {
			os.Exit(1)
		}
	case len(os.Args) > 1 && os.Args[1] == "run":
		fmt.Fprintln(os.Stderr, "no gateway here")
	default:
		m.Run()
	}
}

func scenario(t *testing.T, name string) Scenario {
	t.Helper()
	s, err := Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func runOne(ctx context.Context, t *testing.T, trial Trial, watch func([]Progress)) ([]Result, error) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return Run(ctx, self, []Trial{trial}, watch)
}

func TestSwarmOfProcessesIsCountedByAgentsAndProviderAlike(t *testing.T) {
	t.Parallel()
	var last Progress
	trial := Trial{Scenario: scenario(t, "tokens-anthropic"), Load: Load{Agents: 3, Calls: 2}}
	results, err := runOne(t.Context(), t, trial, func(p []Progress) { last = p[0] })
	if err != nil {
		t.Fatal(err)
	}
	if r := results[0]; r.Calls != 6 || r.Served != 6 || r.Failed != 0 || *r.AllowanceUsed <= 0 || *r.AllowanceUsed > 1 || last.Answered != 6 {
		t.Errorf("%+v, after %+v", r, last)
	}
}

func TestAgentThatDiesIsQuoted(t *testing.T) {
	t.Parallel()
	_, err := runOne(t.Context(), t, Trial{Scenario: scenario(t, "burst"), Load: Load{Agents: 2, Calls: 1}, Weirs: 1}, nil)
	if err == nil || !strings.Contains(err.Error(), "no gateway here") {
		t.Error(err)
	}
}

func TestCancellingEndsTheSwarm(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	trial := Trial{Scenario: scenario(t, "requests"), Load: Load{Agents: 2, Calls: 1000}}
	if _, err := runOne(ctx, t, trial, func([]Progress) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestAgentRetriesAsTheOfficialSDKsDo(t *testing.T) {
	for name, c := range map[string]struct {
		effect      weirtest.Effect
		attempts    int
		least, most time.Duration
	}{
		"backoff":        {weirtest.Status(503), 3, 1125 * ms, 1500 * ms},
		"reset":          {weirtest.Reset(), 3, 1125 * ms, 1500 * ms},
		"seconds":        {weirtest.Throttle(6500*ms, weirtest.RetryAfter), 3, 14000 * ms, 14000 * ms},
		"ms first":       {weirtest.Throttle(20*ms, weirtest.RetryAfter|weirtest.RetryAfterMs), 3, 40 * ms, 40 * ms},
		"too long":       {weirtest.Throttle(time.Hour, weirtest.RetryAfter), 3, 1125 * ms, 1500 * ms},
		"own fault":      {weirtest.Status(400), 1, 0, 0},
		"error under OK": {weirtest.ErrorEvent(0), 1, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := weirtest.New(weirtest.Config{Faults: []weirtest.Fault{{Effect: c.effect}}})
			defer p.Close()
			_, err := job{Endpoint: Endpoint{URL: "http://provider"}}.ask(t.Context(), &http.Client{Transport: p.Transport()}, "hi")
			if err == nil || p.Stats().Calls != c.attempts || p.Elapsed() < c.least || p.Elapsed() > c.most {
				t.Errorf("%s: %d attempts in %v: %v", name, p.Stats().Calls, p.Elapsed(), err)
			}
		})
	}
}

// A scenario that plain retries pass would show nothing.
func TestEveryScenarioButTheBurstDefeatsPlainRetries(t *testing.T) {
	for _, s := range Scenarios() {
		synctest.Test(t, func(t *testing.T) {
			jobs := s.plan(Load{Calls: 8}.Or(s.Load))
			p := weirtest.New(s.swarmProvider(jobs))
			defer p.Close()
			client, outcomes := &http.Client{Transport: p.Transport()}, make(chan callReport)
			for _, j := range jobs {
				j.Endpoint.URL = "http://provider"
				go j.run(t.Context(), client, func(o callReport) { outcomes <- o })
			}
			var sum tally
			for range len(jobs) * 8 {
				sum.add("", <-outcomes, p.Elapsed())
			}
			if troubled := p.Stats().Refused > 30 || sum.failed > 30; troubled == (s.Name == "burst") {
				t.Errorf("%s: %d calls failed, with %+v", s.Name, sum.failed, p.Stats())
			}
			if bound := p.Shortest(sequenceOf); bound > sum.last || s.Name == "burst" && bound != sum.last {
				t.Errorf("%s took %v against a bound of %v", s.Name, sum.last, bound)
			}
		})
	}
}

func TestSeedDecidesThePlan(t *testing.T) {
	s := scenario(t, "tokens-openai")
	if plan := s.plan(Load{2, 3, 7}); !reflect.DeepEqual(plan, s.plan(Load{2, 3, 7})) || reflect.DeepEqual(plan, s.plan(Load{2, 3, 8})) {
		t.Error("it does not")
	}
}

func TestRecoveryIsWhenHalfOfTheAgentsAreBack(t *testing.T) {
	entry := func(agent string, second int, r weirtest.Result) weirtest.Entry {
		return weirtest.Entry{Request: &weirtest.Request{Prompt: fmt.Sprintf(promptPrefix, agent, 1)}, At: time.Duration(second) * time.Second, Result: r}
	}
	log := []weirtest.Entry{
		entry("b", 1, weirtest.Served), entry("a", 11, weirtest.Served), entry("a", 12, weirtest.Served),
		entry("b", 12, weirtest.Refused), entry("b", 13, weirtest.Served), entry("c", 19, weirtest.Served),
	}
	if got := recovery(log, 10*time.Second); *got != 3 || recovery(log, time.Minute) != nil {
		t.Error(*got)
	}
}

func TestOwnAgentGetsNoRealKeyOrAddress(t *testing.T) {
	box, err := newSandbox(Scenario{}, weirtest.Config{}, "")
	if err != nil {
		t.Fatal(err)
	}
	defer box.close()
	home := t.TempDir()
	env := box.soloEnv([]string{
		"OPENAI_API_KEY=real", "ANTHROPIC_AUTH_TOKEN=real", "OPENAI_BASE_URL=https://real.example",
		"WEIR_STATE=real", "WEIR_GATEWAY=real", "CODEX_HOME=" + home,
	})
	if all := strings.Join(env, "\n"); strings.Contains(all, "=real") || strings.Contains(all, "real.example") || !strings.Contains(all, home) {
		t.Error(all)
	}
	for _, command := range []string{"codex", "gemini", "python"} {
		if err := box.checkContained([]string{command}, env); err != nil {
			t.Error(err)
		}
	}
	if err := os.WriteFile(filepath.Join(home, "config.toml"), []byte(`openai_base_url = "https://real.example"`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := box.checkContained([]string{"codex"}, env); err == nil || !strings.Contains(err.Error(), "could reach a real provider") {
		t.Errorf("Codex with a base URL of its own: %v", err)
	}
}

func TestComparisonShowsOnlyTheFiguresThatApply(t *testing.T) {
	var out strings.Builder
	err := WriteComparison(&out, []Result{
		{Name: "bare", Calls: 9, Failed: 2, Errors: map[string]int{"503": 2}, ProviderStats: ProviderStats{Seconds: 4, ReachedDead: new(6)}},
		{Name: "weir", Calls: 9, Slowest: 11, ProviderStats: ProviderStats{Seconds: 12, ReachedDead: new(1), Recovery: new(0.5)}},
	})
	want := `                              bare      weir
failed calls                  2 of 9    0 of 9
slowest call                  0.0 s     11.0 s
calls to the dead provider    6         1
time to recover               -         0.5 s
time taken                    4.00 s    12.00 s

bare: 2 failed with 503
`
	if err != nil || out.String() != want {
		t.Errorf("%v\n%s", err, &out)
	}
}

func TestOnlyLiveProgressUsesEscapes(t *testing.T) {
	var plain, live strings.Builder
	for _, watch := range []func([]Progress){PlainProgress(&plain), LiveProgress(&live)} {
		for s := range 7 {
			watch([]Progress{{Name: "weir", Elapsed: time.Duration(s) * time.Second, Down: true, Calls: 20, Answered: 2, Failed: 1}})
		}
	}
	if want := "  5 s  weir            2 answered,   1 failed,    0 429s,   0 503s, provider DOWN\n"; plain.String() != want {
		t.Errorf("%q", &plain)
	}
	if strings.Count(live.String(), "\x1b[2F") != 6 || !strings.Contains(live.String(), "██\x1b[31m▒\x1b") {
		t.Errorf("%q", &live)
	}
}
