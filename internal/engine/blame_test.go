package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

// These tests are of one reply, or one agent, that used to stop everybody.

// answersIn has eight agents call v, in processes of their own, for a minute. It returns
// how many answers they got.
func (s *swarm) answersIn(v *server) int {
	var answers atomic.Int32
	end, done := s.now()+time.Minute, make(chan struct{})
	for i := range 8 {
		d, ctx := s.model("m", policy.Policy{}), WithCaller(bg, Caller{Agent: fmt.Sprint("agent ", i)})
		go func() {
			for s.now() < end {
				if last, _, err := v.call(ctx, d); err == nil && last.Outcome == policy.OK {
					answers.Add(1)
				} else {
					time.Sleep(time.Second)
				}
			}
			done <- struct{}{}
		}()
	}
	for range 8 {
		<-done
	}
	return int(answers.Load())
}

func TestOneAgentsBadRequestsDoNotSlowTheOthers(t *testing.T) {
	const unhindered = 8 * 60
	for name, test := range map[string]struct {
		reply    Reply
		requests int
		want     int
	}{
		"500":             {failed, 8, unhindered},
		"503":             {unavailable, 8, unhindered},
		"429 with a hint": {reply(policy.Throttled, 429, 10*time.Second), 1, unhindered * 3 / 4}, // The first pause is obeyed.
	} {
		inSwarm(t, func(s *swarm) {
			ctx, stop := context.WithCancel(WithCaller(bg, Caller{Agent: "bad"}))
			defer stop()
			bad, d := s.server(0, always(test.reply)), s.model("m", policy.Policy{})
			for range test.requests {
				s.calls.Go(func() {
					for time.Sleep(1500 * ms); ctx.Err() == nil; time.Sleep(time.Second) {
						_, _, _ = bad.call(ctx, d)
					}
				})
			}
			if got := s.answersIn(s.server(time.Second, always(ok))); got < test.want {
				s.Errorf("beside a %s, the others got %d answers; want %d", name, got, test.want)
			}
		})
	}
}

func TestVeryLongHintIsTestedAfterAMinute(t *testing.T) {
	for _, first := range []Reply{reply(policy.Throttled, 429, 3000*time.Second), reply(policy.Unavailable, 503, 24*time.Hour)} {
		inSwarm(t, func(s *swarm) {
			v := s.server(time.Second, script(first))
			for range 2 {
				if _, _, err := v.call(bg, s.model("m", policy.Policy{})); !errors.Is(err, ErrWaitExceeded) {
					s.Fatalf("at first: %v", err)
				}
			}
			time.Sleep(time.Minute)
			if got := s.answersIn(v); got < 8*50 || v.between(0, time.Minute) != 1 {
				s.Errorf("after a %d, %d attempts came in the first minute and %d answers in the second", first.Status, v.between(0, time.Minute), got)
			}
		})
	}
}

func TestHintsThatCountDownAreObeyedByAll(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		// It is shut for the last 40 seconds of every minute.
		refused := 0
		v := s.server(time.Second, func(int) Reply {
			if into := s.now() % time.Minute; into >= 20*time.Second {
				refused++
				return reply(policy.Throttled, 429, time.Minute-into)
			}
			return ok
		})
		for range 5 {
			s.answersIn(v)
		}
		if refused > 5*(8+5) { // Eight may be under way, and a few are tests.
			s.Errorf("%d attempts were refused in five pauses", refused)
		}
	})
}

func TestLimitAnnouncedOnceInPassingIsDropped(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		first := ok
		first.Limits = []policy.LimitHeaders{{Limit: 3, Remaining: 2, Window: time.Minute}}
		v := s.server(time.Second, script(first))
		v.must(bg, s.model("m", policy.Policy{}))
		if got := s.answersIn(v); got < 8*55 {
			s.Errorf("%d answers in the next minute", got)
		}
	})
}

func TestNoCreditForOneRequestStopsOnlyThatOne(t *testing.T) {
	broke := reply(policy.Spent, 402, 0)
	broke.Billing = true
	ask := func(v *server, d *Dependency) error {
		_, err := d.Run(bg, Call{Size: policy.Size{Text: 100}}, v.send)
		return err
	}
	inSwarm(t, func(s *swarm) {
		v, d, sibling := s.server(0, script(ok, broke, ok, ok, broke, broke)), s.model("m", policy.Policy{}), s.model("n", policy.Policy{})
		for _, to := range []*Dependency{d, d, sibling, d, d, d} {
			if err := ask(v, to); err != nil {
				s.Fatalf("call %d: %v", v.sent()+1, err)
			}
		}
		// A second request has been refused too, so it is the account.
		if err := ask(v, sibling); !errors.Is(err, ErrOpen) || v.sent() != 6 {
			s.Errorf("got %v, after %d attempts", err, v.sent())
		}
	})
}

func TestStreamsThatThinkInSilenceDoNotOpenTheCircuit(t *testing.T) {
	for _, headers := range []bool{true, false} {
		inSwarm(t, func(s *swarm) {
			d := s.model("m", policy.Policy{})
			for range 8 {
				s.calls.Go(func() {
					_, _ = d.Run(bg, Call{Streamed: true}, func(_ context.Context, a *Attempt) Reply {
						if headers {
							a.Answered(0)
						}
						time.Sleep(65 * time.Second)
						a.Stalled()
						time.Sleep(time.Second)
						return ok
					})
				})
			}
			s.calls.Wait()
			// With not even headers it looks like an outage, until the answers come.
			if seen := s.observe("up/m"); seen.State != policy.Closed || (seen.Trips == 0) != headers {
				s.Errorf("with headers %v, the circuit is %v after %d trips", headers, seen.State, seen.Trips)
			}
		})
	}
}

func TestPartialFailureStopsOnlyCallsThatHaveSomewhereElseToGo(t *testing.T) {
	twoInThree := func(n int) Reply { return []Reply{ok, unavailable, unavailable}[n%3] }
	for name, test := range map[string]struct {
		policy policy.Policy
		trips  bool
	}{
		"by default":           {policy.Policy{}, false},
		"with a ratio set":     {policy.Policy{Breaker: policy.Breaker{Ratio: 0.5}}, true},
		"for calls that fail":  {policy.Policy{WhenOpen: policy.Fail}, true},
		"with failures set, 2": {policy.Policy{Breaker: policy.Breaker{Failures: 2}}, true},
	} {
		inSwarm(t, func(s *swarm) {
			d, v := s.model("m", test.policy), s.server(100*ms, twoInThree)
			for range 20 {
				_, _, _ = v.call(bg, d)
			}
			if trips := s.observe("up/m").Trips; (trips > 0) != test.trips {
				s.Errorf("%s: %d trips", name, trips)
			}
		})
	}
}

func TestProviderThatDiesAfterPartialFailureIsLeftAlone(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v := s.server(time.Second, func(n int) Reply {
			if n%10 == 0 || s.now() > time.Minute && s.now() < 3*time.Minute {
				return unavailable
			}
			return ok
		})
		s.answersIn(v)
		s.answersIn(v)
		if sent := v.between(time.Minute+time.Millisecond, 70*time.Second); sent > 15 {
			s.Errorf("%d attempts in the outage's first ten seconds", sent)
		}
	})
}
