package compat

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirtest"
)

func eachVersion(t *testing.T, test func(t *testing.T, version string)) {
	versions, err := filepath.Glob("testdata/v*")
	check(t, err)
	for _, v := range versions {
		t.Run(filepath.Base(v), func(t *testing.T) { test(t, v) })
	}
}

// want compares got as it prints.
func want(t *testing.T, what, text string, got ...any) {
	t.Helper()
	if printed := strings.TrimSpace(fmt.Sprintln(got...)); printed != text {
		t.Errorf("%s:\n got %s\nwant %s", what, printed, text)
	}
}

func TestEveryVersionsConfigurationStillMeansTheSame(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := loadConfig(t, version)
		main, spare := c.Upstreams()[0], c.Upstreams()[1]
		p, counted := main.Policy, main.Models["counted"]
		want(t, "upstream", "https://main.example/v1 openai made-up whole 48h0m0s 20s 40s", main.URL, main.API, main.Key, main.Stream, main.StaleFor, main.Timeouts.FirstByte, main.Timeouts.Idle)
		want(t, "limits", "900 1m0s 300000 8", p.Limits.Requests.N, p.Limits.Requests.Per, p.Limits.Tokens.N, p.Limits.Concurrency)
		want(t, "retry", "2 250ms 0.1 101 [unavailable] true", p.Retry.Attempts, p.Retry.Base, p.Retry.Jitter, len(p.Retry.On.Statuses), p.Retry.On.Outcomes, p.Retry.On.Timeout)
		b := p.Breaker
		want(t, "breaker", "4 4 0.75 1m30s 2s 1m0s 2", b.Failures, b.Throttles, b.Ratio, b.Window, b.Cooldown, b.MaxCooldown, b.Probes)
		want(t, "waits", "fail 2m0s 5s", p.WhenOpen, p.MaxWait, p.FallbackAfter)
		want(t, "model", "5000000 24h0m0s [429] 3 wait", counted.Limits.Tokens.N, counted.Limits.Tokens.Per, counted.Breaker.On.Statuses, counted.Breaker.Failures, counted.WhenOpen)
		small, l := spare.Capacities["small"], spare.FallbackLimit
		want(t, "tier", "10 5s 30000 2 200000 8192 true true", l.Requests.N, l.Requests.Per, l.Tokens.N, l.Concurrency, small.Context, small.MaxOutput, small.NoTools, small.NoImages)
		a := c.Alarms
		want(t, "alarms", "1m0s 9 0.9 https://alarms.example/hook [page-me --urgent]", a.OpenFor, a.Trips, a.ErrorRate, a.Webhook, a.Command)

		server, tiers, err := c.MCP("search")
		check(t, err)
		find, e, tier := server.Tools["find"], server.Errors, tiers("find")[0]
		want(t, "MCP server", "[search-server --quiet] /srv/search map[SEARCH_KEY:made-up-too] 1 1 1", server.Command, server.Dir, server.Env, len(e.Throttled), len(e.Unavailable), len(e.Ignore))
		want(t, "MCP tool", "read_only 1 2m0s 1m0s", find.Effect, find.Limits.Requests.N, find.Timeouts.FirstByte, find.Timeouts.Idle)
		want(t, "MCP tier", "https://remote.example/mcp map[X-Team:made-up-too] lookup map[query:q]", tier.Server.URL, tier.Server.Headers, tier.Tool, tier.Args)
	})
}

func TestEveryVersionsStateStillOpens(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		if *write {
			writeState(t, version)
		}
		c, dir := loadConfig(t, version), unpack(t, version)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(10 * time.Minute) // Every bubble's clock starts at the same time.
			p := start(t, c, weir.Options{State: dir})
			p.checkFigures()
			p.checkEvents()
			want(t, "warnings", "", p.warnings.String())
			p.checkCalls()
		})
	})
}

func (p *process) big(s weir.Status) weir.DependencyStatus {
	i := slices.IndexFunc(s.Dependencies, func(d weir.DependencyStatus) bool { return d.Name == "main/big" })
	if i < 0 {
		p.t.Fatalf("main/big is not among %+v", s.Dependencies)
	}
	return s.Dependencies[i]
}

func (p *process) checkFigures() {
	t, s := p.t, p.Status()
	big := p.big(s)
	want(t, "circuit", "half-open 1", big.Circuit, big.Trips)
	want(t, "outcomes", "map[fallback:4 ok:3] map[ok:3 unavailable:6] map[spare/small:4]", big.CallOutcomes, big.AttemptOutcomes, big.FallbackTiers)
	want(t, "figures", "2 18 24 3 3", big.Retries, big.InputTokens, big.OutputTokens, big.Latency.Count, big.Latency.Seconds)
	var limits, history []string
	for _, l := range big.Limits {
		limits = append(limits, fmt.Sprint(l.Source, " ", l.Limit, " ", l.Unit))
	}
	want(t, "limits", "[announced 500 requests]", limits)
	for _, point := range p.big(p.StatusSince(time.Hour)).History {
		if point.Calls > 0 {
			history = append(history, fmt.Sprint(point.Time.UTC().Format("15:04="), point.Calls))
		}
	}
	want(t, "history", "[00:00=1 00:01=1 00:02=1 00:03=2 00:04=2]", history)
	if len(s.Agents) != 1 || len(s.Holds) != 1 || len(s.Alarms) != 1 {
		t.Fatalf("agents %+v, holds %+v, alarms %+v", s.Agents, s.Holds, s.Alarms)
	}
	want(t, "agent", "writer 8", s.Agents[0].Name, s.Agents[0].Calls)
	want(t, "hold", "main/held 12:05", s.Holds[0].Pattern, s.Holds[0].Until.UTC().Format("15:04"))
}

func (p *process) checkEvents() {
	var events []string
	for _, e := range p.Events() {
		events = append(events, fmt.Sprint(e.Kind, ":", e.Dependency))
	}
	want(p.t, "events", "[fallback:main/big trip:main/big fallback:main/big fallback:main/big alarm:main/big fallback:main/big]", events)
}

// checkCalls finds the stored facts by today's keys, which a listing does not.
func (p *process) checkCalls() {
	p.provider.Inject(weirtest.Fault{Effect: weirtest.Status(503)})
	for question, degraded := range map[string]string{"Where is Madrid?": "stale", "where is madrid": "similar"} {
		outcome, body := p.ask("big", question)
		want(p.t, question, degraded+" true", outcome, strings.Contains(body, weirtest.DefaultText))
	}
	outcome, _ := p.quote()
	want(p.t, "a tool's read", "stale", outcome)
	outcome, _ = p.ask("held", "Hello?")
	want(p.t, "a held model", "circuit_open", outcome)
	want(p.t, "calls, old and new", "9", p.big(p.Status()).Calls)
}
