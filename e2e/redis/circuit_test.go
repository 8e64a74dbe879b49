package redis

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/fleet"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirtest"
)

const swarmSize = 16

func TestOneCanaryAmongSixteenGateways(t *testing.T) {
	// While holding is set, a call stays at the provider until it is told whether to fail.
	var down, holding atomic.Bool
	var held atomic.Int32
	fails := make(chan bool)
	provider := weirtest.Start(t, weirtest.Config{Faults: []weirtest.Fault{{
		Effect: weirtest.Status(http.StatusServiceUnavailable),
		When: func(*weirtest.Request) bool {
			if !holding.Load() {
				return down.Load()
			}
			held.Add(1)
			select {
			case fail := <-fails:
				return fail
			case <-t.Context().Done():
				return true
			}
		},
	}}})
	redis := redistest.Start(t, redistest.Options{}).Relay(5 * time.Millisecond)
	f := newFleet(t, redis.URL()+longTimeout, provider.URL(), "retry: {base: 50ms}, breaker: {cooldown: 100ms, max_cooldown: 100ms}")
	gateways := f.Start(t, swarmSize)
	callEach(t, gateways)

	down.Store(true)
	var calls errgroup.Group
	for _, g := range gateways {
		calls.Go(func() error { _, err := succeed(t, g); return err })
	}
	harness.Eventually(t, "all but a canary to wait at the open circuit", func() bool {
		s := status(t, f)
		return len(s.Waiting) >= swarmSize-1 && s.Dependencies[0].Circuit != "closed"
	})

	holding.Store(true)
	for round := int32(1); round <= 5; round++ {
		harness.Eventually(t, "a canary", func() bool { return held.Load() >= round })
		time.Sleep(500 * time.Millisecond) // five cooldowns, in which no other may leave
		if n := held.Load(); n != round {
			t.Fatalf("%d canaries left in %d rounds", n, round)
		}
		if round < 5 {
			fails <- true
		}
	}
	down.Store(false)
	holding.Store(false)
	fails <- false
	if err := calls.Wait(); err != nil {
		t.Error(err)
	}
}

func awaitAll(t *testing.T, gateways []*fleet.Gateway, weirError string) {
	t.Helper()
	for _, g := range gateways {
		harness.Eventually(t, "Weir-Error: "+weirError, func() bool {
			reply, err := g.Call(t.Context(), "m")
			return err == nil && reply.Header.Get("Weir-Error") == weirError
		})
	}
}

func TestTripOnOneGatewayIsObeyedByAll(t *testing.T) {
	provider := weirtest.Start(t, weirtest.Config{})
	f := newFleet(t, redistest.Start(t, redistest.Options{}).URL()+longTimeout, provider.URL(),
		"when_open: fail, breaker: {on: [503], failures: 1, cooldown: 1h, max_cooldown: 1h}")
	gateways := f.Start(t, swarmSize)
	callEach(t, gateways)

	// Only one gateway ever sees a failure.
	provider.Inject(weirtest.Fault{Effect: weirtest.Status(http.StatusServiceUnavailable), Count: 1})
	awaitAll(t, gateways, "circuit_open")
	sent := provider.Stats().Calls
	awaitAll(t, append(gateways, f.Start(t, 1)...), "circuit_open")
	if n := provider.Stats().Calls - sent; n > 0 {
		t.Errorf("%d calls passed the open circuit", n)
	}

	output(t, f, "reset", "openai")
	awaitAll(t, gateways, "")
	output(t, f, "trip", "openai")
	awaitAll(t, gateways, "circuit_open")
}
