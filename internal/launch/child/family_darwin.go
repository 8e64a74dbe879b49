package child

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"
)

// On macOS a family's mark is a variable in its members' environments.
func (f Family) mark() string { return fmt.Sprint("WEIR_FAMILY=", int64(f)) }

// startMember starts cmd with f's mark.
func (f Family) startMember(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Environ(), f.mark())
	return cmd.Start()
}

// IsAlive reports whether any member of f is running.
func (f Family) IsAlive() bool {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid()) // without a list, none is found
	return slices.ContainsFunc(processes, func(p unix.KinfoProc) bool {
		if p.Proc.P_starttime.Nano() < int64(f) {
			return false
		}
		arguments, _ := unix.SysctlRaw("kern.procargs2", int(p.Proc.P_pid)) // fails if it has ended
		return bytes.Contains(arguments, []byte(f.mark()))
	})
}
