package child

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// On Linux a family's mark is its members' soft limit on file locks, which the kernel
// has not enforced since version 2.4.25. Every descendant inherits it. Unlike a
// variable or an open file, no program clears it, and it is read in one system call.

// startMember starts cmd with f's mark. This process has the mark only meanwhile.
func (f Family) startMember(cmd *exec.Cmd) error {
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &own) == nil &&
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(f), Max: own.Max}) == nil {
		defer unix.Setrlimit(unix.RLIMIT_LOCKS, &own) //nolint:errcheck // it was this a moment ago
	}
	return cmd.Start()
}

// IsAlive reports whether any member of f is running.
func (f Family) IsAlive() bool {
	// A member may start another and end between the listing and the look at it, as a
	// daemon does. So the listing is repeated until no process has slipped away.
	const maxListings = 10
	seen := map[int]bool{}
	for range maxListings {
		slipped := false
		for _, pid := range processes() {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			var limit unix.Rlimit
			err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
			isMember := err == nil && limit.Cur == uint64(f)
			if isMember && isRunning(pid) {
				return true
			}
			slipped = slipped || isMember || err == unix.ESRCH
		}
		if !slipped {
			break
		}
	}
	return false
}

func processes() (pids []int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1) // what was read before an error is still right
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// isRunning reports false for a process that has ended, but has not been waited for.
// In a container that has no init, it never will be.
func isRunning(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return err == nil && !bytes.HasPrefix(afterName, []byte(" Z"))
}
