package engine

import (
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// Activity is what one process has done.
type Activity struct {
	// Errors is the calls that got no answer but a refusal or a failure.
	Calls, Errors, Retries, Fallbacks, Trips, Waits uint64
	Waited                                          time.Duration
}

// activity is an Activity that is still being counted.
type activity struct {
	calls, errors, retries, fallbacks, trips, waits atomic.Uint64
	waited                                          atomic.Int64 // a Duration
}

// Activity returns the totals of the calls that have gone through [Dependency.Run].
func (e *Engine) Activity() Activity {
	a := &e.activity
	return Activity{
		Calls: a.calls.Load(), Errors: a.errors.Load(), Retries: a.retries.Load(), Fallbacks: a.fallbacks.Load(),
		Trips: a.trips.Load(), Waits: a.waits.Load(), Waited: time.Duration(a.waited.Load()),
	}
}

// countCaller counts against the process and the agent a call that began as r, and cost
// report on all its tiers.
func (r *run) countCaller(report Report) {
	e := r.dep.engine
	agent := e.agents.touch(r.caller.Agent)
	add(agent, watch.Calls, 1)
	add(agent, state.WaitedMicroseconds, uint64(report.Waited.Microseconds()))

	e.activity.calls.Add(1)
	switch r.ending {
	case state.Calls(policy.OK), state.Calls(policy.CallersFault), ongoing:
	case state.Fallbacks:
		e.activity.fallbacks.Add(1)
	default:
		e.activity.errors.Add(1)
	}
	if report.Attempts > 1 {
		e.activity.retries.Add(uint64(report.Attempts - 1))
	}
	if report.Waited > 0 {
		e.activity.waits.Add(1)
		e.activity.waited.Add(int64(report.Waited))
	}
}
