// Package policy holds the terms in which weir decides when a call may leave and
// what its result means for everyone else: the settings ([Policy]), a [Call], the
// [Ticket] and the [Result] of each attempt, and the [Verdict] on a call that
// must wait.
//
// The decisions are made in the packages below this one:
//
//	circuit   whether calls may leave at all
//	bucket    limits that are configured, or announced in replies
//	infer     limits that show only as throttles
//	queue     whose turn it is, among processes
//	promptcache  what the provider has cached, and for how long
//	record    all of those for one dependency; start reading here
//	stored    the encoding in which a record is shared
//
// None of them has a clock, I/O or a goroutine. The time and any random number
// are arguments, so the same code runs on a record that processes share and in
// a simulation of hours that takes milliseconds. None of their types is safe for
// concurrent use.
package policy
