//go:build linux

package agents

import (
	"os"
	"os/exec"
	"testing"

	"github.com/weir/weir/e2e/harness"
)

func TestMain(m *testing.M) {
	harness.MainIsolated(m, func() error { return harness.InstallNode("agents") }, finishInstalling)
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
