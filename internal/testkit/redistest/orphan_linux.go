package redistest

import (
	"os/exec"
	"syscall"
)

// endWithParent covers the test that panics or times out, and runs no cleanup.
func endWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
