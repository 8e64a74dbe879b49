// Package isolate gives the tests and benchmarks that run other people's programs
// a network with nothing but loopback, so that none can reach a real provider.
//
// A program runs itself again with [Start], and that copy calls [Enter]. It works
// only on Linux, as root or with unprivileged user namespaces.
package isolate

import (
	"fmt"
	"net"
	"os/exec"
)

// Start starts cmd in a network of its own, with its own table of mounts.
func Start(cmd *exec.Cmd) error {
	if err := startInNamespace(cmd); err != nil {
		return fmt.Errorf("making a network namespace, which needs Linux, and root or unprivileged user namespaces: %w", err)
	}
	return nil
}

// Enter turns loopback on. It fails if there is any way out of this machine.
func Enter() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		// Tunnel devices appear in every namespace on some kernels, but are down.
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("refusing to run where the network can be reached through %s", i.Name)
		}
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bringing loopback up: %w", err)
	}
	return nil
}
