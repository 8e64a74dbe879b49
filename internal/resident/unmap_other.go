//go:build !linux

package resident

func unmapExecutable() {}
