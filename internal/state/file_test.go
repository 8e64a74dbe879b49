package state_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/storetest"
)

var id = state.ID{Upstream: "up", URL: "https://user:pw-in-url@up.example", Account: "sk-secret-key"}

// open returns a store in dir, and its log.
func open(t *testing.T, dir string) (*state.File, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	f := state.OpenFile(dir, slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f, &log
}

func stateFile(dir string) string { return filepath.Join(dir, "state-v2") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFilePassesTheSuite(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() state.Store {
		dir := t.TempDir()
		return func() state.Store {
			f, log := open(t, dir)
			t.Cleanup(func() {
				if log.Len() > 0 {
					t.Errorf("warned: %s", log)
				}
			})
			return f
		}
	})
}

func TestStateIsPrivateAndHoldsNoCredential(t *testing.T) {
	dir := t.TempDir()
	f, _ := open(t, dir)
	state.NewReplica(f, f.Cell(id)).Update(storetest.Bump)

	data, err := os.ReadFile(stateFile(dir))
	check(t, err)
	for _, secret := range []string{"sk-secret-key", "pw-in-url"} {
		if bytes.Contains(data, []byte(secret)) {
			t.Errorf("the file holds %q", secret)
		}
	}
	for _, path := range []string{dir, stateFile(dir)} {
		info, err := os.Stat(path)
		if check(t, err); runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

// overwrite writes garbage over the state file from offset on.
func overwrite(dir string, offset int64) error {
	file, err := os.OpenFile(stateFile(dir), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	garbage := make([]byte, info.Size()-offset)
	rand.Read(garbage)
	_, err = file.WriteAt(garbage, offset)
	return err
}

// damages returns the things that can befall a state file that has been mapped.
func damages() map[string]func(dir string) error {
	all := map[string]func(dir string) error{
		"garbage":              func(dir string) error { return overwrite(dir, 0) },
		"garbage after header": func(dir string) error { return overwrite(dir, 64) },
	}
	if runtime.GOOS != "windows" { // There, a mapped file cannot be cut.
		all["emptied"] = func(dir string) error { return os.Truncate(stateFile(dir), 0) }
		all["cut short"] = func(dir string) error { return os.Truncate(stateFile(dir), 5000) }
	}
	return all
}

func TestDamageCostsAWarningAndTheSwarmRejoins(t *testing.T) {
	run := func(name string, damage func(string) error) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				a, logA := open(t, dir)
				b, _ := open(t, dir)
				ra, rb := state.NewReplica(a, a.Cell(id)), state.NewReplica(b, b.Cell(id))
				ra.Update(storetest.Bump)
				check(t, damage(dir))

				for range 3 {
					a.Cell(id).Add(state.Retries, 1)
					ra.Update(storetest.Bump)
					rb.Update(storetest.Bump)
					time.Sleep(2 * time.Second)
				}
				if !strings.Contains(logA.String(), "WARN") {
					t.Errorf("no warning: %q", logA)
				}
				before := storetest.Bumps(b, b.Cell(id))
				ra.Update(storetest.Bump)
				if got := storetest.Bumps(b, b.Cell(id)); got != before+1 || a.Problem() != nil {
					t.Errorf("the other store sees %d bumps after %d; problem: %v", got, before, a.Problem())
				}
			})
		})
	}
	for name, damage := range damages() {
		run(name, damage)
	}
	if runtime.GOOS != "windows" { // There, a mapped file cannot be removed.
		run("folder removed", os.RemoveAll)
	}
}

func TestDamageFoundAtStartCostsAWarning(t *testing.T) {
	all := damages()
	// A running process holds good copies of its records, and repairs these unseen.
	all["garbage in records"] = func(dir string) error { return overwrite(dir, state.BuffersAt) }
	for name, damage := range all {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			old, _ := open(t, dir)
			state.NewReplica(old, old.Cell(id)).Update(storetest.Bump)
			check(t, old.Close())
			check(t, damage(dir))

			f, log := open(t, dir)
			state.NewReplica(f, f.Cell(id)).Update(storetest.Bump)
			if got := storetest.Bumps(f, f.Cell(id)); got != 1 || !strings.Contains(log.String(), "WARN") {
				t.Errorf("%d bumps, and log %q", got, log)
			}
		})
	}
}

func TestFileOfTheWrongSizeIsReplaced(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(stateFile(dir), []byte("half a file"), 0o600))
	f, log := open(t, dir)
	if f.Problem() != nil || !strings.Contains(log.String(), "started afresh") {
		t.Errorf("problem %v, and log %q", f.Problem(), log)
	}
}

func TestOpenCircuitOutlivesTheLossOfTheFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		f, _ := open(t, dir)
		r := state.NewReplica(f, f.Cell(id))
		r.Update(func(r *record.Record, now policy.Instant) { r.Hold(time.Hour, now) })
		if err := os.RemoveAll(dir); err != nil {
			t.Skip(err)
		}
		time.Sleep(2 * time.Second)
		r.Update(func(*record.Record, policy.Instant) {})

		other, _ := open(t, dir)
		if rec, now := state.NewReplica(other, other.Cell(id)).Read(); rec.CircuitVerdict(now).Reason != policy.Held {
			t.Errorf("the new file has %+v", rec.CircuitVerdict(now))
		}
	})
}

func TestUnusableFolderMeansPrivateStateUntilItIsRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "state")
		check(t, os.WriteFile(dir, nil, 0o600))
		f, log := open(t, dir)
		r := state.NewReplica(f, f.Cell(id))
		for range 5 {
			r.Update(storetest.Bump)
			time.Sleep(time.Second)
		}
		if f.Problem() == nil || strings.Count(log.String(), "WARN") != 1 || storetest.Bumps(f, f.Cell(id)) != 5 {
			t.Fatalf("problem %v, log %q", f.Problem(), log)
		}

		check(t, os.Remove(dir))
		time.Sleep(time.Second)
		r.Update(storetest.Bump)
		other, _ := open(t, dir)
		if got := storetest.Bumps(other, other.Cell(id)); got != 6 || f.Problem() != nil {
			t.Errorf("another store sees %d bumps; problem %v", got, f.Problem())
		}
	})
}

func TestFullFileEvictsTheLeastRecentlyUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := open(t, t.TempDir())
		idle := f.Cell(state.ID{Upstream: "idle"})
		state.NewReplica(f, idle).Update(storetest.Bump)
		idle.Add(state.Retries, 9)
		time.Sleep(time.Minute)
		for i := range state.MaxCells {
			c := f.Cell(state.ID{Upstream: fmt.Sprint("busy", i)})
			if storetest.Bumps(f, c) != 0 || c.Count(state.Retries) != 0 {
				t.Fatalf("cell %d began with another's record", i)
			}
		}
		cells := f.Cells()
		for _, c := range cells {
			if c.Label().Upstream == "idle" {
				t.Error("the idle cell stayed")
			}
		}
		if len(cells) != state.MaxCells {
			t.Errorf("%d cells, want %d", len(cells), state.MaxCells)
		}

		state.NewReplica(f, idle).Update(storetest.Bump)
		if got := storetest.Bumps(f, f.Cell(state.ID{Upstream: "idle"})); got != 2 {
			t.Errorf("the evicted cell came back with %d bumps, want the 2 that its holder knew of", got)
		}
	})
}

func TestReportOfAStoppedProcessLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := open(t, t.TempDir())
		f.SetReport([]byte("here"))
		time.Sleep(state.ReportTTL + time.Millisecond)
		if reports := f.Reports(); len(reports) != 0 {
			t.Errorf("reports = %q", reports)
		}
	})
}

func TestGoroutinesThatSwapOneCellAreNotTakenForDamage(t *testing.T) {
	f, log := open(t, t.TempDir())
	cell := f.Cell(state.ID{Upstream: "up"})
	const goroutines, each = 8, 20_000
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			replica := state.NewReplica(f, cell)
			for range each {
				replica.Update(storetest.Bump)
			}
		})
	}
	all.Wait()
	if got := storetest.Bumps(f, cell); got != goroutines*each || log.Len() > 0 {
		t.Errorf("%d of %d updates were kept; log: %s", got, goroutines*each, log)
	}
}
