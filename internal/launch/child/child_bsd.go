//go:build unix && !linux

package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const getModes = unix.TIOCGETA

// tiedToParent has nothing to offer here: after kill -9 the program runs on.
func tiedToParent() *syscall.SysProcAttr { return nil }
