package engine

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// mark must come before anything is counted against d, or told to its record.
// d.mu must not be held.
func (d *Dependency) mark() {
	d.marker.Once(d.engine.store.Now(), func() {
		d.mu.Lock()
		r, now := d.replica.Read()
		view := r.View(now)
		d.mu.Unlock()
		watch.MarkCell(d.cell, &view)
	})
}

// count adds to a counter of the dependency.
func (d *Dependency) count(c state.Counter, n uint64) { add(d.cell, c, n) }

func add(l state.Ledger, c state.Counter, n uint64) {
	if n > 0 {
		l.Add(c, n)
	}
}

// countAttempt counts an attempt that has ended in reply.
func (a *Attempt) countAttempt(reply *Reply) {
	d, used := a.run.dep, reply.Usage
	d.count(state.Attempts(reply.Outcome), 1)
	if reply.Outcome == policy.OK && !a.ticket.FastPath {
		watch.Observe(d.cell, state.Latencies, state.LatencyMicroseconds, time.Since(a.left))
	}
	if used == (policy.Usage{}) {
		return
	}
	d.count(state.FreeTokens, uint64(max(used.Free, 0)))
	for _, l := range [...]state.Ledger{d.cell, d.engine.agents.touch(a.run.caller.Agent)} {
		add(l, state.InputTokens, uint64(max(used.Input, 0)))
		add(l, state.OutputTokens, uint64(max(used.Output, 0)))
	}
}

// begin notes that a call has come to its dependency.
func (r *run) begin() {
	if !r.begun {
		r.begun = true
		r.dep.mark()
		r.dep.count(state.ThinkingMicroseconds, uint64(r.dep.pauses.end(r.caller.Agent).Microseconds()))
	}
}

// end counts the call against its dependency.
func (r *run) end() {
	d := r.dep
	if d.mark(); r.ending != ongoing {
		r.over(r.ending)
	}
	d.count(state.Retries, uint64(max(r.report.Attempts-1, 0)))
	if waited := r.report.Waited; waited > 0 {
		watch.Observe(d.cell, state.Waits, state.WaitedMicroseconds, waited)
	}
}

// over counts a call whose caller has had all that it will get.
func (r *run) over(ending state.Counter) {
	r.dep.count(ending, 1)
	r.dep.pauses.begin(r.caller.Agent)
}
