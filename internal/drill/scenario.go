// Package drill runs a swarm of real processes against a simulated provider,
// without weir and with it, and measures what happens to their calls.
package drill

import (
	"cmp"
	"fmt"
	"math/rand/v2"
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
	charges bool // refused calls count against the limit

	outage       bool
	outageAt     time.Duration // for a swarm; the user's own agent meets the outage at once
	fallback     bool          // weir is given a second provider, of another dialect
	largePrompts bool
	startOver    time.Duration // the span over which the agents start
	together     bool          // each agent makes all its calls at once
	urgent       bool          // one more agent has high priority, and the rest low
}

// A Load is the size of a swarm.
type Load struct {
	Agents int    `json:"agents"`
	Calls  int    `json:"calls_each"`
	Seed   uint64 `json:"seed"` // of latencies and prompts
}

// Or returns l, with Agents and Calls taken from usual where they are zero.
func (l Load) Or(usual Load) Load {
	return Load{cmp.Or(l.Agents, usual.Agents), cmp.Or(l.Calls, usual.Calls), l.Seed}
}

// A scale sets the size of a scenario's limits, which are larger for a swarm
// than for a single agent.
type scale struct {
	rate     int // calls a second
	burst    int // calls that are allowed at once at the start
	inFlight int
	tokens   int // in an average call
}

const (
	outageLength = 10 * time.Second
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
			limits: perSecond, hint: weirtest.RetryAfter, startOver: 100 * time.Millisecond,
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
		c.Faults = []weirtest.Fault{{Effect: weirtest.Status(http.StatusServiceUnavailable), After: outageAt, For: outageLength}}
	}
	return c
}

// drained returns a limit per minute that is used up but for the initial burst.
// A swarm soon brings any limit to that state, so the drill starts there.
func drained(unit weirtest.Unit, sc scale, cost int) weirtest.Limit {
	n := 60 * sc.rate * cost
	return weirtest.Limit{Unit: unit, N: n, Used: n - sc.burst*cost}
}

func drainedRequests(sc scale) []weirtest.Limit {
	return []weirtest.Limit{drained(weirtest.Requests, sc, 1)}
}

// drainedTokens returns a tight limit on tokens, and two generous limits that
// are announced beside it, as real providers do.
func drainedTokens(unit weirtest.Unit) func(scale) []weirtest.Limit {
	return func(sc scale) []weirtest.Limit {
		return []weirtest.Limit{drained(unit, sc, sc.tokens), {N: 10_000}, {Unit: weirtest.OutputTokens, N: 2_000_000}}
	}
}

// perSecond announces a limit per minute but enforces it per second, so the
// headers promise more than the provider allows.
func perSecond(sc scale) []weirtest.Limit {
	return []weirtest.Limit{{N: 60 * sc.rate}, {N: sc.rate, Per: time.Second, Shape: weirtest.FixedWindow, Silent: true}}
}

func silentRate(sc scale) []weirtest.Limit {
	return []weirtest.Limit{{N: sc.rate, Per: time.Second, Burst: sc.burst, Silent: true}}
}

func silentCap(sc scale) []weirtest.Limit {
	return []weirtest.Limit{{Unit: weirtest.InFlight, N: sc.inFlight}}
}

// A job is all that one agent process has to do.
type job struct {
	Name     string
	Priority string
	Dialect  weirtest.Dialect
	Endpoint Endpoint
	Together bool          // make all calls at once
	Delay    time.Duration // before the first call
	Think    time.Duration // before each call
	Calls    []call
}

// An Endpoint is where agents send their calls.
type Endpoint struct {
	URL    string // the API's base, without /v1
	Header map[string]string
}

type call struct {
	Prompt  string
	Latency time.Duration
}

// promptPrefix starts every prompt. It tells the provider which sequence the
// call belongs to and how long to take over it. The work is therefore the same
// through any gateway, and in any order of arrival.
const promptPrefix = "%s takes %d ms."

const (
	filler      = "Read the failing test, find the cause in parser.go, and propose the smallest change that fixes it. "
	urgentAgent = "urgent"
)

// plan draws every agent's calls from the load's seed.
func (s Scenario) plan(load Load) []job {
	rng := rand.New(rand.NewPCG(load.Seed, 0))
	jobs := make([]job, load.Agents)
	for i := range jobs {
		jobs[i] = s.job(fmt.Sprintf("agent-%d", i+1), load.Calls, rng)
		if s.urgent {
			jobs[i].Priority = "low"
		}
	}
	for i := range jobs {
		jobs[i].Delay = s.startOver * time.Duration(i) / time.Duration(len(jobs))
	}
	if s.urgent {
		j := s.job(urgentAgent, load.Calls, rng)
		j.Priority, j.Think = "high", 750*time.Millisecond
		jobs = append([]job{j}, jobs...)
	}
	return jobs
}

func (s Scenario) job(name string, calls int, rng *rand.Rand) job {
	j := job{Name: name, Dialect: cmp.Or(s.dialect, weirtest.Chat), Together: s.together}
	for i := range calls {
		ms, size, sequence := 200+rng.IntN(401), 600, name
		if s.largePrompts {
			size += rng.IntN(19_401)
		}
		if s.together {
			sequence = fmt.Sprintf("%s.%d", name, i)
		}
		prompt := fmt.Sprintf(promptPrefix, sequence, ms) + " " + strings.Repeat(filler, size/len(filler)+1)
		j.Calls = append(j.Calls, call{prompt[:size], time.Duration(ms) * time.Millisecond})
	}
	return j
}

// readPrompt parses promptPrefix. A sequence is a series of calls that are made
// one after another: usually all the calls of one agent.
func readPrompt(r *weirtest.Request) (sequence string, latency time.Duration) {
	var ms int
	_, _ = fmt.Sscanf(r.Prompt, promptPrefix, &sequence, &ms) // any other prompt is answered at once
	return sequence, time.Duration(ms) * time.Millisecond
}

func sequenceOf(r *weirtest.Request) string {
	sequence, _ := readPrompt(r)
	return sequence
}

// swarmProvider configures the scenario's provider for a swarm. Its limits allow
// 20 calls of the jobs' average size a second, after an initial burst of 32.
func (s Scenario) swarmProvider(jobs []job) weirtest.Config {
	calls, tokens := 0, 0
	for _, j := range jobs {
		for _, c := range j.Calls {
			calls++
			tokens += weirtest.CountTokens(c.Prompt)
		}
	}
	c := s.provider(scale{rate: 20, burst: 32, inFlight: 8, tokens: tokens / calls}, s.outageAt)
	c.Answer = func(r *weirtest.Request) weirtest.Answer {
		_, latency := readPrompt(r)
		return weirtest.Answer{Text: weirtest.DefaultText, Latency: latency}
	}
	return c
}
