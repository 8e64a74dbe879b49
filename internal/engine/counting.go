package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// sample adds to d's history if a sample is due. It must come before any change to
// d's counters or its record. d.mu must not be held.
func (d *Dependency) sample() {
	d.sampler.Once(d.engine.store.Now(), func() {
		d.mu.Lock()
		r, now := d.replica.Read()
		view := r.View(now)
		d.mu.Unlock()
		watch.SampleCell(d.cell, &view)
	})
}

// count adds to a counter of the dependency.
func (d *Dependency) count(c state.Counter, n uint64) { add(d.cell, c, n) }

// add skips a zero, which would still cost an atomic write.
func add(set state.CounterSet, c state.Counter, n uint64) {
	if n > 0 {
		set.Add(c, n)
	}
}

// countAttempt counts an attempt that has ended in reply.
func (a *Attempt) countAttempt(reply *Reply) {
	d, used := a.run.dep, reply.Usage
	d.count(state.Attempts(reply.Outcome), 1)
	if reply.Declined {
		d.count(state.Declined, 1)
	}
	if reply.Outcome == policy.OK && !a.ticket.FastPath {
		watch.Observe(d.cell, state.Latencies, state.LatencyMicroseconds, time.Since(a.left))
	}
	if used == (policy.Usage{}) {
		return
	}
	d.count(state.FreeTokens, uint64(max(used.Free, 0)))
	for _, set := range [...]state.CounterSet{d.cell, d.engine.agents.sampled(a.run.caller.Agent)} {
		add(set, state.InputTokens, uint64(max(used.Input, 0)))
		add(set, state.CachedTokens, uint64(max(used.Cached, 0)))
		add(set, state.OutputTokens, uint64(max(used.Output, 0)))
	}
}

// countStart counts the time that the agent thought before this call. Only the first
// call of countStart on a run does anything.
func (r *run) countStart() {
	if !r.begun {
		r.begun = true
		r.dep.sample()
		r.dep.count(state.ThinkingMicroseconds, uint64(r.dep.thinking.end(r.caller.Agent).Microseconds()))
	}
}

// countEnd counts the call's retries and wait against its dependency, and how it
// ended unless its answer is still streaming.
func (r *run) countEnd() {
	d := r.dep
	if d.sample(); r.ending != ongoing {
		r.countEnding(r.ending)
	}
	d.count(state.Retries, uint64(max(r.report.Attempts-1, 0)))
	if waited := r.report.Waited; waited > 0 {
		watch.Observe(d.cell, state.Waits, state.WaitedMicroseconds, waited)
	}
}

// countEnding counts how a call ended, once its caller has had all that it will get.
// The agent's thinking is timed from then.
func (r *run) countEnding(ending state.Counter) {
	r.dep.count(ending, 1)
	r.dep.thinking.begin(r.caller.Agent)
}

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

// countCaller counts a call for the process and for its agent. r is the run on its
// first tier, and report covers all its tiers.
func (r *run) countCaller(report Report) {
	e := r.dep.engine
	agent := e.agents.sampled(r.caller.Agent)
	add(agent, watch.TableCalls, 1)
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

// table caches the rows of one [state.Table] that this process has used.
type table struct {
	store  state.Store
	id     state.Table
	byName sync.Map // of *watch.SampledSet
	opened atomic.Uint64
}

// get returns the row of that name, and takes no lock if it is cached. The cache is
// emptied whenever it has taken in as many rows as the table holds.
func (t *table) get(name string) *watch.SampledSet {
	if set, ok := t.byName.Load(name); ok {
		return set.(*watch.SampledSet)
	}
	if t.opened.Add(1)%uint64(t.id.Size()) == 0 {
		t.byName.Clear()
	}
	set := &watch.SampledSet{CounterSet: t.store.CounterSet(t.id, name)}
	t.byName.Store(name, set)
	return set
}

// sampled returns the row of that name, after sampling it, so that it can be added
// to.
func (t *table) sampled(name string) state.CounterSet {
	set := t.get(name)
	set.Sample(t.store.Now())
	return set.CounterSet
}

const (
	// longestThinking is the longest time between an agent's calls that is part of
	// its work. After that, it is taken to have been away.
	longestThinking = 2 * time.Minute
	// maxThinking bounds the agents, and each one's calls at once, that are timed.
	maxThinking = 1024
)

// thinkTimer times how long agents think: from the end of one call to a dependency
// until the start of the next. The advice needs that.
type thinkTimer struct {
	mu    sync.Mutex
	began map[string][]time.Time // by agent, one for each call that it makes at once
}

func (t *thinkTimer) begin(agent string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.began == nil || len(t.began) > maxThinking {
		t.began = map[string][]time.Time{}
	}
	if began := t.began[agent]; len(began) < maxThinking {
		t.began[agent] = append(began, time.Now())
	}
}

// end stops the agent's latest timer, and returns what it shows. It returns zero if
// there is none, or if the agent has been away.
func (t *thinkTimer) end(agent string) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	began := t.began[agent]
	if len(began) == 0 {
		return 0
	}
	last := len(began) - 1
	elapsed := time.Since(began[last])
	if elapsed > longestThinking {
		elapsed, last = 0, 0
	}
	t.began[agent] = began[:last]
	return elapsed
}
