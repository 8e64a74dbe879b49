package mcp

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/allowance"
)

// swarm has eight agents call one tool as fast as they can, and returns how often
// the service behind it refused. It gives no hint of its limit.
func swarm(t *testing.T, limit allowance.Limit, flags ...string) (refusals int) {
	const agents, callsEach = 8, 5
	var mu sync.Mutex
	start := time.Now()
	server := serverFor(t, func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if !allowance.Take(limit, time.Since(start), 1) {
			refusals++
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	env := harness.Env(t)
	var all []agent
	for i := range agents {
		all = append(all, connect(t, revisions[i%2], env, slices.Concat(flags, []string{"--"}, server)...))
	}
	began := time.Now()
	var wg sync.WaitGroup
	for i, a := range all {
		wg.Go(func() {
			for range callsEach {
				if text, ok := a.call([]string{"search", "send"}[i/2%2], nil); !ok {
					t.Error(text)
				}
			}
		})
	}
	wg.Wait()
	t.Logf("%d calls in %.1f s, with %d refusals", agents*callsEach, time.Since(began).Seconds(), refusals)
	return refusals
}

func TestEightProcessesShareTwoCallsASecond(t *testing.T) {
	harness.Weir(t)
	var wg sync.WaitGroup // The cases mostly wait, so all run at once on any machine.
	for name, limit := range map[string]func() allowance.Limit{
		"bucket":  func() allowance.Limit { return allowance.NewBucket(2, 2, 2) },
		"fixed":   func() allowance.Limit { return allowance.NewFixedWindow(2, time.Second, rand.N(time.Second)) },
		"sliding": func() allowance.Limit { return allowance.NewSlidingWindow(2, time.Second) },
	} {
		wg.Go(func() {
			t.Run(fmt.Sprint(name, "/configured"), func(t *testing.T) {
				if refusals := swarm(t, limit(), "--limit", "2/s"); refusals > 2 {
					t.Errorf("%d refusals, want at most 2", refusals)
				}
			})
		})
		wg.Go(func() { t.Run(fmt.Sprint(name, "/learned"), func(t *testing.T) { swarm(t, limit()) }) })
	}
	wg.Wait()
}
