//go:build unix && !linux

package child

import (
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

const getModes = unix.TIOCGETA

// tiedToParent returns nil, since these systems are given no parent-death
// signal. After kill -9 of weir, the program keeps running.
func tiedToParent() *syscall.SysProcAttr { return nil }

// isIgnored reports whether Go knows that this process ignores s.
func isIgnored(s syscall.Signal) bool { return signal.Ignored(s) }
