package engine

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
)

// No process wakes another, so one that has calls waiting polls the record. Nearly all that
// a poll costs is waking the process, and an outage can keep hundreds waiting for hours.
// So at an open circuit, or far back in a queue, each polls less often the more of them there
// are, and a process does all its regular work on the same tick.

const (
	// crowd is the most processes that can wait together and still poll at the usual rate.
	crowd = 20
	// pollSpacing is the usual time between two polls by any of the processes in a larger crowd.
	// Each poll is a heartbeat, so this is as seldom as the shared queue allows.
	pollSpacing = queue.SilencePerEntry
	// forecastMargin is how many polls a process in such a crowd makes in the time that it
	// expects to wait for its turn, at least.
	forecastMargin = 4
	// tick is the longest time between one process's polls. It must be less than the time
	// for which the store keeps a process's report.
	tick = queue.LongestSilence
)

// nextPoll returns how long the queue sleeps when v holds it back. d.mu must be held.
func (d *Dependency) nextPoll(v *policy.Verdict) time.Duration {
	usual := min(v.Wait, longestSleep)
	if d.inFlight > 0 {
		return usual
	}
	r, _ := d.replica.Read()
	sleep := time.Duration(len(r.Queue)) * pollSpacing
	switch {
	case len(r.Queue) <= crowd:
		return usual
	case !v.Reason.Open() && v.Reason != policy.Hinted:
		if r.ByAge() { // v counts those who have waited longer, but only one of them goes first.
			return usual
		}
		// The wait for a turn is a forecast, and the queue may move several times as fast.
		sleep = max(min(sleep, v.Wait/forecastMargin), usual)
	case v.AtLeast > 0: // The end of the wait is known, and is not to be missed.
		sleep = min(sleep, v.Wait)
	}
	return min(sleep, d.engine.waits.ticks.UntilNext(tick))
}
