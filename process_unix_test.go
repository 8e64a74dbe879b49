//go:build unix

package weir_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
)

// nobody is the user that a test run by root gives up its rights to.
const nobody = 65534

// TestMain doubles as an agent. It makes calls under the policy that it is
// named, and prints "in" as each is sent and "done" once it has ended.
func TestMain(m *testing.M) {
	role := os.Getenv("WEIR_TEST_AGENT")
	if role == "" {
		os.Exit(m.Run())
	}
	if role == "unprivileged" && os.Geteuid() == 0 && syscall.Setuid(nobody) != nil {
		os.Exit(1)
	}
	w, err := weir.Open(weir.Options{})
	if err != nil {
		panic(err)
	}
	p, calls := weir.Policy{WhenOpen: weir.Wait, MaxWait: time.Minute}, 1
	if role == "busy" {
		p.Limits.Concurrency, calls = 2, weir.Off
	}
	for d := w.Dependency("d", p); calls > 0; calls-- {
		_, err := weir.Do(context.Background(), d, func(context.Context) (int, error) {
			if fmt.Println("in"); role == "patient" {
				_, _ = io.Copy(io.Discard, os.Stdin)
			}
			return 0, nil
		})
		if err != nil {
			panic(err)
		}
		fmt.Println("done")
	}
}

type agent struct {
	*exec.Cmd
	finish io.Closer // ends a patient agent's call
	stderr strings.Builder
}

// said is a line from an agent, or "exit" after its last.
type said struct {
	agent *agent
	line  string
}

func startAgent(t *testing.T, dir, role string, lines chan<- said) *agent {
	t.Helper()
	a := &agent{Cmd: exec.CommandContext(t.Context(), os.Args[0])}
	a.Env, a.Stderr = append(os.Environ(), "WEIR_TEST_AGENT="+role, "WEIR_STATE="+dir), &a.stderr
	stdout, err := a.StdoutPipe()
	if err == nil {
		a.finish, err = a.StdinPipe()
	}
	if err == nil {
		err = a.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	tell := func(line string) {
		select {
		case lines <- said{a, line}:
		case <-t.Context().Done():
		}
	}
	go func() {
		for s := bufio.NewScanner(stdout); s.Scan(); {
			tell(s.Text())
		}
		_ = a.Wait()
		tell("exit")
	}()
	return a
}

// next returns the next agent to say line, and counts what is said meanwhile.
func next(t *testing.T, lines <-chan said, line string, counts map[string]int) *agent {
	t.Helper()
	for timeout := time.After(20 * time.Second); ; {
		select {
		case s := <-lines:
			if counts[s.line]++; s.line == line {
				return s.agent
			}
		case <-timeout:
			t.Fatalf("no agent said %q; they said %v", line, counts)
		}
	}
}

func signal(t *testing.T, a *agent, s os.Signal) {
	t.Helper()
	if err := a.Process.Signal(s); err != nil {
		t.Fatal(err)
	}
}

// await returns the only dependency of w once it is as wanted.
func await(t *testing.T, w *weir.Weir, wanted func(weir.DependencyStatus) bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !wanted(w.Status().Dependencies[0]); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("status: %+v", w.Status())
		}
	}
}

func TestOneCanaryAmongEightProcessesEvenAsItsHoldersDieAndStop(t *testing.T) {
	t.Parallel()
	dir, lines, counts := t.TempDir(), make(chan said, 100), map[string]int{}
	w := open(t, dir)
	for range 5 {
		_, _ = weir.Do(t.Context(), w.Dependency("d", weir.Policy{}), returns(0, errBroken))
	}
	for range 8 {
		startAgent(t, dir, "patient", lines)
	}

	var canary, stopped *agent
	for round, fate := range []os.Signal{syscall.SIGKILL, syscall.SIGSTOP, nil} {
		canary = next(t, lines, "in", counts)
		await(t, w, func(d weir.DependencyStatus) bool { return d.Waiting == 7-round && d.InFlight == 1 })
		if len(lines) > 1 || counts["in"] != round+1 {
			t.Fatalf("round %d: more than one canary", round)
		}
		if fate != nil {
			stopped = canary
			signal(t, canary, fate)
		}
	}
	canary.finish.Close()
	for range 5 {
		next(t, lines, "in", counts).finish.Close()
	}
	signal(t, stopped, syscall.SIGCONT)
	stopped.finish.Close()
	await(t, w, func(d weir.DependencyStatus) bool {
		return d.Circuit == "closed" && d.Calls == 5+7 && d.Trips == 1 && d.InFlight == 0
	})
}

func TestKillsAndStopsAtRandomBlockNobodyAndLoseNoCall(t *testing.T) {
	t.Parallel()
	dir, lines, counts := t.TempDir(), make(chan said), map[string]int{}
	random := rand.New(rand.NewPCG(3, 4))
	agents := make([]*agent, 4)
	for i := range agents {
		agents[i] = startAgent(t, dir, "busy", lines)
	}
	const rounds = 6
	for range rounds {
		for range random.IntN(300) {
			next(t, lines, "done", counts)
		}
		i := random.IntN(len(agents))
		signal(t, agents[i], syscall.SIGSTOP)
		// Only what a new agent says is sure to have been done since.
		fresh := startAgent(t, dir, "busy", lines)
		for by := agents[i]; by != fresh; {
			by = next(t, lines, "done", counts)
		}
		signal(t, agents[i], syscall.SIGKILL)
		agents[i] = fresh
	}
	for _, a := range agents {
		signal(t, a, syscall.SIGKILL)
	}
	for counts["exit"] < rounds+len(agents) {
		next(t, lines, "exit", counts)
	}
	if got := open(t, dir).Status().Dependencies[0].Calls; got < uint64(counts["done"]) || got > uint64(counts["in"]) {
		t.Errorf("the state has %d calls; the agents said %v", got, counts)
	}
}

func TestUnusableStateCostsAWarningAndNoCall(t *testing.T) {
	for name, spoil := range map[string]func(file string) error{
		"truncated": func(file string) error { return os.Truncate(file, 100) },
		"garbage":   func(file string) error { return os.WriteFile(file, []byte("not a state file"), 0o600) },
		"read-only": func(file string) error { return os.Chmod(file, 0o444) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, lines, role := t.TempDir(), make(chan said), "plain"
			open(t, dir).Close()
			if err := spoil(filepath.Join(dir, "state-v2")); err != nil {
				t.Fatal(err)
			}
			if name == "read-only" {
				role = "unprivileged"
			}
			counts := map[string]int{}
			a := startAgent(t, dir, role, lines)
			if next(t, lines, "exit", counts); counts["done"] != 1 || strings.Count(a.stderr.String(), "WARN") != 1 {
				t.Errorf("it said %v, and %q", counts, a.stderr.String())
			}
		})
	}
}
