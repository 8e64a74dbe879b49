// Package resident keeps a process that mostly waits from holding memory that only
// its start, or its last burst of work, needed.
package resident

import "runtime/debug"

// Trim gives the system back the heap's free pages and, on Linux, the executable's.
// The work that follows it pays a few milliseconds to get back those that it uses.
func Trim() {
	debug.FreeOSMemory()
	unmapExecutable()
}
