package child

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const getModes = unix.TCGETS

// tiedToParent makes kill -9, which cannot be passed on, reach the program too.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL} }

// isIgnored asks the kernel whether this process ignores s.
func isIgnored(s syscall.Signal) bool {
	status, _ := os.ReadFile("/proc/self/status") // without it, nothing is found below
	_, after, _ := strings.Cut(string(status), "SigIgn:")
	var mask uint64
	_, err := fmt.Sscanf(after, "%x", &mask)
	return err == nil && mask&(1<<(s-1)) != 0
}
