// Package policy decides when a call may leave and what its result means for
// everyone else.
//
// All that is known about a dependency is one [Record], and every decision is a
// method of it that takes the settings and the time as arguments. The package
// has no clock, I/O or goroutine, so the same code runs on a record shared
// between processes and in a simulation of hours that takes milliseconds.
//
// No type here is safe for concurrent use.
package policy
