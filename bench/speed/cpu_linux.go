package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns the time that all of a process's threads have run for.
func cpuTime(pid int) (time.Duration, error) {
	const scheduler = 2 // CPUCLOCK_SCHED; the sum is what clock_getcpuclockid(3) returns
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduler), &t)
	return time.Duration(t.Nano()), err
}
