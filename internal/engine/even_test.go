package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/policy"
)

func TestConfiguredLimitFitsAServiceThatCountsInWindows(t *testing.T) {
	const calls = 40
	limits := map[string]allowance.Limit{"sliding": allowance.NewSlidingWindow(2, time.Second)}
	for phase := time.Duration(0); phase < time.Second; phase += 130 * ms {
		limits[fmt.Sprint("fixed from ", phase)] = allowance.NewFixedWindow(2, time.Second, phase)
	}
	for name, limit := range limits {
		t.Run(name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				v := s.server(10*ms, func(int) Reply {
					if allowance.Take(limit, s.now(), 1) {
						return ok
					}
					return Reply{Result: policy.Result{Outcome: policy.Throttled}}
				})
				for range 8 {
					d := s.model("m", perSecond(2))
					s.calls.Go(func() {
						for range calls / 8 {
							v.must(bg, d)
						}
					})
				}
				if s.calls.Wait(); v.sent() > calls+2 {
					s.Errorf("%d refusals", v.sent()-calls)
				}
				s.within("took", s.now(), 18*time.Second, 25*time.Second)
			})
		})
	}
}
