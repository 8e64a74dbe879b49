package strain

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

var soakFor = flag.Duration("soak", 20*time.Second, "how long the soak lasts")

const (
	soakAgents = 24
	soakSlots  = 6
	soakConfig = `
x-settings: &settings
  url: $URL
  limits: {concurrency: 6}
  retry: {attempts: unlimited, base: 20ms}
  breaker: {cooldown: 200ms, max_cooldown: 1s}
  timeouts: {first_byte: 5s, idle: 5s}
  fallback_after: 500ms
upstreams:
  openai: {<<: *settings, fallback_limit: {concurrency: 6}}
  anthropic: {<<: *settings, fallback_limit: {concurrency: 6}}
fallbacks:
  openai/shaky: [anthropic/steady, cache]
`
)

// firstAttemptFaults are what a call can ask the provider to do to its first attempt.
var firstAttemptFaults = []weirtest.Effect{
	weirtest.Status(500), weirtest.Status(529), weirtest.Reset(), weirtest.Throttle(20*time.Millisecond, weirtest.RetryAfterMs),
	weirtest.Cut(weirtest.BeforeContent), weirtest.ErrorEvent(weirtest.BeforeContent), weirtest.Cut(weirtest.AfterContent),
	weirtest.CloseEarly(weirtest.AfterContent), weirtest.Stall(weirtest.AfterContent, 300*time.Millisecond),
}

// soak is a swarm on three gateways: one is left alone, one is stopped now and
// then, and one is killed and replaced.
type soak struct {
	*machine
	steady, stopped *gateway
	victim          atomic.Pointer[gateway]

	current atomic.Pointer[weirtest.Provider]
	faultOf sync.Map // the fault of each call whose first attempt is to come

	calls, cancelled, degraded, broken atomic.Int64
}

func (s *soak) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.current.Load().ServeHTTP(w, r) }

// renewProvider starts the provider afresh, since one keeps all that it is sent.
func (s *soak) renewProvider(faults ...weirtest.Fault) {
	for i, effect := range firstAttemptFaults {
		faults = append(faults, weirtest.Fault{Effect: effect, When: func(r *weirtest.Request) bool {
			return s.faultOf.CompareAndDelete(r.Header.Get("X-Call"), i)
		}})
	}
	s.current.Store(weirtest.New(weirtest.Config{Latency: weirtest.Range{Max: 40 * time.Millisecond}, Faults: faults}))
}

// call makes one call of a random kind, which must be answered unless its caller
// leaves or its gateway is killed.
func (s *soak) call(random *rand.Rand) {
	id := fmt.Sprint(s.calls.Add(1))
	fault := random.IntN(10 * len(firstAttemptFaults))
	s.faultOf.Store(id, fault)
	defer s.faultOf.Delete(id)

	timeout := time.Minute
	leaves := random.IntN(10) == 0
	if leaves {
		timeout = time.Duration(random.IntN(40)) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()

	g := []*gateway{s.steady, s.stopped, s.victim.Load()}[random.IntN(3)]
	path := []string{chatPath, "/anthropic/v1/messages"}[random.IntN(2)]
	body := chat([]string{"shaky", "steady"}[random.IntN(2)], strings.Repeat("word ", 1+random.IntN(40)*100), random.IntN(2) == 0)
	switch r := s.post(ctx, g.url+path, body, "X-Call", id, "Weir-Agent", "agent "+id); {
	case leaves && ctx.Err() != nil:
		s.cancelled.Add(1)
	case r.err != nil && ctx.Err() == nil && g != s.steady && g != s.stopped:
	case !r.ok():
		s.t.Errorf("call %s to %s was lost: %v", id, path, r)
	case r.header.Get("Weir-Degraded") != "":
		s.degraded.Add(1)
	case strings.Contains(r.body, `"error"`):
		if s.broken.Add(1); fault >= len(firstAttemptFaults) {
			s.t.Errorf("call %s broke with no cause: %v", id, r)
		}
	}
}

// round is five seconds of trouble: an outage, a killed gateway, and a gateway
// that is suspended for longer than its entry in the shared state lasts.
func (s *soak) round() {
	began := time.Now()
	s.renewProvider(weirtest.Fault{Effect: weirtest.Status(503), When: func(r *weirtest.Request) bool {
		return r.Model == "shaky" && time.Since(began) < time.Second
	}})
	time.Sleep(1500 * time.Millisecond)
	s.victim.Swap(s.serve()).kill()
	time.Sleep(time.Second)
	s.stopped.signal(syscall.SIGSTOP)
	time.Sleep(2500 * time.Millisecond)
	s.stopped.signal(syscall.SIGCONT)
}

func TestSoakLosesNoCallAndLeaksNothing(t *testing.T) {
	s := new(soak)
	s.machine = newMachine(t, s, soakConfig, traceHeap)
	s.steady, s.stopped = s.serve(), s.serve()
	s.victim.Store(s.serve())
	s.renewProvider()
	descriptors := s.steady.descriptors()

	var agents sync.WaitGroup
	defer agents.Wait()
	start := time.Now()
	for i := range uint64(soakAgents) {
		agents.Go(func() {
			for random := rand.New(rand.NewPCG(i, 0)); time.Since(start) < *soakFor && !t.Failed(); time.Sleep(50 * time.Millisecond) {
				s.call(random)
			}
		})
	}
	var heaps []int
	for time.Since(start) < *soakFor && !t.Failed() {
		s.round()
		heaps = append(heaps, s.steady.heapMB())
	}
	agents.Wait()
	t.Logf("%d calls: %d cancelled, %d degraded, %d streams broken after content; %d kills and stops",
		s.calls.Load(), s.cancelled.Load(), s.degraded.Load(), s.broken.Load(), len(heaps))
	t.Logf("live heap after each round, in MB: %v; %d KB resident", heaps, s.steady.residentKB())
	if s.cancelled.Load() == 0 || s.degraded.Load() == 0 {
		t.Error("some kind of trouble never came")
	}
	// Zero means that no collection had run yet.
	if early, last := heaps[len(heaps)/4], heaps[len(heaps)-1]; early > 0 && last > early+4 {
		t.Errorf("the live heap grew from %d MB to %d", early, last)
	}
	s.checkSlots()
	s.checkProcesses(descriptors)
}

// checkSlots checks that no place in a queue, concurrency slot or canary lease
// is still held.
func (s *soak) checkSlots() {
	harness.Eventually(s.t, "no call to be waiting or in flight", func() bool { waiting, inFlight := s.busy(); return waiting+inFlight == 0 })
	for _, path := range []string{chatPath, "/anthropic/v1/messages"} {
		for _, model := range []string{"shaky", "steady"} {
			harness.Eventually(s.t, "all slots of "+model+" to be usable", func() bool {
				p := weirtest.New(weirtest.Config{Latency: weirtest.Range{Min: 400 * time.Millisecond}})
				s.current.Store(p)
				var calls sync.WaitGroup
				var degraded atomic.Bool
				for i := range soakSlots {
					g := []*gateway{s.steady, s.stopped}[i%2]
					calls.Go(func() {
						if r := s.post(s.t.Context(), g.url+path, chat(model, "hi", false)); !r.ok() || r.header.Get("Weir-Degraded") != "" {
							degraded.Store(true)
						}
					})
				}
				calls.Wait()
				return p.Stats().PeakInFlight == soakSlots && !degraded.Load()
			})
		}
	}
}

// checkProcesses compares the gateways that lasted with a new one.
func (s *soak) checkProcesses(descriptors int) {
	s.client.CloseIdleConnections()
	s.provider.CloseClientConnections()
	idle := len(s.serve().dumpGoroutines())
	for _, g := range []*gateway{s.steady, s.stopped} {
		harness.Eventually(s.t, "descriptors to be closed", func() bool { return g.descriptors() <= descriptors })
		time.Sleep(3 * time.Second) // for the last heartbeat
		stacks := g.dumpGoroutines()
		s.t.Logf("%d descriptors and %d goroutines, against a new gateway's %d", descriptors, len(stacks), idle)
		if len(stacks) > idle {
			s.t.Errorf("goroutines were left:\n%s", strings.Join(stacks, "\n\n"))
		}
	}
}
