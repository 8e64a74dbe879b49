//go:build linux

package agents

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/weir/weir/e2e/harness"
	"github.com/weir/weir/internal/testkit/isolate"
)

// isolated marks the copy of the test binary that runs inside the namespace.
const isolated = "WEIR_E2E_ISOLATED"

// TestMain fetches all that the tests need, and then runs them again where
// there is no network, so that no agent can reach a real provider.
func TestMain(m *testing.M) {
	if os.Getenv(isolated) == "" {
		must(fetch())
		must(rerunIsolated())
		return
	}
	must(isolate.Enter())
	must(finishInstalling())
	harness.Main(m)
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// fetch downloads the agents, without running any of their code, and weir's modules.
func fetch() error {
	if err := harness.Quietly(exec.Command("go", "-C", harness.Path(".."), "list", "-deps", "./cmd/weir")); err != nil {
		return err
	}
	return harness.InstallNode("agents")
}

// finishInstalling runs the scripts that put two agents' binaries in place.
func finishInstalling() error {
	home, err := os.MkdirTemp("", "weir-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	for _, script := range []string{"@anthropic-ai/claude-code/install.cjs", "opencode-ai/postinstall.mjs"} {
		cmd := exec.Command("node", "node_modules/"+script)
		cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		if err := harness.Quietly(cmd); err != nil {
			return err
		}
	}
	return nil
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
