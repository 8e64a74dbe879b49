package strain

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir/e2e/harness"
)

// gateway is a weir serve process, as it can be seen from outside.
type gateway struct {
	*machine
	cmd     *exec.Cmd
	url     string
	logFile string
}

// serve runs a gateway until the test ends.
func (m *machine) serve(flags ...string) *gateway {
	m.t.Helper()
	return m.start(m.command(append([]string{"serve", "--listen", "0"}, flags...)...))
}

func (m *machine) start(cmd *exec.Cmd) *gateway {
	m.t.Helper()
	g := &gateway{machine: m, cmd: cmd, logFile: filepath.Join(m.t.TempDir(), "log")}
	log, err := os.Create(g.logFile)
	harness.Check(m.t, err)
	defer log.Close()
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	harness.Check(m.t, cmd.Start())
	m.t.Cleanup(g.kill)
	harness.Eventually(m.t, "a gateway to listen", func() bool {
		g.url = g.lastLogged(`listening on (http://[\d.:]+)`)
		return g.url != ""
	})
	return g
}

func (g *gateway) kill() {
	_ = g.cmd.Process.Kill() // fails only if it has ended already
	_ = g.cmd.Wait()
}

// stop returns an error unless the process ends cleanly.
func (g *gateway) stop() error {
	g.signal(syscall.SIGTERM)
	return g.cmd.Wait()
}

func (g *gateway) signal(s syscall.Signal) { harness.Check(g.t, g.cmd.Process.Signal(s)) }

func (g *gateway) read(file string) string {
	data, err := os.ReadFile(file)
	harness.Check(g.t, err)
	return string(data)
}

// lastLogged returns the group of the last match of pattern in the log, if any.
func (g *gateway) lastLogged(pattern string) string {
	all := regexp.MustCompile(pattern).FindAllStringSubmatch(g.read(g.logFile), -1)
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1][1]
}

func (g *gateway) proc(name string) string {
	return fmt.Sprintf("/proc/%d/%s", g.cmd.Process.Pid, name)
}

func (g *gateway) number(text string) int {
	n, err := strconv.Atoi(text)
	harness.Check(g.t, err)
	return n
}

// residentKB is its memory, less what is mapped from files.
func (g *gateway) residentKB() int {
	return g.number(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindStringSubmatch(g.read(g.proc("status")))[1])
}

// peakKB is the most memory that it has had.
func (g *gateway) peakKB() int {
	return g.number(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(g.read(g.proc("status")))[1])
}

// traceHeap is the variable that makes heapMB work.
const traceHeap = "GODEBUG=gctrace=1"

// heapMB is what was live at the last collection.
func (g *gateway) heapMB() int { return g.number("0" + g.lastLogged(`->\d+->(\d+) MB`)) }

func (g *gateway) descriptors() int {
	all, err := os.ReadDir(g.proc("fd"))
	harness.Check(g.t, err)
	return len(all)
}

// cpuOver returns the share of one core that it uses in the next d.
func (g *gateway) cpuOver(d time.Duration) float64 {
	const tick = 10 * time.Millisecond
	used := func() time.Duration {
		fields := strings.Fields(g.read(g.proc("stat")))
		return time.Duration(g.number(fields[13])+g.number(fields[14])) * tick
	}
	before := used()
	time.Sleep(d)
	return float64(used()-before) / float64(d)
}

// dumpGoroutines ends the process, and returns the stacks of its goroutines, less the
// runtime's own.
func (g *gateway) dumpGoroutines() (stacks []string) {
	g.signal(syscall.SIGQUIT)
	_ = g.cmd.Wait() // It reports the signal.
	_, dump, _ := strings.Cut(g.read(g.logFile), "SIGQUIT")
	for stack := range strings.SplitSeq(dump, "\n\n") {
		if strings.Contains(stack, "\ncreated by ") && !strings.Contains(stack, "\ncreated by runtime.") {
			stacks = append(stacks, stack)
		}
	}
	if len(stacks) == 0 {
		g.t.Fatalf("no goroutine was found in %s", dump)
	}
	return stacks
}
