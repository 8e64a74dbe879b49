package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

// streams is a provider whose streams begin after a second, unless hangs says otherwise.
type streams struct {
	hangs func(n int) bool
	sent  atomic.Int32
}

// call makes a streamed call that gives up after ten minutes, and reports whether it was answered.
func (v *streams) call(d *Dependency) (answered bool) {
	ctx, cancel := context.WithTimeout(bg, 10*time.Minute)
	defer cancel()
	_, err := d.Run(ctx, Call{Streamed: true, Repeatable: true}, func(ctx context.Context, a *Attempt) Reply {
		return Hedged(ctx, a, func(ctx context.Context, _ *Attempt) (Reply, Reply) {
			wait := time.Second
			if v.hangs(int(v.sent.Add(1))) {
				wait = time.Hour
			}
			select {
			case <-time.After(wait):
				return ok, ok
			case <-ctx.Done():
				return *neutralReply(), *neutralReply()
			}
		}, func(Reply) {})
	})
	return err == nil
}

func TestHedging(t *testing.T) {
	const agents, calls = 4, 100
	for name, test := range map[string]struct {
		policy       policy.Policy
		hangs        func(n int) bool
		hedges, lost uint64
		within       time.Duration
	}{
		"a stream that hangs gets a second copy": {hangs: func(n int) bool { return n == 200 }, hedges: 1, within: 110 * time.Second},
		"unless that is turned off": {
			policy: policy.Policy{Retry: policy.Retry{NoHedge: true}}, hangs: func(n int) bool { return n == 200 }, lost: 1, within: time.Hour,
		},
		"or there is no allowance to spare": {
			policy: policy.Policy{Limits: policy.Limits{Requests: policy.Rate{N: agents * calls, Per: policy.Forever}}},
			hangs:  func(n int) bool { return n == agents*calls-1 }, lost: 1, within: time.Hour,
		},
		"or nothing else is being answered": {hangs: func(n int) bool { return n > agents*(calls-1) }, lost: agents, within: time.Hour},
	} {
		inSwarm(t, func(s *swarm) {
			v := &streams{hangs: test.hangs}
			var lost atomic.Uint64
			for i := range agents {
				d := s.model("m", test.policy)
				s.calls.Go(func() {
					time.Sleep(time.Duration(i) * 10 * ms)
					for range calls {
						if !v.call(d) {
							lost.Add(1)
						}
					}
				})
			}
			s.calls.Wait()
			seen := s.observe("up/m")
			if seen.totals.Hedges != test.hedges || lost.Load() != test.lost || s.now() > test.within || seen.InFlight != 0 || seen.totals.Calls != agents*calls {
				s.Errorf("%s: after %v, %d calls were lost; %+v", name, s.now(), lost.Load(), seen)
			}
		})
	}
}

func TestHedgesAreAtMostTwoInAHundred(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		v, d := &streams{hangs: func(n int) bool { return n%10 == 0 }}, s.model("m", policy.Policy{})
		for range 20 {
			s.calls.Go(func() {
				for range 50 {
					v.call(d)
				}
			})
		}
		s.calls.Wait()
		if hedges := s.observe("up/m").totals.Hedges; hedges < 10 || hedges > 20 {
			s.Errorf("%d hedges for 1,000 calls", hedges)
		}
	})
}
