// Package harness builds the programs that the end-to-end tests run, and gives
// each test a world of its own to run them in.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

var built struct {
	sync.Mutex
	dir      string
	programs map[string]string // paths, by package
}

// Main runs a package's tests and then removes what they built. It is the whole
// of a TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	built.dir, built.programs = dir, map[string]string{}
	m.Run()
}

// Weir returns the path of the weir binary, built from this checkout.
func Weir(t testing.TB) string {
	t.Helper()
	return Build(t, "..", "./cmd/weir")
}

// Build compiles a main package, once for all tests, and returns its path. The
// module's folder is given relative to e2e/.
func Build(t testing.TB, module, pkg string) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	if built.dir == "" {
		t.Fatal("TestMain must call harness.Main")
	}
	if program, ok := built.programs[pkg]; ok {
		return program
	}
	program := filepath.Join(built.dir, path.Base(pkg))
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", program, pkg)
	cmd.Dir = Path(module)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	built.programs[pkg] = program
	return program
}

// Path resolves a path that is relative to e2e/.
func Path(relative string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", relative)
}

// Env returns an environment that holds PATH, a new empty home and the extra
// NAME=value pairs: none of the user's keys, base URLs, settings or state.
// Processes that are given the same one share weir's state.
func Env(t testing.TB, extra ...string) []string {
	t.Helper()
	home := t.TempDir()
	return append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"WEIR_STATE=" + filepath.Join(home, "weir-state"),
	}, extra...)
}
