//go:build unix

package state_test

import (
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/storetest"
)

// A writer reports each batch of updates that it has finished with one byte.
const batch = 200

func TestMain(m *testing.M) {
	dir := os.Getenv("WEIR_TEST_WRITER")
	if dir == "" {
		os.Exit(m.Run())
	}
	f := state.OpenFile(dir, slog.Default())
	r := state.NewReplica(f, f.Cell(id))
	for {
		for range batch {
			r.Update(storetest.Bump)
		}
		if _, err := os.Stdout.Write([]byte{1}); err != nil {
			return
		}
	}
}

type writer struct {
	cmd     *exec.Cmd
	reports io.Reader
}

// startWriter returns once the writer has finished one batch.
func startWriter(t *testing.T, dir string) *writer {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), "WEIR_TEST_WRITER="+dir), os.Stderr
	reports, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = io.ReadFull(reports, make([]byte, 1))
	check(t, err)
	return &writer{cmd, reports}
}

// kill returns how many updates the writer had reported.
func (w *writer) kill(t *testing.T) uint64 {
	t.Helper()
	check(t, w.cmd.Process.Kill())
	reports, err := io.ReadAll(w.reports)
	check(t, err)
	_ = w.cmd.Wait()
	return uint64(len(reports)+1) * batch
}

func TestKilledAndStoppedWritersBlockNobodyAndLoseNothing(t *testing.T) {
	dir := t.TempDir()
	f, log := open(t, dir)
	mine := state.NewReplica(f, f.Cell(id))
	random := rand.New(rand.NewPCG(1, 2))

	writers := []*writer{startWriter(t, dir), startWriter(t, dir), startWriter(t, dir)}
	var finished, killed uint64
	for range 60 {
		i := random.IntN(len(writers))
		check(t, writers[i].cmd.Process.Signal(syscall.SIGSTOP))
		for range 1 + random.IntN(500) {
			mine.Update(storetest.Bump)
			finished++
		}
		if random.IntN(2) == 0 {
			check(t, writers[i].cmd.Process.Signal(syscall.SIGCONT))
			time.Sleep(time.Duration(random.IntN(1000)) * time.Microsecond) // The moment is the point.
			i = random.IntN(len(writers))
		}
		finished, killed = finished+writers[i].kill(t), killed+1
		writers[i] = startWriter(t, dir)
	}
	for _, w := range writers {
		finished, killed = finished+w.kill(t), killed+1
	}

	if got := storetest.Bumps(f, f.Cell(id)); got < finished || got > finished+killed*batch {
		t.Errorf("the record holds %d updates, and %d were finished", got, finished)
	}
	if log.Len() > 0 {
		t.Errorf("warned: %s", log)
	}
	state.CheckOwnership(t, f)
}
