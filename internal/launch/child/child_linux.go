package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const getModes = unix.TCGETS

// tiedToParent makes kill -9, which cannot be passed on, reach the program too.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL} }
