// Package swarm measures weir against patient backoff, on a swarm of agents and
// a modelled provider.
//
// Unlike package simulator, which drives the policy alone, it sends real HTTP
// requests through weirhttp and uses only weir's public API. The provider shares
// no parsing with weir. [Run] is meant for a testing/synctest bubble, where an
// hour of a swarm takes about a second.
//
// A [Scenario] describes the agents and the provider. Its seed decides the work
// and the provider's luck: the same call meets the same failures, hangs and
// latencies whoever sends it. Two runs of a scenario therefore differ only by how
// the calls were scheduled, and by the jitter of the retries.
//
// The tests print the reports:
//
//	go test ./internal/simulator/swarm -v -run Targets -full -seeds 3
//	go test ./internal/simulator/swarm -v -run Random -random 1000
//
// With -redis the processes share a real Redis server, and -trace prints every attempt.
package swarm

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
)

// A Scenario is one swarm and one provider.
type Scenario struct {
	Seed     uint64
	Workload Workload
	Provider Provider
}

// A Workload is what the agents have to do. Each agent has one task, which is a
// series of streamed calls. Sizes are in tokens.
type Workload struct {
	Agents, Turns int
	// SystemPrompt is the size of the prefix that all agents share.
	SystemPrompt int
	// MinPrompt and MaxPrompt bound the size of an agent's own first message.
	MinPrompt, MaxPrompt int
	// Growth is how much a turn adds to the conversation, on average. Zero means
	// that there is no conversation: every call has a new first message.
	Growth int
	// Think is the average pause between an answer and the agent's next call.
	Think time.Duration
	// Stagger is the span over which the agents start. Zero means all at once.
	Stagger time.Duration
	// Keys and Models are how many of each the agents are spread over. Zero means one.
	Keys, Models int
	// SystemLast writes a Messages request's system prompt after its messages, as
	// several SDKs do. The provider still reads it first.
	SystemLast bool
	Priority   weir.Priority
}

// A Provider describes how a model API behaves. All keys belong to one
// organisation, which every reply names, and share its limits and its cache.
type Provider struct {
	API API
	// BytesPerToken is how much text makes a token. Zero means 4.
	BytesPerToken int
	// FirstToken is the usual wait for an answer to begin, not counting the time
	// taken to read the uncached part of the prompt.
	FirstToken time.Duration
	// Output is the usual length of an answer, in tokens.
	Output int
	// EarlyHeaders sends a stream's headers at once, and not with its first token.
	EarlyHeaders bool

	Cache  Cache
	Limits []Limit
	// ModelsShareLimits has all models draw on one allowance, and not one each.
	ModelsShareLimits bool

	Failures Failures
	Hangs    Hangs
	Outage   Outage
}

// An API is a wire format.
type API string

// The wire formats.
const (
	Messages API = "messages" // Anthropic's
	Chat     API = "chat"     // OpenAI's Chat Completions
)

// A Cache describes a prompt cache. The zero Cache is none.
type Cache struct {
	// Life is how long a prefix is kept after the last request that used it began.
	Life time.Duration
	// MinTokens is the size of the shortest prefix that is kept.
	MinTokens int
	// ReadsCount charges the tokens that are read from the cache to the limits.
	ReadsCount bool
}

// A Unit is what a limit counts.
type Unit string

// The units of a limit.
const (
	Requests Unit = "requests"
	Tokens   Unit = "tokens" // of input
	InFlight Unit = "in-flight"
)

// A Shape is the way in which a limit gives allowance back.
type Shape string

// The shapes of a limit. One on calls in flight has none.
const (
	Bucket        Shape = "bucket"
	FixedWindow   Shape = "fixed"
	SlidingWindow Shape = "sliding"
)

// A Limit allows N of a unit in a minute, or N calls in flight.
type Limit struct {
	Unit  Unit
	N     int
	Shape Shape
	// Announced puts the limit in the headers of every reply.
	Announced bool
	// Hints has a refusal say how long to wait.
	Hints bool
}

// Failures are errors that strike calls at random, at any pace.
type Failures struct {
	Share  float64
	Status int
	// Hint is the Retry-After that they carry. Zero means none.
	Hint time.Duration
}

// Hangs are accepted calls that never give any content.
type Hangs struct {
	Share float64
	// AfterHeaders sends the headers first. Otherwise not a byte is sent.
	AfterHeaders bool
}

// An Outage is a span in which every new call fails.
type Outage struct {
	Start, Length time.Duration
	Status        int
}

// String describes the scenario in a line, leaving out what it does not have.
func (s Scenario) String() string {
	var parts []string
	add := func(present bool, format string, args ...any) {
		if present {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	w, p := s.Workload, s.Provider
	add(true, "%d agents of %d turns on %s", w.Agents, w.Turns, p.API)
	add(true, "prompts of %d shared and %d to %d own tokens, growing by %d", w.SystemPrompt, w.MinPrompt, w.MaxPrompt, w.Growth)
	add(true, "think %v, first token %v, %d tokens out", w.Think, p.FirstToken, p.Output)
	add(w.Stagger > 0, "starting over %v", w.Stagger)
	add(w.Priority != weir.Normal, "%v priority", w.Priority)
	add(w.Keys > 1, "%d keys", w.Keys)
	add(w.Models > 1, "%d models (shared limits: %t)", w.Models, p.ModelsShareLimits)
	add(w.SystemLast && p.API == Messages, "system prompt last")
	add(p.EarlyHeaders, "early headers")
	add(p.Cache.Life > 0, "cache %+v", p.Cache)
	for _, l := range p.Limits {
		add(true, "limit %+v", l)
	}
	add(p.Failures.Share > 0, "failures %+v", p.Failures)
	add(p.Hangs.Share > 0, "hangs %+v", p.Hangs)
	add(p.Outage.Length > 0, "outage %+v", p.Outage)
	return strings.Join(parts, "; ")
}
