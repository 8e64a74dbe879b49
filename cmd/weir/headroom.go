package main

import "runtime"

// headroom is how much more garbage a busy gateway may make between collections.
// Its live heap is so small that the collector would otherwise run for every few
// large requests. A higher GOGC would also multiply what a long queue takes.
const headroom = 16 << 20

// reserveHeadroom counts toward the live heap until release is called. It is never
// touched, so it is never resident.
func reserveHeadroom() (release func()) {
	ballast := make([]byte, headroom)
	return func() { runtime.KeepAlive(ballast) }
}
