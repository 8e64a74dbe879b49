//go:build !linux

package redistest

import "os/exec"

// endWithParent does nothing, as only Linux offers it.
func endWithParent(*exec.Cmd) {}
