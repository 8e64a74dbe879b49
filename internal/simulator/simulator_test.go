package simulator

import (
	"reflect"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/policy"
)

// unseen is the first of the seeds that tests use. None was tuned on.
const unseen = 500_000

func TestSameSeedGivesTheSameRun(t *testing.T) {
	run := func() Result { return Run(Kinds()[4].Case(Any(7), false, 7)) }
	if !reflect.DeepEqual(run(), run()) {
		t.Error("two runs differ")
	}
}

func TestNearlyAllTheAllowanceIsUsedWithFewRefusals(t *testing.T) {
	for _, k := range Kinds()[:6] {
		for _, hint := range []bool{false, true} {
			used, refused := 97.0, 1.0
			if strings.Contains(k.Name, "silent") || strings.Contains(k.Name, "enforced") {
				used, refused = 90, 8
			}
			s := summarise(k, short, hint, unseen, 20)
			if quantile(s.used, 0.05) < used || quantile(s.refused, 0.95) > refused || quantile(s.slowest, 1) > 5 || s.failed > 0 {
				t.Errorf("%s, hint %v, in 24 s: %+v", k.Name, hint, s)
			}
			s = summarise(k, long, hint, unseen, 2)
			if s.used[0] < max(used, 95) || quantile(s.refused, 1) > 1 || s.failed > 0 {
				t.Errorf("%s, hint %v, in ten minutes: %+v", k.Name, hint, s)
			}
		}
	}
}

func TestEveryKindOfLimitIsFoundUnderAnyLoad(t *testing.T) {
	for _, k := range Kinds() {
		s := summarise(k, Any, false, unseen, 5)
		if quantile(s.used, 0.5) < 75 || quantile(s.refused, 0.5) > 50 || s.failed > 0 {
			t.Errorf("%s: %+v", k.Name, s)
		}
	}
}

// perSecond is the rate at which r's calls were served between from and to.
func perSecond(r *Result, from, to time.Duration) float64 {
	before := func(t time.Duration) int {
		return sort.Search(len(r.ServedAt), func(i int) bool { return r.ServedAt[i] >= t })
	}
	return float64(before(to)-before(from)) / (to - from).Seconds()
}

func TestLimitThatRisesOrFallsIsFollowed(t *testing.T) {
	for _, k := range []Kind{Kinds()[0], Kinds()[4], Kinds()[5], Kinds()[6]} {
		for _, by := range []float64{0.25, 2} {
			for seed := range uint64(3) {
				l := Usual(5*time.Minute, unseen+seed)
				l.PerSecond = 20
				c := k.Case(l, false, unseen+seed)
				c.Provider.ResizeAt, c.Provider.ResizeBy = time.Minute, by
				r := Run(c)
				if got := perSecond(&r, 2*time.Minute, 150*time.Second) / (by * l.PerSecond); got < 0.8 || r.RefusedPer100() > 4 {
					t.Errorf("%s, times %v: a minute later %.0f%% is used, with %.1f refusals per 100", k.Name, by, 100*got, r.RefusedPer100())
				}
			}
		}
	}
}

func TestOutsiderIsLeftItsShare(t *testing.T) {
	for _, k := range []Kind{Kinds()[0], Kinds()[4]} {
		for seed := range uint64(3) {
			l := Usual(2*time.Minute, unseen+seed)
			c := k.Case(l, false, unseen+seed)
			c.Provider.Outsider = 0.4 * l.PerSecond
			r := Run(c)
			if got := perSecond(&r, 30*time.Second, 2*time.Minute) / (0.6 * l.PerSecond); got < 0.95 || r.RefusedPer100() > 8 {
				t.Errorf("%s: %.0f%% of what is left is used, with %.1f refusals per 100", k.Name, 100*got, r.RefusedPer100())
			}
		}
	}
}

func TestRefusalsThatComeAtAnyPaceDoNotStallASwarm(t *testing.T) {
	for _, test := range []struct{ share, keeps float64 }{{0.001, 0.98}, {0.02, 0.9}, {0.1, 0.75}, {0.3, 0.45}} {
		for _, agents := range []int{1, 32} {
			for seed := range uint64(5) {
				c := Case{Seed: unseen + seed, Agents: agents, Calls: 200, Latency: time.Second, RoundTrip: 20 * time.Millisecond}
				c.Provider = Provider{Limit: allowance.NewInFlight(1e6), RandomRefusals: test.share}
				if r := Run(c); r.Used() < test.keeps {
					t.Errorf("%d agents with %v of random refusals keep %.0f%% of their speed", agents, test.share, 100*r.Used())
				}
			}
		}
	}
}

func TestBurstOnASlowSlidingWindowIsServedWithinAToolsPatience(t *testing.T) {
	for seed := range uint64(20) {
		c := Case{Seed: unseen + seed, Agents: 40, Calls: 1, Latency: 10 * time.Millisecond, RoundTrip: time.Millisecond}
		c.Provider.Limit = allowance.NewSlidingWindow(2, time.Second)
		if r := Run(c); r.Slowest > policy.ForTools().MaxWait {
			t.Errorf("the slowest call took %v", r.Slowest)
		}
	}
}

func TestSlowCallsDoNotLeaveAWrongGuessStanding(t *testing.T) {
	for _, k := range Kinds()[6:9] {
		for seed := range uint64(8) {
			l := Load{Agents: 40, Latency: 15 * time.Second, PerSecond: 1.2, InHand: 30, Lasts: 15 * time.Minute, RoundTrip: time.Millisecond}
			if r := Run(k.Case(l, seed%2 == 0, unseen+seed)); r.Used() < 0.7 {
				t.Errorf("%s, seed %d: %.0f%% is used", k.Name, seed, 100*r.Used())
			}
		}
	}
}

func TestWindowThatGivesHintsIsNotTakenForACap(t *testing.T) {
	if s := summarise(Kinds()[6], long, true, unseen, 5); quantile(s.used, 0.5) < 90 {
		t.Errorf("%+v", s)
	}
}

func TestSilentMinuteIsKeptToAndNotRunInto(t *testing.T) {
	for _, k := range Kinds()[7:9] {
		for _, hint := range []bool{false, true} {
			if s := summarise(k, long, hint, unseen, 3); quantile(s.used, 0.5) < 94 || quantile(s.refused, 0.5) > 0.6 {
				t.Errorf("%s, hint %v: %+v", k.Name, hint, s)
			}
		}
	}
}

func TestSilentMinuteThatRisesOrFallsIsFollowed(t *testing.T) {
	for _, k := range Kinds()[7:9] {
		for _, by := range []float64{0.25, 2} {
			for seed := range uint64(4) {
				l := Usual(time.Duration(by*float64(20*time.Minute))+5*time.Minute, unseen+seed)
				l.PerSecond = 5
				c := k.Case(l, seed%2 == 0, unseen+seed)
				c.Provider.ResizeAt, c.Provider.ResizeBy = 5*time.Minute, by
				r := Run(c)
				if got := perSecond(&r, 14*time.Minute, 20*time.Minute) / (by * l.PerSecond); got < 0.9 || r.RefusedPer100() > 8 {
					t.Errorf("%s, times %v, seed %d: %.0f%% is used, with %.1f refusals per 100", k.Name, by, seed, 100*got, r.RefusedPer100())
				}
			}
		}
	}
}

// Random throttles once passed for hits, each of which measured a lower limit than the last.
func TestRandomRefusalsDoNotWearASilentLimitDown(t *testing.T) {
	for _, k := range []Kind{Kinds()[4], Kinds()[5], Kinds()[8], Kinds()[9]} {
		for _, share := range []float64{0.05, 0.25} {
			var refused []float64
			for seed := range uint64(4) {
				l := Load{Agents: 60, Latency: 4 * time.Second, PerSecond: 2, InHand: 40, Lasts: 15 * time.Minute, RoundTrip: 50 * time.Millisecond}
				c := k.Case(l, false, unseen+seed)
				c.Provider.RandomRefusals = share
				r := Run(c)
				if refused = append(refused, r.RefusedPer100()); r.Used() < 0.85 {
					t.Errorf("%s with %v at random, seed %d: %.0f%% is used", k.Name, share, seed, 100*r.Used())
				}
			}
			// The random ones alone come to 100*share/(1-share) for each 100 served, and the more there
			// are, the more it takes to tell a hit. Under a limit on tokens, one run in twelve draws more.
			if slices.Sort(refused); quantile(refused, 0.5) > 100*share/(1-share)+10+150*share {
				t.Errorf("%s with %v at random: the refusals per 100 were %.0f", k.Name, share, refused)
			}
		}
	}
}

func TestTwoSilentLimitsAreKeptToAtOnce(t *testing.T) {
	for seed := range uint64(4) {
		c := Case{Seed: unseen + seed, Agents: 60, Calls: 30, Latency: 4 * time.Second, RoundTrip: 50 * time.Millisecond}
		c.Provider = Provider{Limit: allowance.NewSlidingWindow(120, time.Minute), Also: allowance.NewInFlight(16)}
		if r := Run(c); r.Used() < 0.9 || r.RefusedPer100() > 20 {
			t.Errorf("seed %d: %.0f%% is used, with %.0f refusals per 100", seed, 100*r.Used(), r.RefusedPer100())
		}
	}
}

// A limit's own throttles once passed for random ones, so that it took ever more to make a hit.
func TestSmallBucketIsLearnedWithFewRefusals(t *testing.T) {
	for _, perSecond := range []float64{3, 6, 11} {
		for seed := range uint64(4) {
			c := Case{Seed: unseen + seed, Agents: 20, Calls: 6 * int(perSecond), Latency: 400 * time.Millisecond, RoundTrip: 5 * time.Millisecond}
			c.Provider.Limit = allowance.NewBucket(perSecond, perSecond, perSecond)
			if r := Run(c); r.Used() < 0.97 || r.Refused-r.Blind > 30 {
				t.Errorf("%v a second, seed %d: %.0f%% is used, with %d refusals", perSecond, seed, 100*r.Used(), r.Refused-r.Blind)
			}
		}
	}
}

func TestLimitThatSavesNothingUpIsNotMeasuredLow(t *testing.T) {
	for _, perSecond := range []float64{1, 2, 5} {
		for seed := range uint64(4) {
			c := Case{Seed: unseen + seed, Agents: 20, Calls: 30, Latency: 10 * time.Millisecond, RoundTrip: 20 * time.Millisecond}
			c.Provider.Limit = allowance.NewBucket(perSecond, 1, 1)
			if r := Run(c); r.Used() < 0.8 || r.RefusedPer100() > 15 {
				t.Errorf("%v a second, seed %d: %.0f%% is used, with %.0f refusals per 100", perSecond, seed, 100*r.Used(), r.RefusedPer100())
			}
		}
	}
}
