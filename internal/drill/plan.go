package drill

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/weir/weir/weirtest"
)

// A job is all that one agent process has to do.
type job struct {
	Name     string
	Priority string
	Dialect  weirtest.Dialect
	Endpoint Endpoint
	Together bool          // make all calls at once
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

// promptHead opens every prompt. It tells the provider whose call this is and
// how long to take, so that the work is the same through any gateway and in any
// order of arrival.
const promptHead = "%s takes %d ms."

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
		ms, size, lane := 200+rng.IntN(401), 600, name
		if s.largePrompts {
			size += rng.IntN(19_401)
		}
		if s.together {
			lane = fmt.Sprintf("%s.%d", name, i)
		}
		prompt := fmt.Sprintf(promptHead, lane, ms) + " " + strings.Repeat(filler, size/len(filler)+1)
		j.Calls = append(j.Calls, call{prompt[:size], time.Duration(ms) * time.Millisecond})
	}
	return j
}

// readPrompt reads a prompt's head: the lane names a run of calls that are made
// one after another.
func readPrompt(r *weirtest.Request) (lane string, latency time.Duration) {
	var ms int
	_, _ = fmt.Sscanf(r.Prompt, promptHead, &lane, &ms) // any other prompt is answered at once
	return lane, time.Duration(ms) * time.Millisecond
}

func laneOf(r *weirtest.Request) string {
	lane, _ := readPrompt(r)
	return lane
}

// swarmProvider sizes the scenario's provider for jobs: 20 of their average
// calls a second, with 32 in hand.
func (s Scenario) swarmProvider(jobs []job) weirtest.Config {
	calls, tokens := 0, 0
	for _, j := range jobs {
		for _, c := range j.Calls {
			calls++
			tokens += weirtest.CountTokens(c.Prompt)
		}
	}
	c := s.provider(scale{rate: 20, inHand: 32, inFlight: 8, tokens: tokens / calls}, s.outageAt)
	c.Answer = func(r *weirtest.Request) weirtest.Answer {
		_, latency := readPrompt(r)
		return weirtest.Answer{Text: weirtest.DefaultText, Latency: latency}
	}
	return c
}
