package engine

import (
	"context"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
)

// callAs makes a call under a key, whose reply names an organisation.
func (s *swarm) callAs(key string, organisation uint64, r Reply) (*Dependency, Report) {
	id, p := modelID("m"), policy.ForModels()
	id.Account, p.Retry.Attempts = key, 1
	d := s.engine().Dependency(id, &p)
	report, _ := d.Run(bg, Call{Once: true}, func(_ context.Context, a *Attempt) Reply {
		a.Answered(organisation)
		return r
	})
	return d, report
}

func TestKeysOfOneOrganisationShareItsLimitAndNothingElse(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		left := func(n float64) Reply {
			r := ok
			r.Limits = []policy.LimitHeaders{{Limit: 60, Remaining: n, Window: time.Minute}}
			return r
		}
		if d, _ := s.callAs("a", 1, left(59)); d.sharedLimits() != nil {
			s.Error("a key alone has a group")
		}
		s.callAs("b", 1, left(58))
		s.callAs("other", 2, left(59))
		s.callAs("a", 1, left(0))

		if _, report := s.callAs("other", 2, left(58)); report.Waited > 0 {
			s.Errorf("another organisation waited %v", report.Waited)
		}
		b, report := s.callAs("b", 1, left(0))
		s.within("the second key waited", report.Waited, time.Second, 10*time.Second)
		b.mu.Lock()
		r, now := b.replica.Read()
		group := r.Group(now)
		b.mu.Unlock()
		if limits := SharedLimits(b.engine.store, b.cell.Label(), group); len(limits) != 1 || watch.DescribeLimit(limits[0]) != "60 requests/min" {
			s.Errorf("its limits are %+v", limits)
		}

		s.callAs("a", 1, reply(policy.Spent, 429, 0))
		if _, report := s.callAs("b", 1, left(10)); report.Attempts != 1 {
			s.Error("one key's spent quota stopped the other")
		}
	})
}
