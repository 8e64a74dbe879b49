package engine

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

func TestWhatIsSentAgain(t *testing.T) {
	final := failed
	final.Final = true
	on404 := policy.Policy{Retry: policy.Retry{On: policy.Match{Statuses: []int{404}}}}
	for _, test := range []struct {
		name   string
		policy policy.Policy
		call   Call
		reply  Reply
		sends  int
	}{
		{"a failure, up to its attempts", policy.Policy{}, Call{Repeatable: true}, failed, 5},
		{"no write that may have been carried out", policy.Policy{}, Call{}, failed, 1},
		{"a write that was turned away", policy.Policy{WhenOpen: policy.Fail}, Call{}, unavailable, 5},
		{"no upload that cannot be replayed", policy.Policy{}, Call{Once: true}, unavailable, 1},
		{"a timeout, once", policy.Policy{}, Call{Repeatable: true}, timedOut, 2},
		{"no bad request", policy.Policy{}, Call{Repeatable: true}, badRequest, 1},
		{"no request that is too large", policy.Policy{}, Call{Repeatable: true}, reply(policy.DoesNotFit, 400, 0), 1},
		{"nothing without credit", policy.Policy{}, Call{Repeatable: true}, reply(policy.Spent, 429, 0), 1},
		{"nothing whose reset is out of reach", policy.Policy{}, Call{Repeatable: true}, reply(policy.Spent, 429, time.Hour), 1},
		{"nothing that the provider calls final", policy.Policy{}, Call{Repeatable: true}, final, 1},
		{"what retry.on lists", on404, Call{Repeatable: true}, reply(policy.CallersFault, 404, 0), 5},
		{"nothing else, given retry.on", on404, Call{Repeatable: true}, unavailable, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				v := s.server(0, always(test.reply))
				report, err := s.model("m", test.policy).Run(bg, test.call, v.send)
				if err != nil || v.sent() != test.sends || report.Attempts != test.sends {
					s.Errorf("sent %d times, want %d; report %+v, error %v", v.sent(), test.sends, report, err)
				}
			})
		})
	}
}

func TestHintPausesEveryProcessAndIsNeverCutShort(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v := s.server(0, script(reply(policy.Throttled, 429, 171*time.Second)))
		first := s.model("m", policy.Policy{})
		s.calls.Go(func() { v.must(bg, first) })
		time.Sleep(ms)
		for range 10 {
			d := s.model("m", policy.Policy{})
			s.calls.Go(func() { v.must(bg, d) })
		}
		s.within("a call to a sibling model waited", v.must(bg, s.model("other", policy.Policy{})).Waited, 0, 0)
		s.calls.Wait()

		if early := v.between(2*ms, 171*time.Second); early != 0 {
			s.Errorf("%d attempts left before the hint had passed", early)
		}
		if burst := v.between(171*time.Second, 171*time.Second+200*ms); burst > 4 {
			s.Errorf("%d attempts left together after the pause", burst)
		}
		s.within("the last left at", s.now(), 171*time.Second, 173*time.Second)
	})
}

func TestOverlappingHintsKeepTheLaterDeadline(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", policy.Policy{})
		for i, hint := range []time.Duration{time.Minute, time.Second} {
			s.calls.Go(func() {
				_, _ = d.Run(bg, Call{Once: true}, func(context.Context, *Attempt) Reply {
					time.Sleep(time.Duration(i+1) * ms)
					return reply(policy.Throttled, 429, hint)
				})
			})
		}
		s.calls.Wait()
		s.within("waited", s.server(0, always(ok)).must(bg, d).Waited, 59*time.Second, 61*time.Second)
	})
}

func TestHintPastMaxWaitIsHandedBackAtOnce(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v := s.server(0, always(reply(policy.Throttled, 429, 10*time.Minute)))
		for range 2 { // The second is never sent.
			_, _, err := v.call(bg, s.model("m", policy.Policy{}))
			if r := s.refusedWith(err, WaitExceeded); r.RetryAfter != 10*time.Minute || !strings.Contains(r.Error(), "10m") {
				s.Errorf("refusal: %v", r)
			}
		}
		if s.now() != 0 || v.sent() != 1 {
			s.Errorf("took %v and %d sends", s.now(), v.sent())
		}
	})
}

func TestWaitNeverOutlastsTheContext(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		ctx, cancel := context.WithTimeout(bg, 5*time.Second)
		defer cancel()
		_, _, err := s.server(0, always(reply(policy.Throttled, 429, time.Minute))).call(ctx, s.model("m", policy.Policy{}))
		if !errors.Is(err, ErrWaitExceeded) || s.now() != 0 {
			s.Errorf("after %v: %v", s.now(), err)
		}
	})
}

func TestOutOfTimeQuotesTheProvider(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		_, report, err := s.server(0, always(unavailable)).call(bg, s.model("m", policy.Policy{}))
		if r := s.refusedWith(err, WaitExceeded); r.Status != 503 || !strings.Contains(r.Error(), "it said: unavailable") {
			s.Errorf("refusal: %v", r)
		}
		s.within("waited", report.Waited, 210*time.Second, 240*time.Second)
	})
}

func TestLoneAgentOutlastsFourteenMinutesOfOverload(t *testing.T) {
	for _, r := range []Reply{reply(policy.Unavailable, 529, 0), bare429} {
		inSwarm(t, func(s *swarm) {
			v := s.server(time.Second, s.during(0, 14*time.Minute, r))
			report := v.must(bg, s.model("m", policy.Policy{MaxWait: 30 * time.Minute}))
			s.within("answered after", s.now(), 14*time.Minute, 14*time.Minute+32*time.Second)
			if report.Attempts > 50 {
				s.Errorf("sent %d times", report.Attempts)
			}
		})
	}
}

func TestPoisonousRequestDelaysNobodyElse(t *testing.T) {
	for _, poison := range []Reply{failed, bare429, badRequest} {
		for _, every := range []time.Duration{100 * ms, 3 * time.Second, 20 * time.Second} {
			inSwarm(t, func(s *swarm) {
				d := s.model("m", policy.Policy{})
				s.calls.Go(func() { _, _, _ = s.server(0, always(poison)).call(bg, d) })
				v := s.server(400*ms, always(ok))
				for range 4 {
					other := s.model("m", policy.Policy{})
					s.calls.Go(func() {
						for s.now() < time.Minute {
							time.Sleep(every)
							if waited := v.must(bg, other).Waited; waited > 0 {
								s.Errorf("beside a %d, with a call every %v, one waited %v", poison.Status, every, waited)
								return
							}
						}
					})
				}
			})
		}
	}
}

func TestOneCallsRepeatedHintsStopPausingOthers(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", policy.Policy{MaxWait: time.Minute})
		s.calls.Go(func() { _, _, _ = s.server(0, always(reply(policy.Throttled, 429, time.Second))).call(bg, d) })
		v, other := s.server(100*ms, always(ok)), s.model("m", policy.Policy{})
		for s.now() < time.Minute {
			if waited := v.must(bg, other).Waited; waited > 0 && s.now() > 8*time.Second {
				s.Fatalf("at %v a call still waited %v", s.now(), waited)
			}
		}
	})
}

func TestUpstreamThatNeverAnsweredIsAMistakeAndNotAnOutage(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		refused := Reply{Result: policy.Result{Outcome: policy.Unavailable, Unreached: true}, Message: "connection refused"}
		for range 10 {
			_, _, err := s.server(0, always(refused)).call(bg, s.model("m", policy.Policy{}))
			if r := s.refusedWith(err, Unreachable); !strings.Contains(r.Error(), "connection refused") || s.now() != 0 {
				s.Fatalf("after %v: %v", s.now(), r)
			}
		}
		// Once any model there has answered, the URL is right.
		s.server(0, always(ok)).must(bg, s.model("other", policy.Policy{}))
		s.server(0, script(refused, refused)).must(bg, s.model("m", policy.Policy{}))
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d, v := s.model("m", policy.Policy{}), s.server(0, always(reply(policy.Throttled, 429, time.Minute)))
		for range 2 { // One backs off and one queues.
			s.calls.Go(func() {
				if _, _, err := v.call(bg, d); !errors.Is(err, ErrClosed) {
					s.Errorf("got %v", err)
				}
			})
			time.Sleep(time.Second)
		}
		d.engine.Close()
		s.calls.Wait()
		s.within("ended at", s.now(), 2*time.Second, 2*time.Second)
	})
}
