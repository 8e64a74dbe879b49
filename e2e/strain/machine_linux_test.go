package strain

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/weirtest"
)

// serveOnDisk runs a gateway whose state is on a disk of its own, in a mount
// namespace of its own. It returns the path by which the test reaches that disk.
func (m *machine) serveOnDisk(size string) (_ *gateway, disk string) {
	dir := m.t.TempDir()
	mounted := func(args ...string) *exec.Cmd {
		const script = `mount -t tmpfs -o size="$1" tmpfs "$2" && shift 2 && exec "$@"`
		cmd := exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", script, "sh", size, dir}, args...)...)
		cmd.Env = m.env
		return cmd
	}
	if out, err := mounted("true").CombinedOutput(); err != nil {
		m.t.Skipf("no disk can be mounted: %v: %s", err, out)
	}
	g := m.start(mounted(harness.Weir(m.t), "serve", "--listen", "0", "--state", filepath.Join(dir, "weir")))
	return g, g.proc("root" + dir)
}

// keepCalling makes calls that must succeed, to new models, for d.
func (g *gateway) keepCalling(d time.Duration) {
	for i, began := 0, time.Now(); time.Since(began) < d; i++ {
		if r := g.post(g.t.Context(), g.url+chatPath, chat(fmt.Sprint("m", i), time.Now().String(), i%2 == 0)); !r.ok() {
			g.t.Fatalf("a call was lost: %v", r)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

const cachingConfig = "upstreams: {openai: {url: $URL}}\nfallbacks: {openai: [cache]}"

func TestDiskTooSmallForTheStateCostsAWarningAndNoCall(t *testing.T) {
	for _, size := range []string{"4k", "256k"} {
		t.Run(size, func(t *testing.T) {
			t.Parallel()
			g, _ := newMachine(t, weirtest.New(weirtest.Config{}), cachingConfig).serveOnDisk(size)
			g.keepCalling(4 * time.Second)
			log := g.read(g.logFile)
			if !strings.Contains(log, "no space left") || strings.Count(log, "keeps its own") != 1 || strings.Contains(log, "afresh") {
				t.Errorf("want one warning that names the cause, and got:\n%s", log)
			}
		})
	}
}

func TestDiskThatFillsCostsNoCallAndIsUsedAgainOnceItHasRoom(t *testing.T) {
	g, disk := newMachine(t, weirtest.New(weirtest.Config{}), cachingConfig).serveOnDisk("128m")
	filler := filepath.Join(disk, "filler")
	fill := func() {
		if os.WriteFile(filler, make([]byte, 128*mebibyte), 0o600) == nil {
			t.Fatal("the disk did not fill")
		}
	}
	shared := func() bool { return strings.TrimSpace(g.post(t.Context(), g.url+"/healthz", "").body) == "ok" }
	fill()
	if g.keepCalling(2 * time.Second); !shared() {
		t.Errorf("the state had its room already, but:\n%s", g.read(g.logFile))
	}

	// Someone makes room by deleting caches, and it is used up at once.
	g.signal(syscall.SIGSTOP)
	harness.Check(t, os.RemoveAll(filepath.Join(disk, "weir")))
	fill()
	g.signal(syscall.SIGCONT)
	g.keepCalling(2 * time.Second)

	harness.Check(t, os.Remove(filler))
	harness.Eventually(t, "the state to be shared again", func() bool { g.keepCalling(100 * time.Millisecond); return shared() })
}

func TestMachineThatSleepsPastEveryTimeoutLosesNoCall(t *testing.T) {
	const slots, calls, asleep = 2, 10, 10 * time.Second
	var begun atomic.Int64
	resume := make(chan struct{})
	m := newMachine(t, pausing(&begun, resume),
		"upstreams: {openai: {url: $URL, limits: {concurrency: 2}, max_wait: 7s, timeouts: {first_byte: 7s, idle: 7s}}}")
	a, b := m.serve(), m.serve()
	waits := []func(){a.callAtOnce(calls/2, true, properEnd), b.callAtOnce(calls/2, true, properEnd)}
	harness.Eventually(t, "calls to queue", func() bool { waiting, _ := m.busy(); return waiting == calls-slots && begun.Load() == slots })

	a.signal(syscall.SIGSTOP)
	b.signal(syscall.SIGSTOP)
	time.Sleep(asleep)
	a.signal(syscall.SIGCONT)
	b.signal(syscall.SIGCONT)
	time.Sleep(300 * time.Millisecond) // The network takes a moment to return.
	close(resume)
	for _, wait := range waits {
		wait()
	}
	if begun.Load() != calls {
		t.Errorf("%d calls took %d attempts", calls, begun.Load())
	}
	harness.Eventually(t, "no call to be waiting or in flight", func() bool { waiting, inFlight := m.busy(); return waiting+inFlight == 0 })
}
