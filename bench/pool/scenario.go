package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/weirtest"
)

const agents, processes = 32, 4

// rates is how many calls a second each member allows. The agents address the first.
var rates = []int{3, 6, 11}

// latency is short enough for the agents to want four times what the members allow.
var latency = weirtest.Range{Min: 200 * time.Millisecond, Max: 600 * time.Millisecond}

// A scenario is how the members behave.
type scenario struct {
	name, about string
	silent      bool
	// killed is the index of the member that dies a third of the way through, or -1.
	killed int
}

func chooseScenarios(names []string) ([]scenario, error) {
	all := []scenario{
		{"announced", "the members announce their limits", false, -1},
		{"silent", "the members' refusals are all that shows their limits", true, -1},
		{"killed", "the largest member dies, with calls in flight", false, 2},
		{"killed-first", "the member that the agents address dies", false, 0},
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(s scenario) bool { return s.name == name }) {
			return nil, fmt.Errorf("there is no scenario %q; choose from announced, silent, killed and killed-first", name)
		}
	}
	return slices.DeleteFunc(all, func(s scenario) bool { return len(names) > 0 && !slices.Contains(names, s.name) }), nil
}

// member describes one that allows rate calls a second, and starts with a second's worth.
func (s scenario) member(rate int, seed uint64) weirtest.Config {
	c := weirtest.Config{Latency: latency, Seed: seed}
	if s.silent {
		c.Limits = []weirtest.Limit{{N: rate, Per: time.Second, Silent: true}}
		return c
	}
	// OpenAI's headers state a limit by the minute. A swarm soon drains one, so it starts so.
	c.Limits, c.Hint = []weirtest.Limit{{N: 60 * rate, Used: 59 * rate}}, weirtest.RetryAfter|weirtest.InBody
	return c
}

// allowance returns how many calls the members allow in a run of that length.
func (s scenario) allowance(length time.Duration) (calls float64) {
	for i, rate := range rates {
		alive := length
		if i == s.killed {
			alive = length / 3
		}
		calls += float64(rate) * (1 + alive.Seconds())
	}
	return calls
}

// A result is how one gateway fared.
type result struct {
	gateway          string
	answered, failed int // as the agents see them, after their own retries
	slowest          time.Duration
	// The members count these. used is the share of their allowance that they served.
	refused  int
	byMember []int
	used     float64
}

func (r result) refusedPer100() float64 {
	return 100 * float64(r.refused) / float64(max(r.answered, 1))
}

// misses lists the targets that weir's result misses.
func (s scenario) misses(weir result, peers []result) (misses []string) {
	check := func(ok bool, format string, args ...any) {
		if !ok {
			misses = append(misses, fmt.Sprintf(format, args...))
		}
	}
	check(weir.failed == 0, "%d calls failed", weir.failed)
	check(weir.used >= 0.95, "%.1f%% of the allowance was used, under 95%%", 100*weir.used)
	check(weir.refusedPer100() <= 2, "%.1f refusals per 100, over 2", weir.refusedPer100())
	for _, peer := range peers {
		// By the call answered, since a gateway that does little work also draws few refusals.
		check(10*weir.refusedPer100() <= peer.refusedPer100(), "%.1f refusals per 100, over a tenth of the %.1f of %s",
			weir.refusedPer100(), peer.refusedPer100(), peer.gateway)
	}
	return misses
}
