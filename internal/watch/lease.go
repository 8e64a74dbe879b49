package watch

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
)

// Some background jobs, such as evaluating alarms, need doing by only one process at
// a time. Each such job has a row in [state.Leases], named after the job and its
// settings. A process does the job only while it holds the row's leader lease. The
// lease expires by itself, so another process takes over from one that has died.

// leaseWord holds the time at which the lease expires.
const leaseWord state.Word = 0

// longestLease bounds a lease, in case the clock has been set back since it was taken.
const longestLease = 10 * time.Minute

// acquireLease takes the job's lease for d, unless it is held. It returns the word
// that it stored, which the holder needs to change the lease.
func acquireLease(job state.CounterSet, now policy.Instant, d time.Duration) (word uint64, ok bool) {
	old, word := job.Word(leaseWord), uint64(now.Add(d))
	return word, !leaseHeld(old, now) && job.SwapWord(leaseWord, old, word)
}

func leaseHeld(word uint64, now policy.Instant) bool {
	left := policy.Instant(word).Sub(now)
	return 0 < left && left <= longestLease
}

// digest returns a hash of settings, which may hold secrets. It is part of stored
// names, so neither its input nor the names of the types in it may change.
func digest(settings ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", settings))
	return fmt.Sprintf("%x", sum[:8])
}

// periodic runs a job at intervals, one run at a time. Between runs it is only a
// timer and no goroutine, so it costs an idle process nothing.
type periodic struct {
	timer *time.Timer
	// running is held during a run, and for good once stop has returned.
	running chan struct{}
	stopped chan struct{}
}

func runEvery(every time.Duration, job func()) *periodic {
	p := &periodic{running: make(chan struct{}, 1), stopped: make(chan struct{})}
	ticks := timer.StartTicks()
	p.timer = time.AfterFunc(time.Hour, func() {
		select {
		case <-p.stopped:
			return
		default:
			p.timer.Reset(ticks.UntilNext(every))
		}
		select {
		case p.running <- struct{}{}:
			job()
			<-p.running
		default:
		}
	})
	p.timer.Reset(every) // Start it only now, since the function reads p.timer.
	return p
}

// runNow brings the next run forward to now.
func (p *periodic) runNow() { p.timer.Reset(0) }

// stop waits for a run that is under way, and allows no more.
func (p *periodic) stop() {
	close(p.stopped)
	p.running <- struct{}{}
	p.timer.Stop()
}
