//go:build unix && !linux && !darwin

package child

import "os/exec"

func (Family) startMember(cmd *exec.Cmd) error { return cmd.Start() }

// IsAlive reports false, since weir cannot find a family's members on this system.
func (Family) IsAlive() bool { return false }
