package harness

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/weir/weir/internal/testkit/isolate"
)

// isolated marks the copy of the test binary that runs inside the namespace.
const isolated = "WEIR_E2E_ISOLATED"

// MainIsolated is Main for tests that run other people's programs. It calls fetch to
// download what they need. It then runs the test binary again where there is no
// network, so that nothing can reach a real provider, and calls each of finish there.
func MainIsolated(m *testing.M, fetch func() error, finish ...func() error) {
	if os.Getenv(isolated) == "" {
		must(Quietly(exec.Command("go", "-C", Path(".."), "list", "-deps", "./cmd/weir")))
		must(fetch())
		must(rerunIsolated())
		return
	}
	must(isolate.Enter())
	must(isolate.ResolveToLoopback(hostNames))
	for _, f := range finish {
		must(f())
	}
	Main(m)
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func rerunIsolated() error {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolated+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := isolate.Start(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}
