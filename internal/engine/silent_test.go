package engine

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
)

// work has eight agents, in four processes, call v until a time.
func (s *swarm) work(v *server, until time.Duration) {
	for range 4 {
		d := s.model("m", policy.Policy{})
		for range 2 {
			s.calls.Go(func() {
				for s.now() < until {
					v.must(bg, d)
				}
			})
		}
	}
	s.calls.Wait()
}

func TestProcessesKeepTogetherToASilentMinute(t *testing.T) {
	for name, limit := range map[string]allowance.Limit{
		"sliding": allowance.NewSlidingWindow(70, time.Minute),
		"fixed":   allowance.NewFixedWindow(70, time.Minute, 17*time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				const from, to = 5 * time.Minute, 15 * time.Minute
				served := 0
				v := s.server(2*time.Second, func(int) Reply {
					if !allowance.Take(limit, s.now(), 1) {
						return bare429
					} else if from <= s.now() && s.now() < to {
						served++
					}
					return ok
				})
				s.work(v, to)
				if refused := v.between(from, to) - served; served < 660 || refused > 15 {
					s.Errorf("in ten minutes, %d calls were served and %d refused", served, refused)
				}
				if l := s.observe("up/m").Limits; len(l) != 1 || watch.DescribeLimit(l[0]) != "70 requests/min" {
					s.Errorf("limits: %+v", l)
				}
			})
		})
	}
}

func TestSpellsOfThrottlesThatPassLeaveNoLimitBehind(t *testing.T) {
	for _, apart := range []time.Duration{40 * time.Second, time.Minute, 100 * time.Second} {
		inSwarm(t, func(s *swarm) {
			v := s.server(2*time.Second, func(int) Reply {
				if since := s.now() - time.Minute; since > 0 && since < 2*apart && since%apart < 15*time.Second {
					return bare429
				}
				return ok
			})
			s.work(v, 10*time.Minute)
			if before, after := v.between(0, time.Minute), v.between(9*time.Minute, 10*time.Minute); after < before {
				s.Errorf("%v apart: %d calls a minute before, and %d after", apart, before, after)
			}
		})
	}
}
