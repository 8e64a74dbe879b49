package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/testkit/fleet"
)

// agents call one model through some gateways, each one call after another.
type agents struct {
	group  errgroup.Group
	cancel context.CancelFunc

	mu sync.Mutex
	tally
}

type tally struct {
	calls   int
	slowest time.Duration
}

// startAgents spreads n agents over the gateways, and their first calls over stagger.
func startAgents(ctx context.Context, gateways []*fleet.Gateway, n int, stagger time.Duration) *agents {
	a := new(agents)
	ctx, a.cancel = context.WithCancel(ctx)
	for i := range n {
		a.group.Go(func() error {
			err := pause(ctx, rand.N(stagger))
			for err == nil {
				err = a.call(ctx, gateways[i%len(gateways)])
			}
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	return a
}

func (a *agents) call(ctx context.Context, g *fleet.Gateway) error {
	began := time.Now()
	err := succeed(ctx, g, "m")
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls, a.slowest = a.calls+1, max(a.slowest, time.Since(began))
	return err
}

// take returns the tally since the last time.
func (a *agents) take() tally {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.tally
	a.tally = tally{}
	return t
}

// stop returns the error of the first call that failed, if any did.
func (a *agents) stop() error {
	a.cancel()
	return a.group.Wait()
}
