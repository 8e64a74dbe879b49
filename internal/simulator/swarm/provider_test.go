package swarm

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"
)

// twoAgents is a scenario small enough to work out by hand.
func twoAgents(api API) Scenario {
	return Scenario{
		Workload: Workload{Agents: 2, Turns: 3, SystemPrompt: 8000, MinPrompt: 1000, MaxPrompt: 1000, Think: time.Second},
		Provider: Provider{API: api, FirstToken: time.Second, Output: 100, Cache: Cache{Life: 5 * time.Minute, MinTokens: 1024}},
	}
}

func TestEachRequestExtendsTheOneBefore(t *testing.T) {
	for _, api := range []API{Messages, Chat} {
		for _, systemLast := range []bool{false, true} {
			s := twoAgents(api)
			s.Workload.Growth, s.Workload.SystemLast = 500, systemLast
			c := newConversation(s, "model", rand.New(rand.NewPCG(1, 2)))
			first := parsePrompt(c.next(), s.Provider)
			body := c.next()
			if !json.Valid(body) {
				t.Fatalf("%v: the body is not JSON", s)
			}
			second := parsePrompt(body, s.Provider).prefixes
			if len(second) != 4 || second[0].id.tokens != 8000 || second[1].id != first.id() || first.id().tokens != 9000 {
				t.Fatalf("%v: the prefixes are %v, then %v", s, first.prefixes, second)
			}
			if !second[0].marked || second[1].marked || !second[3].marked {
				t.Errorf("%v: want only the system prompt and the last message marked, got %v", s, second)
			}
		}
	}
}

func TestCacheIsReadableFromTheFirstTokenAndRenewedByReads(t *testing.T) {
	c := promptCache{Cache{Life: 300 * time.Second, MinTokens: 1024}, map[prefixID]cacheEntry{}}
	p := prompt{prefixes: []prefix{{prefixID{1, 500}, true}, {prefixID{2, 2000}, true}, {prefixID{3, 2100}, false}}}
	miss, hit := usage{written: 2000, plain: 100}, usage{read: 2000, plain: 100}
	for _, step := range []struct {
		second int
		want   usage
	}{{0, miss}, {1, miss}, {2, hit}, {301, hit}, {601, miss}} {
		now := time.Duration(step.second) * time.Second
		if got := c.lookUp(p, now); got != step.want {
			t.Errorf("at %v the usage is %+v, want %+v", now, got, step.want)
		}
		c.store(p, step.want, now, now+2*time.Second)
	}
	if got := c.lookUp(prompt{prefixes: p.prefixes[:1]}, 700*time.Second); got != (usage{plain: 500}) {
		t.Errorf("a prefix under the minimum has the usage %+v", got)
	}
}

func TestBackoffMeetsWhatTheProviderIsSaidToDo(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*Scenario)
		holds  func(Result) bool
	}{
		"agents that start together each miss the shared prefix": {
			func(*Scenario) {},
			func(r Result) bool { return r.Uncached == 2*8000+6*1000 },
		},
		"a limit holds the swarm to its rate": {
			func(s *Scenario) { s.Provider.Limits = []Limit{{Unit: Requests, N: 2, Shape: Bucket, Hints: true}} },
			func(r Result) bool { return r.Time > 2*time.Minute && r.Used > 0.9 && r.Refusals == r.AgentFailures },
		},
		"each model has its own limit": {
			func(s *Scenario) { s.Workload.Models, s.Provider.Limits = 2, []Limit{{Unit: InFlight, N: 1}} },
			func(r Result) bool { return r.Refusals == 0 },
		},
		"models can share a limit": {
			func(s *Scenario) {
				s.Workload.Models, s.Provider.ModelsShareLimits, s.Provider.Limits = 2, true, []Limit{{Unit: InFlight, N: 1}}
			},
			func(r Result) bool { return r.Refusals > 0 },
		},
		"an outage is waited out": {
			func(s *Scenario) { s.Provider.Outage = Outage{Length: time.Hour, Status: statusOverloaded} },
			func(r Result) bool { return r.Time > time.Hour && r.Time < time.Hour+time.Minute },
		},
		"a hang lasts until the timeout, and is billed": {
			func(s *Scenario) { s.Provider.Cache, s.Provider.Hangs = Cache{}, Hangs{Share: 0.5} },
			func(r Result) bool {
				waited := time.Duration(r.Hangs) * clientTimeout / 2
				return r.Hangs > 0 && r.Uncached == (6+r.Hangs)*9000 && (r.MeanTask-waited).Abs() < time.Minute
			},
		},
	} {
		s := twoAgents(Messages)
		tc.change(&s)
		if r := (rig{}).run(t, s, Options{}); r.Answers != 6 || !tc.holds(r) {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestBothSidesGetTheSameWorkAndLuck(t *testing.T) {
	for _, api := range []API{Messages, Chat} {
		s := twoAgents(api)
		s.Workload.Turns, s.Workload.Growth, s.Provider.Cache = 10, 500, Cache{}
		s.Provider.Failures = Failures{Share: 0.2, Status: http.StatusInternalServerError}
		backoff, got := rig{}.run(t, s, Options{}), rig{}.run(t, s, Options{Processes: 2})
		if got.Answers != 20 || got.Failures == 0 || got.Failures != backoff.Failures || math.Abs(got.Bill-backoff.Bill) > 1 {
			t.Errorf("%s: weir got %+v, and backoff %+v", api, got.Tally, backoff.Tally)
		}
	}
}
