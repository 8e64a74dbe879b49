package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

func (s *swarm) events(kinds ...watch.Kind) []watch.Event {
	return slices.DeleteFunc(watch.Follow(s.engine().store, 0).Next(), func(e watch.Event) bool { return !slices.Contains(kinds, e.Kind) })
}

// alarms lists the alarms so far as +name, and the all-clears as -name.
func (s *swarm) alarms() string {
	var all []string
	for _, e := range s.events(watch.Raised, watch.Cleared) {
		all = append(all, map[watch.Kind]string{watch.Raised: "+", watch.Cleared: "-"}[e.Kind]+e.Alarm)
	}
	return strings.Join(all, " ")
}

func TestTripSaysWhy(t *testing.T) {
	failThreeInFour := func(n int) Reply { return []Reply{unavailable, unavailable, unavailable, ok}[n%4] }
	broke := reply(policy.Spent, 402, 0)
	broke.Billing = true
	for why, test := range map[string]struct {
		answer  func(int) Reply
		breaker policy.Breaker
	}{
		"5 attempts in a row failed (the last with status 503)":               {answer: always(unavailable)},
		"3 attempts in a row were throttled (the last with status 429)":       {answer: always(bare429)},
		"16 of 21 attempts within 60s failed (the last with status 503)":      {failThreeInFour, policy.Breaker{Ratio: 0.5}},
		"the account has no credit left (the last with status 402)":           {answer: always(broke)},
		"2 attempts within 60s matched breaker.on (the last with status 500)": {always(failed), policy.Breaker{Failures: 2, On: policy.Match{Statuses: []int{500}}}},
	} {
		inSwarm(t, func(s *swarm) {
			d, v := s.model("m", policy.Policy{Breaker: test.breaker, MaxWait: 20 * time.Second}), s.server(0, test.answer)
			for range 8 {
				_, _, _ = v.call(bg, d)
			}
			if got := s.events(watch.Trip); len(got) == 0 || got[0].Text != "up/m tripped: "+why || got[0].Agent != "agent" {
				s.Errorf("got %+v, want %q", got, why)
			}
		})
	}
}

func TestFallbackSaysWhyEachTierWasSkippedAndQuotesNone(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		down, overflow := unavailable, reply(policy.DoesNotFit, 400, 0)
		down.Message, overflow.Message = "secret", "secret"
		tiers := []Tier{
			s.server(0, always(down)).tier(s.model("a", policy.Policy{})), unfit,
			s.server(0, always(overflow)).tier(s.model("b", policy.Policy{})), cacheTier(down),
			s.server(0, always(ok)).tier(s.model("c", policy.Policy{})),
		}
		for range 3 {
			_, _ = Chain(bg, tiers)
		}
		events := s.events(watch.Fallback)
		const rest = "; unfit: it takes no images; up/b: does not fit, status 400; cache: it has no answer)"
		for i, first := range map[int]string{0: "3 attempts came to nothing, status 503", 2: "its circuit is open, status 503"} {
			if want := "up/a fell back to up/c (up/a: " + first + rest; events[i].Text != want || len(events[i].Skipped) != 4 {
				s.Errorf("got %+v, want %q", events[i], want)
			}
		}
		if stored, _ := json.Marshal(s.events(watch.Fallback, watch.Trip)); strings.Contains(string(stored), "secret") {
			s.Errorf("the log quotes a provider: %s", stored)
		}
		store, got := s.engine().store, map[string]uint64{}
		for _, row := range store.CounterSets(state.Tiers) {
			got[row.Name()] = row.Count(watch.TableCalls)
		}
		if !maps.Equal(got, map[string]uint64{watch.TierRow(store.Cell(modelID("a")), "up/c"): 3}) {
			s.Errorf("by tier: %v", got)
		}
	})
}

func TestFloodOfFallbacksLeavesOtherEventsInTheLog(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		tiers := []Tier{s.server(0, always(reply(policy.Spent, 402, 0))).tier(s.model("a", policy.Policy{})), cacheTier(ok)}
		const calls = 4000
		for range calls {
			_, _ = Chain(bg, tiers)
		}
		if trips, fallbacks := len(s.events(watch.Trip)), len(s.events(watch.Fallback)); trips != 1 || fallbacks < 1000 || fallbacks >= calls {
			s.Errorf("the log holds %d trips and %d fallbacks", trips, fallbacks)
		}
	})
}

func TestEachTroubleIsOneAlarmAndOneAllClearAcrossFourProcesses(t *testing.T) {
	const ends = 6 * time.Minute
	until := func(s *swarm, bad func(n int) bool, r Reply) func(int) Reply {
		return func(n int) Reply {
			if s.now() > 10*time.Second && s.now() < ends && bad(n) {
				return r
			}
			return ok
		}
	}
	all := func(int) bool { return true }
	for name, test := range map[string]struct {
		alarms watch.Alarms
		answer func(s *swarm) func(int) Reply
		want   string
	}{
		"long outage":  {want: "+open -open", answer: func(s *swarm) func(int) Reply { return until(s, all, unavailable) }},
		"short outage": {answer: func(s *swarm) func(int) Reply { return s.during(time.Minute, 2*time.Minute, unavailable) }},
		"alarm off":    {alarms: watch.Alarms{OpenFor: policy.Forever}, answer: func(s *swarm) func(int) Reply { return until(s, all, unavailable) }},
		"no credit":    {want: "+spent -spent", answer: func(s *swarm) func(int) Reply { return until(s, all, reply(policy.Spent, 402, 0)) }},
		"errors": {want: "+error_rate -error_rate", answer: func(s *swarm) func(int) Reply {
			return until(s, func(n int) bool { return n%3 == 0 }, unavailable)
		}},
		"throttles": {answer: func(s *swarm) func(int) Reply { return until(s, func(n int) bool { return n%3 == 0 }, bare429) }},
		"flapping": {want: "+trips -trips", answer: func(s *swarm) func(int) Reply {
			return until(s, func(int) bool { return s.now()%time.Minute < 20*time.Second }, unavailable)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				v, p := s.server(time.Second, test.answer(s)), policy.ForModels()
				for range 4 {
					d := s.engineWith(Options{Alarms: test.alarms}).Dependency(modelID("m"), &p)
					s.calls.Go(func() {
						for s.now() < ends+2*time.Minute {
							_, _, _ = v.call(bg, d)
							time.Sleep(3 * time.Second)
						}
					})
				}
				time.Sleep(ends - time.Second)
				// This process has the default thresholds, and must not overrule the others'.
				if raised := watch.AlarmsOf(s.engine().store.Cell(modelID("m"))); len(raised) != strings.Count(test.want, "+") {
					s.Errorf("raised: %+v", raised)
				}
				time.Sleep(16 * time.Minute)
				if got := s.alarms(); got != test.want {
					s.Errorf("got %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestProcessesWithDifferentThresholdsDoNotFightOverAnAlarm(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		s.engineWith(Options{Alarms: watch.Alarms{FallbackRate: 0.9}})
		v := s.server(time.Second, func(n int) Reply { return []Reply{ok, ok, reply(policy.DoesNotFit, 400, 0)}[n%3] })
		p := policy.ForModels()
		tiers := []Tier{v.tier(s.engineWith(Options{Alarms: watch.Alarms{FallbackRate: 0.2}}).Dependency(modelID("m"), &p)), cacheTier(ok)}
		for s.now() < 3*time.Minute {
			_, _ = Chain(bg, tiers)
		}
		time.Sleep(7 * time.Minute)
		if got := s.alarms(); got != "+fallback_rate -fallback_rate" {
			s.Error(got)
		}
	})
}

func TestModelThatKeepsDecliningRaisesAnAlarm(t *testing.T) {
	declined := reply(policy.CallersFault, 404, 0)
	declined.Declined = true
	replies := map[rune]Reply{'+': ok, '-': declined, '?': reply(policy.CallersFault, 400, 0)}
	for name, c := range map[string]struct {
		calls string
		every time.Duration
		want  string
	}{
		"a call every two hours": {"+--", 2 * time.Hour, "+declined"},
		"a call a minute":        {"+--------", time.Minute, "+declined"},
		"and then an answer":     {"+---+", 20 * time.Minute, "+declined -declined"},
		"only once":              {"+-", time.Hour, ""},
		"only for two minutes":   {"+----", 40 * time.Second, ""},
		"between answers":        {"+-+-+-", 10 * time.Minute, ""},
		"it never answered":      {"----", 10 * time.Minute, ""},
		"malformed requests":     {"+????", 10 * time.Minute, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				var next Reply
				v, p := s.server(time.Second, func(int) Reply { return next }), policy.ForModels()
				tiers := []Tier{v.tier(s.engineWith(Options{}).Dependency(modelID("m"), &p)), cacheTier(ok)}
				for _, call := range c.calls {
					next = replies[call]
					_, _ = Chain(bg, tiers)
					time.Sleep(c.every)
				}
				time.Sleep(20 * time.Minute)
				if got := s.alarms(); got != c.want {
					s.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestTripByHandRaisesNoAlarm(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		e := s.model("m", policy.Policy{}).engine
		_, _ = e.Trip("up", 5*time.Minute)
		time.Sleep(10 * time.Minute)
		e.Reset("up")
		got := fmt.Sprint(s.events(watch.Trip, watch.Recovery, watch.Raised))
		if s.alarms() != "" || !strings.Contains(got, "held open by hand") || !strings.Contains(got, "reset by hand") {
			s.Error(got)
		}
	})
}

func TestSlowHookHearsOfOtherProcessesAndDelaysNoCall(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		var mu sync.Mutex
		var kinds []watch.Kind
		listener := s.engineWith(Options{OnEvent: func(e watch.Event) {
			time.Sleep(time.Minute)
			mu.Lock()
			defer mu.Unlock()
			kinds = append(kinds, e.Kind)
		}})
		d := s.model("m", policy.Policy{})
		s.server(0, s.during(0, 15*time.Second, unavailable)).must(bg, d)
		d.engine.Close()
		s.within("the call", s.now(), 15*time.Second, 30*time.Second)
		listener.Close()
		if !slices.Equal(kinds, []watch.Kind{watch.Trip, watch.Recovery}) {
			s.Error(kinds)
		}
	})
}
