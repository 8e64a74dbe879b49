package weirredis_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/internal/testkit/storetest"
)

// swarm returns n processes that share only the Redis at url.
func swarm(t *testing.T, n int, url string) []*weir.Weir {
	t.Helper()
	all := make([]*weir.Weir, n)
	for i := range all {
		w, err := weir.Open(weir.Options{Store: parse(t, url), Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { w.Close() })
		all[i] = w
	}
	return all
}

func do(ctx context.Context, w *weir.Weir, p weir.Policy, fn func() error) error {
	_, err := weir.Do(ctx, w.Dependency("d", p), func(context.Context) (int, error) { return 0, fn() })
	return err
}

func succeed() error { return nil }

// hourly is a limit that does not refill within a test, and that nobody waits for.
func hourly(n int) weir.Policy {
	return weir.Policy{Limits: weir.Limits{Requests: weir.Rate{N: n, Per: 1000 * time.Hour}}, MaxWait: time.Second}
}

// drain makes calls in every process at once until each is refused, and counts them.
func drain(t *testing.T, all []*weir.Weir, p weir.Policy) int {
	var (
		sent atomic.Int64
		wg   sync.WaitGroup
	)
	for _, w := range all {
		wg.Go(func() {
			for do(t.Context(), w, p, succeed) == nil {
				sent.Add(1)
			}
		})
	}
	wg.Wait()
	return int(sent.Load())
}

func calls(w *weir.Weir) uint64 {
	if s := w.Status(); len(s.Dependencies) == 1 && s.Warning == "" {
		return s.Dependencies[0].Calls
	}
	return 0
}

func TestLimitIsSharedThoughMostCallsLeaveOnALease(t *testing.T) {
	t.Parallel()
	all := swarm(t, 8, redistest.Start(t, redistest.Options{}).Relay(time.Millisecond).URL()+"?"+longTimeout)
	if sent := drain(t, all, hourly(3000)); sent < 3000 || sent > 3000+3000/16 {
		t.Errorf("%d calls left", sent)
	}
}

func TestConcurrencyIsNeverExceeded(t *testing.T) {
	t.Parallel()
	var (
		running atomic.Int64
		wg      sync.WaitGroup
	)
	for _, w := range swarm(t, 6, redistest.Start(t, redistest.Options{}).URL()+"?"+longTimeout) {
		for range 20 {
			wg.Go(func() {
				err := do(t.Context(), w, weir.Policy{Limits: weir.Limits{Concurrency: 3}}, func() error {
					defer running.Add(-1)
					if running.Add(1) > 3 {
						return errors.New("over the cap")
					}
					time.Sleep(time.Millisecond)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
}

func TestHealthyCallsWaitForNoRoundTrip(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]weir.Policy{"no limit": {}, "allowance to spare": hourly(1e9)} {
		server := redistest.Start(t, redistest.Options{})
		w := swarm(t, 1, server.URL()+"?timeout=1m")[0]
		if err := do(t.Context(), w, p, succeed); err != nil {
			t.Fatal(err)
		}
		// Any call that waited for Redis now would wait out the minute.
		server.Freeze()
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		for range 5000 {
			if err := do(ctx, w, p, succeed); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		cancel()
		server.Thaw()
		storetest.Eventually(t, "every call is counted", func() bool { return calls(w) == 5001 })
	}
}

func TestTripReachesEveryProcessAndOneCanaryTestsIt(t *testing.T) {
	t.Parallel()
	all := swarm(t, 16, redistest.Start(t, redistest.Options{}).URL()+"?"+longTimeout)
	p := weir.Policy{Breaker: weir.Breaker{Failures: 1}}
	for _, w := range all {
		if err := do(t.Context(), w, p, succeed); err != nil {
			t.Fatal(err)
		}
	}
	_ = do(t.Context(), all[0], p, func() error { return errors.New("down") })
	for _, w := range all {
		storetest.Eventually(t, "the circuit is open", func() bool {
			return errors.Is(do(t.Context(), w, p, func() error { return weir.MarkCallersFault(errors.New("early")) }), weir.ErrOpen)
		})
	}

	var (
		sent atomic.Int64
		wg   sync.WaitGroup
	)
	pass := make(chan struct{})
	p.WhenOpen = weir.Wait
	for _, w := range all {
		wg.Go(func() {
			if err := do(t.Context(), w, p, func() error { sent.Add(1); <-pass; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	storetest.Eventually(t, "fifteen wait behind one", func() bool {
		d := all[0].Status().Dependencies[0]
		return d.Waiting == 15 && d.InFlight == 1 && sent.Load() > 0
	})
	if n := sent.Load(); n != 1 {
		t.Errorf("%d canaries", n)
	}
	close(pass)
	wg.Wait()
}

func TestWithoutRedisEachKeepsToItsShareAndRejoinsWithoutABurst(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*redistest.Server) }{
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"frozen": {(*redistest.Server).Freeze, (*redistest.Server).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, p := redistest.Start(t, redistest.Options{}), hourly(60)
			all := swarm(t, 4, server.URL()+"?timeout=1s")
			// Under a limit this small each call is agreed, so all four learn of the others.
			for i := range 52 {
				if err := do(t.Context(), all[i%len(all)], p, succeed); err != nil {
					t.Fatal(err)
				}
			}
			storetest.Eventually(t, "all calls are counted", func() bool { return calls(all[0]) == 52 })

			outage.begin(server)
			if sent := drain(t, all, p); sent != 8 {
				t.Errorf("%d calls left, with allowance for 8", sent)
			}
			for _, w := range all {
				if s := w.Status(); !strings.Contains(s.Warning, "Redis") || len(s.Dependencies) != 1 {
					t.Errorf("status: %+v", s)
				}
			}

			outage.end(server)
			for _, w := range all {
				storetest.Eventually(t, "it has rejoined", func() bool { return w.Status().Warning == "" })
			}
			newcomer := swarm(t, 1, server.URL()+"?"+longTimeout)
			storetest.Eventually(t, "Redis knows that the allowance is used", func() bool {
				ds := newcomer[0].Status().Dependencies
				return len(ds) == 1 && len(ds[0].Limits) == 1 && ds[0].Limits[0].Remaining < 1
			})
			if sent := drain(t, append(all, newcomer...), p); sent != 0 {
				t.Errorf("%d more calls left after the outage", sent)
			}
		})
	}
}

func TestFlushedRedisIsGivenWhatTheProcessesKnow(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	w := swarm(t, 1, server.URL()+"?"+longTimeout)[0]
	_ = do(t.Context(), w, weir.Policy{Breaker: weir.Breaker{Failures: 1, Cooldown: time.Hour}}, func() error { return errors.New("down") })
	server.Flush()
	storetest.Eventually(t, "an alarm says so", func() bool { return len(w.Status().Alarms) == 1 })
	newcomer := swarm(t, 1, server.URL()+"?"+longTimeout)[0]
	storetest.Eventually(t, "the circuit is open again", func() bool {
		ds := newcomer.Status().Dependencies
		return len(ds) == 1 && ds[0].Circuit == "open"
	})
}

func TestRedisDownAtStartCostsNoCall(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{Password: "hunter2"})
	server.Kill()
	w := swarm(t, 1, server.URL()+"?timeout=1s")[0]
	for range 10 {
		if err := do(t.Context(), w, hourly(100), succeed); err != nil {
			t.Fatal(err)
		}
	}
	if warning := w.Status().Warning; warning == "" || strings.Contains(warning, "hunter2") {
		t.Errorf("warning: %q", warning)
	}
	server.Restart()
	storetest.Eventually(t, "the calls are counted in Redis", func() bool { return calls(w) == 10 })
}

func TestCallsCostRedisLittle(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Options{})
	w := swarm(t, 1, server.URL()+"?"+longTimeout)[0]
	const n = 50_000
	for range n {
		if err := do(t.Context(), w, hourly(1e9), succeed); err != nil {
			t.Fatal(err)
		}
	}
	stats := server.Client().InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed")
	if commands, err := strconv.Atoi(stats); err != nil || commands > n/10 {
		t.Errorf("%s commands for %d calls", stats, n)
	}
}
