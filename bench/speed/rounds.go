package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// contender is one way to do a job.
type contender struct {
	name string
	pid  int // of the process whose CPU time counts
	// work does the job n times.
	work func(n int) error
}

// local returns a contender that does its job in this process.
func local(name string, job func() error) contender {
	return contender{name, os.Getpid(), repeat(job)}
}

func repeat(job func() error) func(int) error {
	return func(n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = job()
		}
		return err
	}
}

// repeatAtOnce shares the jobs between so many goroutines.
func repeatAtOnce(goroutines int, job func() error) func(int) error {
	return func(n int) error {
		var group errgroup.Group
		for i := range goroutines {
			group.Go(func() error { return repeat(job)((n + i) / goroutines) })
		}
		return group.Wait()
	}
}

// cost is what one job took.
type cost struct {
	cpu []float64 // in nanoseconds, for each round
	// These count what this process allocated, whichever did the job.
	allocations, bytes float64
}

func (c cost) String() string { return nanoseconds(median(c.cpu)) }

// over returns the median ratio of c to other, round by round.
func (c cost) over(other cost) float64 {
	ratios := make([]float64, len(c.cpu))
	for i := range ratios {
		ratios[i] = c.cpu[i] / other.cpu[i]
	}
	return median(ratios)
}

// measure runs the contenders in short alternating turns, so that noise on the
// machine affects them all alike. Every turn lasts at least turn, and about as
// long as the slowest job, so that each contender pays for its share of garbage
// collections.
func (b *bench) measure(turn time.Duration, contenders ...contender) []cost {
	costs, jobs := make([]cost, len(contenders)), make([]int, len(contenders))
	for _, c := range contenders {
		b.work(c, 1) // which may have to connect
		start := time.Now()
		b.work(c, 1)
		turn = max(turn, time.Since(start))
	}
	for i, c := range contenders {
		jobs[i] = b.warmUp(c, turn)
	}
	for range b.rounds {
		for i, c := range contenders {
			var before, after runtime.MemStats
			runtime.GC() // of another contender's garbage
			runtime.ReadMemStats(&before)
			start := b.cpuTime(c.pid)
			b.work(c, jobs[i])
			spent := b.cpuTime(c.pid) - start
			runtime.ReadMemStats(&after)

			all := float64(jobs[i] * b.rounds)
			costs[i].cpu = append(costs[i].cpu, float64(spent)/float64(jobs[i]))
			costs[i].allocations += float64(after.Mallocs-before.Mallocs) / all
			costs[i].bytes += float64(after.TotalAlloc-before.TotalAlloc) / all
		}
	}
	return costs
}

// warmUp returns how many jobs fill a turn.
func (b *bench) warmUp(c contender, turn time.Duration) int {
	for n := 1; ; n *= 2 {
		start := time.Now()
		if b.work(c, n); time.Since(start) >= turn {
			return n
		}
	}
}

func (b *bench) work(c contender, n int) {
	if err := cmp.Or(b.ctx.Err(), c.work(n)); err != nil {
		b.Fatalf("%s: %w", c.name, err)
	}
}

func (b *bench) cpuTime(pid int) time.Duration {
	spent, err := cpuTime(pid)
	b.Check(err)
	return spent
}

// memory returns a field of a process's status, such as VmRSS, in bytes.
func (b *bench) memory(pid int, field string) (bytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	b.Check(err)
	_, value, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(value, &bytes)
	b.Check(err)
	return bytes * 1024
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func nanoseconds(n float64) string {
	switch {
	case n < 1e3:
		return fmt.Sprintf("%.0f ns", n)
	case n < 1e4:
		return fmt.Sprintf("%.1f µs", n/1e3)
	case n < 1e6:
		return fmt.Sprintf("%.0f µs", n/1e3)
	}
	return fmt.Sprintf("%.1f ms", n/1e6)
}
