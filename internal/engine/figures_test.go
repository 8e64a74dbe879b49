package engine

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// visit makes n calls from a process that then exits.
func (s *swarm) visit(ctx context.Context, v *server, n int) {
	d := s.model("m", policy.Policy{})
	for range n {
		v.must(ctx, d)
	}
	d.engine.Close()
}

func TestHistoryPutsEachCallOfShortLivedProcessesInItsMinute(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		used := ok
		used.Usage = policy.Usage{Input: 100, Output: 7}
		v := s.server(time.Second, always(used))
		s.visit(as("yesterday", 0), v, 9)
		time.Sleep(20*time.Hour - s.now())
		s.visit(as("night", 0), v, 3)
		time.Sleep(5 * time.Minute)
		s.visit(as("night", 0), v, 2)
		s.visit(as("morning", 0), v, 4)
		time.Sleep(time.Hour)

		e := s.engine()
		st := e.StatusOver(Span{12 * time.Hour, time.Minute})
		d := st.Dependencies[0]
		var history []string
		for _, p := range d.History {
			history = append(history, fmt.Sprint(p.Time.Sub(s.began), p.Calls, p.InputTokens))
		}
		if want := []string{"20h0m0s 3 300", "20h5m0s 6 600"}; !slices.Equal(history, want) {
			s.Errorf("history %q, want %q", history, want)
		}
		if d.Calls != 9 || d.OutputTokens != 63 || d.Latency.Mean() != 1 || e.Status().Dependencies[0].Calls != 18 {
			s.Errorf("figures %+v", d.Figures)
		}
		if a := st.Agents; len(a) != 2 || a[1].Name != "night" || a[1].Calls != 5 || a[1].InputTokens != 500 {
			s.Errorf("agents %+v", a)
		}
	})
}

func TestOpenTimeCoversMinutesWithoutCalls(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		s.visit(bg, s.server(0, always(ok)), 1)
		e := s.engine()
		time.Sleep(90 * time.Second)
		if _, err := e.Trip("up", 2*time.Minute); err != nil {
			s.Fatal(err)
		}
		time.Sleep(3 * time.Minute)
		if d := e.StatusOver(Span{Last: time.Minute}).Dependencies[0]; d.OpenSeconds != 90 || d.Trips != 0 {
			s.Errorf("since 3:00, at 4:30: %+v", d.Counts)
		}
		e.Reset("up")
		time.Sleep(time.Hour)

		d := e.StatusOver(Span{2 * time.Hour, time.Minute}).Dependencies[0]
		var open []float64
		for _, p := range d.History {
			open = append(open, p.OpenSeconds)
		}
		if !slices.Equal(open, []float64{0, 30, 60, 60, 30}) || d.OpenSeconds != 180 || d.HalfOpenSeconds != 60 || d.Trips != 1 {
			s.Errorf("open by the minute %v, and in all %+v", open, d.Figures)
		}
	})
}

func TestFiguresTellOutcomesOfCallsFromThoseOfAttempts(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", policy.Policy{})
		v := s.server(300*ms, script(reply(policy.Throttled, 429, 2*time.Second), failed, ok, badRequest))
		waited := v.must(bg, d).Waited.Seconds()
		_, _, _ = v.call(bg, d)

		got := s.status("up/m")
		if !maps.Equal(got.CallOutcomes, map[string]uint64{"ok": 1, "callers_fault": 1}) ||
			!maps.Equal(got.AttemptOutcomes, map[string]uint64{"ok": 1, "callers_fault": 1, "throttled": 1, "failed": 1}) {
			s.Errorf("calls %v, attempts %v", got.CallOutcomes, got.AttemptOutcomes)
		}
		if got.ErrorRate != 0.5 || got.Wait.Count == 0 || got.Wait.Seconds < waited-1e-3 || got.Latency.Median < 0.25 || got.Latency.P95 > 0.5 {
			s.Errorf("%+v, %+v", got.Rates, got.Figures)
		}
	})
}

func TestCallsOnAPassCountForTheirAgentsAndOneIsTimed(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", policy.Policy{})
		s.server(10*ms, always(ok)).must(bg, d)
		for _, ctx := range []context.Context{bg, as("other", 0), bg, as("other", 0), bg} {
			pass := d.FastPath()
			time.Sleep(10 * ms)
			d.Succeeded(ctx, pass)
		}
		st := d.engine.StatusOver(Span{Last: time.Hour})
		if a := st.Agents; len(a) != 2 || a[0].Calls != 4 || a[1].Calls != 2 {
			s.Errorf("agents %+v", a)
		}
		if got := st.Dependencies[0]; got.Calls != 6 || got.Latency.Count != 2 || got.Latency.Mean() != 0.01 {
			s.Errorf("%+v", got.Figures)
		}
	})
}

func TestFloodOfAgentsIsBoundedAndEvictsNoDependency(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d, v := s.model("m", policy.Policy{}), s.server(10*ms, always(ok))
		n := 2 * state.Agents.Size()
		for i := range n {
			v.must(as(fmt.Sprint("agent", i), 0), d)
		}
		st := d.engine.Status()
		if len(st.Agents) != state.Agents.Size() || st.Dependencies[0].Calls != uint64(n) {
			s.Errorf("%d agents, and %d calls", len(st.Agents), st.Dependencies[0].Calls)
		}
	})
}

func TestAdviceAllowsForTheTimeThatAgentsThink(t *testing.T) {
	for _, agents := range []int{4, 40} {
		inSwarm(t, func(s *swarm) {
			// Two calls a second, of a second each, with four more of thought: room for ten.
			limits := policy.Policy{Limits: policy.Limits{Requests: policy.Rate{N: 10, Per: 5 * time.Second}}}
			deps, v := []*Dependency{s.model("m", limits), s.model("m", limits)}, s.server(time.Second, always(ok))
			for i := range agents {
				s.calls.Go(func() {
					for s.now() < 4*time.Minute {
						v.must(as(fmt.Sprint(i), 0), deps[i%2])
						time.Sleep(4 * time.Second)
					}
				})
			}
			s.calls.Wait()
			now := s.status("up/m").Advice
			time.Sleep(time.Hour)
			later := s.engine().StatusOver(Span{Last: 2 * time.Hour}).Dependencies[0].Advice
			if now == nil || later == nil {
				s.Fatalf("advice %v, and later %v", now, later)
			}
			if now.Sustains < 9 || now.Sustains > 11 || later.Sustains != now.Sustains || later.Limit != "10 requests/5s (configured)" ||
				now.Crowded != (agents > 10) || math.Abs(float64(now.Agents-agents)) > 0.1*float64(agents) {
				s.Errorf("%d agents: %+v, and later %+v", agents, now, later)
			}
		})
	}
}

func BenchmarkStatusOfAThousandDependencies(b *testing.B) {
	e := New(Options{Store: state.OpenFile(b.TempDir(), nil)})
	defer e.Close()
	p := policy.ForModels()
	for i := range 1000 {
		_, _ = e.Dependency(modelID(fmt.Sprint(i)), &p).Run(as(fmt.Sprint(i), 0), Call{}, func(context.Context, *Attempt) Reply { return ok })
	}
	for b.Loop() {
		e.StatusOver(Span{24 * time.Hour, time.Minute})
	}
}
