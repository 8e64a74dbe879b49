package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

// turnOf returns the prompt of a conversation's nth turn, from one.
func turnOf(conversation, n int) (p policy.Prompt) {
	for turn := 1; turn <= n; turn++ {
		p = append(p, policy.Prefix{Hash: uint64(conversation<<16 + turn), Size: 20_000 + 100*turn, Landmark: turn == 1})
	}
	return p
}

// arrivals notes the order in which a provider got its calls.
type arrivals struct {
	mu    sync.Mutex
	names []string
}

func (v *arrivals) call(ctx context.Context, d *Dependency, name string, prompt policy.Prompt) error {
	_, err := d.Run(ctx, Call{Prompt: prompt}, func(context.Context, *Attempt) Reply {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.names = append(v.names, name)
		return ok
	})
	return err
}

func oneEvery(gap, maxWait time.Duration) policy.Policy {
	return policy.Policy{Limits: policy.Limits{Requests: policy.Rate{N: 1, Per: gap}}, MaxWait: maxWait}
}

func TestWarmConversationGoesBeforeItsCacheExpiresButAfterHighPriority(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		var v arrivals
		p := oneEvery(time.Minute, time.Hour)
		warm, cold := s.model("m", p), s.model("m", p)
		_ = v.call(bg, warm, "first", turnOf(1, 1))
		for i := range 4 {
			s.calls.Go(func() { _ = v.call(bg, cold, "cold", turnOf(10+i, 1)) })
		}
		time.Sleep(time.Second)
		s.calls.Go(func() { _ = v.call(bg, warm, "warm", turnOf(1, 2)) })
		time.Sleep(110 * time.Second)
		_ = v.call(WithCaller(bg, Caller{Priority: policy.High}), cold, "high", turnOf(20, 1))
		s.calls.Wait()
		if want := []string{"first", "cold", "high", "warm", "cold", "cold", "cold"}; !slices.Equal(v.names, want) {
			s.Errorf("the order was %v", v.names)
		}
	})
}

func TestLowPriorityFinishesTheOldestConversationAndFailsNoCall(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		var v arrivals
		low := WithCaller(bg, Caller{Priority: policy.Low})
		// The last conversation waits far longer than this bound, but only while passed over.
		d := s.model("m", oneEvery(time.Second, 5*time.Second))
		for i, name := range []string{"a", "b", "c"} {
			s.calls.Go(func() {
				for turn := 1; turn <= 10; turn++ {
					if err := v.call(low, d, name, turnOf(i, turn)); err != nil {
						s.Errorf("turn %d of %s: %v", turn, name, err)
					}
				}
			})
			time.Sleep(ms)
		}
		s.calls.Wait()
		if !slices.IsSorted(v.names) {
			s.Errorf("the order was %v", v.names)
		}
	})
}

func TestPassedOverCallGoesBeforeItsCallerGivesUp(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		var v arrivals
		low := WithCaller(bg, Caller{Priority: policy.Low})
		d := s.model("m", oneEvery(time.Second, time.Minute))
		s.calls.Go(func() {
			for turn := 1; turn <= 400; turn++ {
				_ = v.call(low, d, "old", turnOf(1, turn))
			}
		})
		time.Sleep(1500 * ms)
		ctx, cancel := context.WithTimeout(low, 3*time.Minute)
		defer cancel()
		if err := v.call(ctx, d, "young", turnOf(2, 1)); err != nil || s.now() < time.Minute {
			s.Errorf("at %v: %v", s.now(), err)
		}
	})
}

func TestClientsOwnRetryKeepsItsPlace(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		var v arrivals
		d := s.model("m", oneEvery(time.Minute, time.Hour))
		_ = v.call(bg, d, "first", turnOf(1, 1))
		impatient, cancel := context.WithTimeout(bg, 10*time.Second)
		defer cancel()
		s.calls.Go(func() {
			time.Sleep(5 * time.Second)
			_ = v.call(bg, d, "later", turnOf(3, 1))
		})
		if err := v.call(impatient, d, "retried", turnOf(2, 1)); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrWaitExceeded) {
			s.Fatal(err)
		}
		time.Sleep(20 * time.Second)
		_ = v.call(bg, d, "retried", turnOf(2, 1))
		s.calls.Wait()
		if !slices.Equal(v.names, []string{"first", "retried", "later"}) {
			s.Errorf("the order was %v", v.names)
		}
	})
}

func TestCallsThatShareALongPrefixWaitForTheFirstToBeRead(t *testing.T) {
	for name, test := range map[string]struct {
		leader   Reply
		takes    time.Duration
		min, max time.Duration // when the last call leaves
	}{
		"it is answered":   {ok, 3 * time.Second, 3 * time.Second, 3100 * ms},
		"it fails at once": {badRequest, 0, time.Second, 1100 * ms}, // The next becomes the leader.
		"it thinks":        {ok, time.Minute, 14 * time.Second, 15100 * ms},
	} {
		inSwarm(t, func(s *swarm) {
			var (
				mu   sync.Mutex
				left []time.Duration
			)
			for i := range 5 {
				d := s.model("m", policy.Policy{})
				prompt := policy.Prompt{{Hash: 1, Size: 90_000, Landmark: true}, {Hash: uint64(2 + i), Size: 100_000}}
				s.calls.Go(func() {
					_, _ = d.Run(bg, Call{Prompt: prompt, Streamed: true}, func(context.Context, *Attempt) Reply {
						mu.Lock()
						left = append(left, s.now())
						first := len(left) == 1
						mu.Unlock()
						if first {
							time.Sleep(test.takes)
							return test.leader
						}
						time.Sleep(time.Second)
						return ok
					})
				})
			}
			s.calls.Wait()
			s.within("when "+name+", the last call left at", left[4], test.min, test.max)
		})
	}
}
