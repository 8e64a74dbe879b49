package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/bench/internal/harness"
	"github.com/weir/weir/internal/testkit/fleet"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

const (
	obeyedWithin = 100 * time.Millisecond
	// askEvery is the pause between each gateway's calls, which the figure includes.
	askEvery = 10 * time.Millisecond
)

// trip measures the time from the failure that trips a circuit in one gateway
// until all 16 gateways have refused a call.
func (b *bench) trip() error {
	b.row("ADDED TO A ROUND TRIP\tTRIPS\tOBEYED BY ALL 16, MEDIAN\tSLOWEST")
	for _, added := range []time.Duration{0, 5 * time.Millisecond} {
		err := harness.Run(func(s *harness.Scope) error {
			server, provider := redistest.Start(s, redistest.Options{}), weirtest.Start(s, weirtest.Config{})
			state := server.URL()
			if added > 0 {
				state = server.Relay(added).URL()
			}
			gateways := b.gateways(s, 16, state, provider, "when_open: fail, breaker: {on: [503], failures: 1, cooldown: 1h, max_cooldown: 1h}")
			times := make([]time.Duration, 20)
			for i := range times {
				var err error
				times[i], err = timeTrip(b.ctx, gateways, provider, fmt.Sprint("model-", i))
				s.Check(err)
			}
			slices.Sort(times)
			slowest := times[len(times)-1]
			b.row("%v\t%d\t%v\t%v", added, len(times), times[len(times)/2].Round(time.Millisecond), slowest.Round(time.Millisecond))
			if slowest > obeyedWithin {
				b.miss("a trip took %v to be obeyed, and the target is %v", slowest, obeyedWithin)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func timeTrip(ctx context.Context, gateways []*fleet.Gateway, provider *weirtest.Provider, model string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var callers errgroup.Group
	for _, g := range gateways {
		callers.Go(func() error {
			for {
				reply, err := g.Call(ctx, model)
				if err != nil || reply.Header.Get("Weir-Error") == "circuit_open" {
					return err
				}
				time.Sleep(askEvery)
			}
		})
	}
	time.Sleep(time.Second) // so that all of them are using the dependency
	provider.Inject(weirtest.Fault{Effect: weirtest.Status(http.StatusServiceUnavailable), Count: 1})
	if err := callers.Wait(); err != nil {
		return 0, err
	}
	obeyed := provider.Elapsed()
	for _, e := range slices.Backward(provider.Log()) {
		if e.Result == weirtest.Faulted && e.Request.Model == model {
			return obeyed - e.At, nil
		}
	}
	return 0, fmt.Errorf("the circuit of %s opened without a failure", model)
}
