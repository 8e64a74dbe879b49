package strain

import (
	"fmt"
	"io"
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

// A gateway that only waits must use less than this share of a core.
const idleCPU = 0.2

// callAtOnce makes n calls at once, each of its own agent, and returns the function
// that waits for them all to be answered with want.
func (g *gateway) callAtOnce(n int, stream bool, want string) (wait func()) {
	var files syscall.Rlimit
	harness.Check(g.t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	if files.Cur < 15_000 {
		g.t.Skipf("a process may open only %d files", files.Cur)
	}
	var calls sync.WaitGroup
	var lost atomic.Int64
	body := chat("m", strings.Repeat("word ", 200), stream)
	for i := range n {
		calls.Go(func() {
			r := g.post(g.t.Context(), g.url+chatPath, body, "Weir-Agent", fmt.Sprint("agent ", i))
			if (!r.ok() || !strings.Contains(r.body, want)) && lost.Add(1) == 1 && g.t.Context().Err() == nil {
				g.t.Errorf("a call was lost: %v", r)
			}
		})
		if i%100 == 0 {
			time.Sleep(10 * time.Millisecond) // to keep within the listener's backlog
		}
	}
	g.t.Cleanup(calls.Wait)
	return calls.Wait
}

// checkCost measures g while it holds n things, which may take mostKB each.
func (g *gateway) checkCost(n int, things string, mostKB int) {
	time.Sleep(4 * time.Second) // for the collector to finish, and polling to slow down
	cpu, kb := g.cpuOver(4*time.Second), g.residentKB()
	g.t.Logf("%d %s: %d MB resident, %d KB each, %.1f%% of a core", n, things, kb>>10, kb/n, 100*cpu)
	if kb/n > mostKB || cpu > idleCPU {
		g.t.Errorf("want at most %d KB each and %.0f%% of a core", mostKB, 100*idleCPU)
	}
}

func TestTenThousandCallsWaitCheaplyAndAllAreAnswered(t *testing.T) {
	const calls, slots = 10_000, 64
	open := make(chan struct{})
	provider := weirtest.New(weirtest.Config{})
	m := newMachine(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-open:
			provider.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}), fmt.Sprintf("upstreams: {openai: {url: $URL, limits: {concurrency: %d}}}", slots))
	g := m.serve("--max-connections", "12000")

	wait := g.callAtOnce(calls+slots, false, weirtest.DefaultText)
	harness.Eventually(t, "all to wait", func() bool { waiting, _ := m.busy(); return waiting == calls })
	g.checkCost(calls, "calls waiting for a slot", 96)

	m.run("trip", "openai")
	close(open)
	harness.Eventually(t, "the slots to empty", func() bool { _, inFlight := m.busy(); return inFlight == 0 })
	g.checkCost(calls, "calls waiting at an open circuit", 96)

	m.run("reset", "openai")
	wait()
	if s := provider.Stats(); s.Calls != calls+slots || s.PeakInFlight > slots {
		t.Errorf("the provider saw %+v", s)
	}
}

const (
	someContent = `data: {"choices":[{"index":0,"delta":{"content":"hi"}}]}` + "\n\n"
	properEnd   = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n"
)

// pausing begins a stream, and ends it once resume is closed.
func pausing(begun *atomic.Int64, resume <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Only then is a hang-up noticed.
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, someContent)
		w.(http.Flusher).Flush()
		begun.Add(1)
		select {
		case <-resume:
			fmt.Fprint(w, properEnd)
		case <-r.Context().Done():
		}
	}
}

func TestTwoThousandStreamsStayOpenCheaplyAndAllFinish(t *testing.T) {
	const streams = 2000
	var begun atomic.Int64
	resume := make(chan struct{})
	g := newMachine(t, pausing(&begun, resume), "upstreams: {openai: {url: $URL}}").serve()

	wait := g.callAtOnce(streams, true, someContent+properEnd)
	harness.Eventually(t, "all to open", func() bool { return begun.Load() == streams })
	g.checkCost(streams, "open streams", 200)
	close(resume)
	wait()
}
