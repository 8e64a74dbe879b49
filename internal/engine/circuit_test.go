package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// once has no retries and fails at an open circuit, so each call is one verdict.
var once = policy.Policy{Retry: policy.Retry{Attempts: 1}, WhenOpen: policy.Fail}

func TestSwarmSparesADeadProviderAndReturnsSoon(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		const down, up = 2 * time.Second, 12 * time.Second
		v := s.server(0, s.during(down, up, unavailable))
		for range 4 {
			d := s.model("m", policy.Policy{})
			for range 8 {
				s.calls.Go(func() {
					for s.now() < 20*time.Second {
						_, err := d.Run(bg, Call{}, func(ctx context.Context, a *Attempt) Reply {
							r := v.send(ctx, a)
							if r.Outcome == policy.OK {
								time.Sleep(200*ms + rand.N(400*ms))
							}
							return r
						})
						if err != nil {
							s.Error(err)
						}
					}
				})
			}
		}
		s.calls.Wait()
		if dead := v.between(down, up); dead > 15 {
			s.Errorf("%d attempts reached the dead provider", dead)
		}
		if back := v.between(up, up+5*time.Second); back < 3 {
			s.Errorf("%d attempts in the 5 s after its recovery", back)
		}
		if d := s.observe("up/m"); d.Trips != 1 || d.State != policy.Closed || d.totals.FailedCalls != 0 || d.totals.Attempts != uint64(v.sent()) || d.totals.OpenSeconds < 9 {
			s.Errorf("status: %+v", d)
		}
	})
}

func TestWhatOpensACircuit(t *testing.T) {
	repeat := func(n int, replies ...Reply) []Reply { return slices.Repeat(replies, n) }
	off := once
	off.Breaker = policy.Breaker{Failures: policy.Off, Ratio: policy.Off, Throttles: policy.Off}
	many := once
	many.Breaker = policy.Breaker{Failures: 100, Ratio: policy.Off}
	for _, test := range []struct {
		name    string
		policy  policy.Policy
		replies []Reply
		opens   bool // on the last reply, and no sooner
	}{
		{"five failures in a row", once, repeat(5, failed), true},
		{"five with bad requests between", once, append(repeat(4, unavailable, badRequest), failed), true},
		{"not runs of four", once, repeat(3, failed, failed, failed, failed, ok), false},
		{"half of twenty", once, repeat(10, ok, failed), true},
		{"not a third", once, repeat(30, ok, ok, failed), false},
		{"three throttles in a row", once, repeat(3, bare429), true},
		{"not throttles among successes", once, repeat(10, bare429, bare429, ok), false},
		{"not bad requests", once, repeat(50, badRequest), false},
		{"not requests that are too large", once, repeat(50, reply(policy.DoesNotFit, 400, 0)), false},
		{"spent credit, at once", once, repeat(1, reply(policy.Spent, 402, 0)), true},
		{"nothing, with every threshold off", off, repeat(30, failed, bare429), false},
		{"a hundred, if so set", many, repeat(100, failed), true},
	} {
		t.Run(test.name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				d, v := s.model("m", test.policy), s.server(0, script(test.replies...))
				for i := range test.replies {
					time.Sleep(time.Second)
					if _, _, err := v.call(bg, d); err != nil {
						s.Fatalf("call %d: %v", i+1, err)
					}
				}
				if _, _, err := v.call(bg, d); errors.Is(err, ErrOpen) != test.opens {
					s.Errorf("the next call got %v", err)
				}
			})
		})
	}
}

func TestQuickFailuresAmongSlowSuccessesDoNotOpenTheCircuit(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", once)
		v := s.server(30*time.Second, func(n int) Reply {
			if n%4 == 0 {
				return unavailable
			}
			return ok
		})
		for range 200 {
			s.calls.Go(func() { _, _, _ = v.call(bg, d) })
			time.Sleep(10 * ms)
		}
		if trips := s.observe("up/m").Trips; trips != 0 {
			s.Errorf("tripped %d times", trips)
		}
	})
}

func TestManyRefusalsAtOnceAreOneEvent(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", once)
		for range 32 {
			s.calls.Go(func() {
				_, _ = d.Run(bg, Call{}, func(context.Context, *Attempt) Reply { time.Sleep(10 * ms); return bare429 })
			})
		}
		s.calls.Wait()
		s.within("the next call waited", s.server(0, always(ok)).must(bg, d).Waited, 0, 0)
	})
}

// trip opens the circuit of d, whose policy is once.
func (s *swarm) trip(d *Dependency) {
	for v := s.server(0, always(unavailable)); v.sent() < 5; {
		if _, _, err := v.call(bg, d); err != nil {
			s.Fatal(err)
		}
	}
}

func TestLateSuccessDoesNotCloseCircuit(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", once)
		s.calls.Go(func() { s.server(5*time.Second, always(ok)).must(bg, d) })
		time.Sleep(ms)
		s.trip(d)
		s.calls.Wait()
		if got := s.observe("up/m").State; got != policy.HalfOpen {
			s.Errorf("the circuit is %s", got)
		}
	})
}

func TestHalfOpenAdmitsItsProbesAcrossProcessesAndThenRamps(t *testing.T) {
	for _, probes := range []int{1, 3} {
		inSwarm(t, func(s *swarm) {
			s.trip(s.model("m", once))
			v := s.server(5*time.Second, always(ok))
			for range 8 {
				d := s.model("m", policy.Policy{Breaker: policy.Breaker{Probes: probes}})
				for range 4 {
					s.calls.Go(func() { v.must(bg, d) })
				}
			}
			s.calls.Wait()
			passed := v.times[0] + 5*time.Second
			s.within("the first canary left at", v.times[0], time.Second, 1200*ms)
			if canaries, first := v.between(0, passed), v.between(passed, passed+200*ms); canaries != probes || first > 5 {
				s.Errorf("%d canaries for %d probes, and then %d calls at once", canaries, probes, first)
			}
			s.within("the last call left at", v.times[31], passed, passed+1500*ms)
		})
	}
}

func TestCanaryLeaseEndsOnEveryExit(t *testing.T) {
	for name, test := range map[string]struct {
		canary func() Reply
		freeBy time.Duration
	}{
		"a bad request": {func() Reply { return badRequest }, 50 * ms},
		"a panic":       {func() Reply { panic("in the sender") }, 50 * ms},
		"a hang":        {func() Reply { time.Sleep(time.Hour); return failed }, 31 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				d := s.model("m", once)
				s.trip(d)
				time.Sleep(2 * time.Second)
				s.calls.Go(func() {
					defer func() { _ = recover() }()
					_, _ = d.Run(bg, Call{}, func(context.Context, *Attempt) Reply { return test.canary() })
				})
				time.Sleep(ms)
				s.within("waited", s.server(0, always(ok)).must(bg, s.model("m", policy.Policy{})).Waited, test.freeBy-2*time.Second, test.freeBy)
			})
		})
	}
}

func TestCanaryPassesAtItsFirstContent(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", once)
		s.trip(d)
		time.Sleep(2 * time.Second)
		var stream *Attempt
		_, err := d.Run(bg, Call{}, func(_ context.Context, a *Attempt) Reply { stream = a; return Reply{Open: true} })
		if got := s.observe("up/m"); err != nil || got.State != policy.Closed || got.InFlight != 1 {
			s.Errorf("%v; %+v", err, got)
		}
		stream.Finish(failed.Result)
		stream.Finish(failed.Result)
		if got := s.observe("up/m"); got.InFlight != 0 || got.totals.Calls != 6 || got.totals.Errors != 6 {
			s.Errorf("%+v", got)
		}
	})
}

func TestCanaryIsACallThatHasNotFailed(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		poison, healthy := s.server(0, always(failed)), s.server(0, always(ok))
		d := s.model("m", policy.Policy{Retry: policy.Retry{Base: ms}})
		s.calls.Go(func() { _, _, _ = poison.call(bg, d) })
		time.Sleep(ms / 2)
		tripper := s.model("m", once)
		for s.observe("up/m").Trips == 0 {
			_, _, _ = s.server(0, always(unavailable)).call(bg, tripper)
		}
		time.Sleep(500 * ms)
		healthy.must(bg, s.model("m", policy.Policy{}))
		if n := poison.between(0, healthy.times[0]); n != 1 {
			s.Errorf("the failing call was sent %d times before the fresh one", n)
		}
	})
}

func TestSilentStreamsOpenTheCircuitUnlessOthersHearSomething(t *testing.T) {
	for _, othersHear := range []bool{false, true} {
		inSwarm(t, func(s *swarm) {
			d := s.model("m", policy.Policy{})
			var streams []*Attempt
			for range 6 {
				_, _ = d.Run(bg, Call{}, func(_ context.Context, a *Attempt) Reply { streams = append(streams, a); return Reply{Open: true} })
			}
			if time.Sleep(policy.StallAfter / 2); othersHear {
				streams[0].Progress()
			}
			time.Sleep(policy.StallAfter / 2)
			for _, a := range streams[1:] {
				a.Stalled()
			}
			if got := s.observe("up/m"); (got.State == policy.Closed) != othersHear || got.InFlight != 6 {
				s.Errorf("with others hearing = %v: %+v", othersHear, got)
			}
		})
	}
}

func TestSpentCreditStopsTheAccountAndIsProbedEachMinute(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		noCredit := reply(policy.Spent, 402, 0)
		noCredit.Billing = true
		v := s.server(0, s.during(time.Second, 150*time.Second, noCredit))
		old := s.model("old", policy.Policy{})
		v.must(bg, old)
		time.Sleep(time.Second)
		_, _, _ = v.call(bg, s.model("m", policy.Policy{}))

		models := []*Dependency{old, s.model("new", policy.Policy{})}
		for i := 0; s.now() < 180*time.Second; i++ {
			if _, report, _ := v.call(bg, models[i%2]); report.Waited != 0 {
				s.Fatalf("waited %v for credit", report.Waited)
			}
			time.Sleep(time.Second)
		}
		if n := v.between(time.Second, 180*time.Second); n != 3 {
			s.Errorf("%d attempts in three minutes: %v", n, v.times)
		}
		time.Sleep(2 * time.Second)
		v.must(bg, old)
		if got := s.observe("up/m").State; got != policy.Closed {
			s.Errorf("after credit returned, a sibling is %s", got)
		}
	})
}

func TestSpentQuotaIsWaitedForIfItsResetIsInReach(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v := s.server(0, func(int) Reply {
			if left := 5*time.Hour - s.now(); left > 0 {
				return reply(policy.Spent, 429, left)
			}
			return ok
		})
		patient := s.model("m", policy.Policy{MaxWait: 6 * time.Hour})
		s.calls.Go(func() { v.must(bg, patient) })
		time.Sleep(time.Second)
		_, _, err := v.call(bg, s.model("m", policy.Policy{}))
		s.within("a hasty call is told to come back in", s.refusedWith(err, CircuitOpen).RetryAfter, 299*time.Minute, 5*time.Hour)
		s.calls.Wait()
		s.within("answered at", s.now(), 5*time.Hour, 5*time.Hour+time.Second)
	})
}

func TestTripByHandHoldsUntilResetEvenWhatIsNotSeenYet(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v, e := s.server(0, always(ok)), s.engine()
		v.must(bg, s.model("seen", once))
		if names, err := e.Trip("up", policy.Forever); err != nil || !slices.Equal(names, []string{"up/seen"}) {
			s.Fatalf("tripped %v: %v", names, err)
		}
		time.Sleep(time.Hour)
		for _, model := range []string{"seen", "unseen"} {
			_, _, err := v.call(bg, s.model(model, once))
			if r := s.refusedWith(err, CircuitOpen); r.Reason != policy.Held {
				s.Errorf("refused for %v", r.Reason)
			}
		}
		if names := e.Reset("up/*"); !slices.Equal(names, []string{"up/seen", "up/unseen"}) || len(s.holds()) != 1 {
			s.Errorf("reset %v, leaving holds %v", names, s.holds())
		}
		v.must(bg, s.model("unseen", once))
		if e.Reset("up"); len(s.holds()) != 0 {
			s.Errorf("holds: %v", s.holds())
		}
		v.must(bg, s.model("later", once))
	})
}

func TestTripByHandOutlastsAnyNumberOfOtherDependencies(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v, e := s.server(0, always(ok)), s.engine()
		if _, err := e.Trip("up/held*", policy.Forever); err != nil {
			s.Fatal(err)
		}
		for i := range state.MaxCells + 100 {
			time.Sleep(time.Second)
			e.Dependency(modelID(fmt.Sprint(i)), &once)
		}
		_, _, err := v.call(bg, e.Dependency(modelID("held-too"), &once))
		_ = s.refusedWith(err, CircuitOpen)
	})
}

func TestTripForAWhileIsWaitedOut(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		if _, err := s.engine().Trip("up/m*", time.Minute); err != nil {
			s.Fatal(err)
		}
		v := s.server(0, always(ok))
		s.within("another model waited", v.must(bg, s.model("other", policy.Policy{})).Waited, 0, 0)
		s.within("waited", v.must(bg, s.model("m1", policy.Policy{})).Waited, time.Minute, time.Minute+ms)
	})
}

func TestTripWithNoEndPausesPatientCallsUntilReset(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		e := s.engine()
		if _, err := e.Trip("up", policy.Forever); err != nil {
			s.Fatal(err)
		}
		time.AfterFunc(time.Minute, func() { e.Reset("up") })
		s.within("waited", s.server(0, always(ok)).must(bg, s.model("m", policy.Policy{})).Waited, time.Minute, time.Minute+longestSleep)
	})
}
