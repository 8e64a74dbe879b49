// Package drill runs a swarm of real processes against a simulated provider,
// without weir and with it, and measures what happens to their calls.
package drill

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/weirtest"
)

// A Scenario is a provider's behaviour, and the kind of load that meets it.
type Scenario struct {
	Name  string
	About string // completes "The provider …"
	Load  Load   // the usual size

	dialect weirtest.Dialect // empty means Chat
	limits  func(scale) []weirtest.Limit
	hint    weirtest.Hint
	charges bool // for refused calls

	outage       bool
	outageAt     time.Duration // for a swarm; a lone agent meets it at once
	fallback     bool          // weir is given a second provider, of another dialect
	largePrompts bool
	together     bool // each agent makes all its calls at once
	urgent       bool // one more agent has high priority, and the rest low
}

// A Load is the size of a swarm.
type Load struct {
	Agents int    `json:"agents"`
	Calls  int    `json:"calls_each"`
	Seed   uint64 `json:"seed"` // of latencies and prompts
}

// Or returns l with a zero size taken from usual.
func (l Load) Or(usual Load) Load {
	return Load{cmp.Or(l.Agents, usual.Agents), cmp.Or(l.Calls, usual.Calls), l.Seed}
}

// A scale fits a scenario's limits to whoever meets them.
type scale struct {
	rate     int // calls a second
	inHand   int // calls at the start
	inFlight int
	tokens   int // in an average call
}

const (
	outageLasts = 10 * time.Second
	// openAIHint is what OpenAI's refusals carry.
	openAIHint = weirtest.RetryAfter | weirtest.InBody
)

// Scenarios lists every scenario. The first is the default.
func Scenarios() []Scenario {
	swarm := Load{Agents: 32, Calls: 15}
	return []Scenario{
		{
			Name: "storm", About: "announces a limit on requests, then goes down for 10 s", Load: swarm,
			limits: drainedRequests, hint: openAIHint, outage: true, outageAt: 10 * time.Second,
		},
		{
			Name: "outage", About: "has no limit, but answers 503 for 10 s", Load: swarm,
			outage: true, outageAt: 2 * time.Second,
		},
		{
			Name: "fallback", About: "answers 503 for 10 s, while weir has another to fall back on", Load: Load{Agents: 32, Calls: 50},
			outage: true, outageAt: 2 * time.Second, fallback: true,
		},
		{
			Name: "requests", About: "announces a limit on requests", Load: swarm,
			limits: drainedRequests, hint: openAIHint,
		},
		{
			Name: "tokens-openai", About: "announces a limit on tokens, in OpenAI's headers", Load: swarm,
			limits: drainedTokens(weirtest.Tokens), hint: openAIHint, largePrompts: true,
		},
		{
			Name: "tokens-anthropic", About: "announces a limit on tokens, in Anthropic's headers", Load: swarm,
			limits: drainedTokens(weirtest.InputTokens), hint: weirtest.RetryAfter, largePrompts: true, dialect: weirtest.Messages,
		},
		{
			Name: "charged", About: "announces a limit on requests, and counts refused calls too", Load: swarm,
			limits: drainedRequests, hint: openAIHint, charges: true,
		},
		{
			Name: "per-second", About: "announces a limit per minute, but enforces it per second", Load: swarm,
			limits: perSecond, hint: weirtest.RetryAfter,
		},
		{Name: "silent-rate", About: "limits the rate of requests without saying so", Load: swarm, limits: silentRate},
		{Name: "silent-cap", About: "caps the calls in flight without saying so", Load: swarm, limits: silentCap},
		{
			Name: "priority", About: "announces a limit that a swarm saturates, while one agent has high priority", Load: swarm,
			limits: drainedRequests, hint: openAIHint, urgent: true,
		},
		{Name: "burst", About: "has no limit, and gets every call at once", Load: Load{Agents: 25, Calls: 8}, together: true},
	}
}

// Find returns the scenario with that name.
func Find(name string) (Scenario, error) {
	var names []string
	for _, s := range Scenarios() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Scenario{}, fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(names, ", "))
}

// provider describes the scenario's provider, with any outage at the given time.
func (s Scenario) provider(sc scale, outageAt time.Duration) weirtest.Config {
	c := weirtest.Config{Hint: s.hint, ChargeRefused: s.charges}
	if s.limits != nil {
		c.Limits = s.limits(sc)
	}
	if s.outage {
		c.Faults = []weirtest.Fault{{Effect: weirtest.Status(http.StatusServiceUnavailable), After: outageAt, For: outageLasts}}
	}
	return c
}

// drained is a minute's bucket with little left, as a swarm soon finds it.
func drained(unit weirtest.Unit, sc scale, cost int) weirtest.Limit {
	n := 60 * sc.rate * cost
	return weirtest.Limit{Unit: unit, N: n, Used: n - sc.inHand*cost}
}

func drainedRequests(sc scale) []weirtest.Limit {
	return []weirtest.Limit{drained(weirtest.Requests, sc, 1)}
}

// drainedTokens announces roomy limits beside the tight one, as providers do.
func drainedTokens(unit weirtest.Unit) func(scale) []weirtest.Limit {
	return func(sc scale) []weirtest.Limit {
		return []weirtest.Limit{drained(unit, sc, sc.tokens), {N: 10_000}, {Unit: weirtest.OutputTokens, N: 2_000_000}}
	}
}

// perSecond leaves the announced bucket full, so that its headers mislead.
func perSecond(sc scale) []weirtest.Limit {
	return []weirtest.Limit{{N: 60 * sc.rate}, {N: sc.rate, Per: time.Second, Shape: weirtest.FixedWindow, Silent: true}}
}

func silentRate(sc scale) []weirtest.Limit {
	return []weirtest.Limit{{N: sc.rate, Per: time.Second, Burst: sc.inHand, Silent: true}}
}

func silentCap(sc scale) []weirtest.Limit {
	return []weirtest.Limit{{Unit: weirtest.InFlight, N: sc.inFlight}}
}
