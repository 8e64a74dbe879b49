//go:build !linux

package proxy

import "net"

// isSameUser reports false, so every client needs the password. The browsers of
// these systems do not take a proxy from the environment.
func isSameUser(string, net.Addr) bool { return false }
