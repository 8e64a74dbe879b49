package resident

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapExecutable unmaps its code and constants. Starting runs a little code from every
// package, and Linux maps the neighbours of each page that is touched, so most are
// resident and few are used. They stay in the page cache while the kernel has room.
func unmapExecutable() {
	// If either of these fails nothing is trimmed, which does no harm.
	executable, _ := os.Executable()
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, m := range unchanged(string(smaps), executable) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// unchanged returns the mappings in smaps that hold only what is in the file at path,
// and always will. A page that a loader or a debugger has written to is anonymous,
// and to unmap it would undo the change.
func unchanged(smaps, path string) (all []mapping) {
	var header string
	for line := range strings.Lines(smaps) {
		name, value, _ := strings.Cut(line, " ")
		if !strings.HasSuffix(name, ":") {
			header = line
		}
		if name != "Anonymous:" || strings.TrimSpace(value) != "0 kB" || !strings.HasSuffix(header, " "+path+"\n") {
			continue
		}
		var m mapping
		var permissions string
		if _, err := fmt.Sscanf(header, "%x-%x %s", &m.start, &m.end, &permissions); err == nil && path != "" && !strings.Contains(permissions, "w") {
			all = append(all, m)
		}
	}
	return all
}
