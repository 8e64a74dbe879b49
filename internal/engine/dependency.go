package engine

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
	"github.com/weir/weir/internal/watch"
)

// Dependency is something that calls are made to, as one process treats it. It
// is safe for concurrent use.
type Dependency struct {
	engine *Engine
	asked  *policy.Policy
	policy *policy.Policy // asked, less the limits that are off
	// process stands for d in the shared line.
	process uint64

	opened sync.Once // sets these, and replica
	name   string
	cell   state.Cell

	marker watch.Marker
	pauses pauses

	calm  atomic.Pointer[Pass] // the last one issued
	lease lease
	heard atomic.Bool    // whether bytes have come since the last heartbeat
	wake  timer.Earliest // runs tend

	mu       sync.Mutex
	replica  *state.Replica
	inFlight uint32
	queue    queue
	blocked  blockage // what the queue waits for
	words    string   // of the last refusal or failure
}

func newDependency(e *Engine, p *policy.Policy) *Dependency {
	inForce := *p
	inForce.Limits = p.Limits.InForce()
	d := &Dependency{engine: e, asked: p, policy: &inForce, process: newID()}
	d.wake.Run, d.lease.needed = d.tend, inForce.Limits.Leasable()
	return d
}

// open finds d's record in the store.
func (d *Dependency) open(id ID) {
	d.cell = d.engine.store.Cell(id)
	d.name = state.Label{Upstream: id.Upstream, Model: d.cell.Label().Model}.Name()
	d.replica = state.NewReplica(d.engine.store, d.cell)
	d.inherit()
}

// newID returns a number that is not zero and that nothing else is likely to have.
func newID() uint64 { return rand.Uint64() | 1 }

// Name returns the name by which people know the dependency.
func (d *Dependency) Name() string { return d.name }

func (d *Dependency) busy() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.inFlight > 0 || d.queue.len > 0
}

// presence describes this process to the others, with w as its best waiter.
func (d *Dependency) presence(w *waiter) policy.Presence {
	me := policy.Presence{Process: d.process, InFlight: d.inFlight}
	if w != nil {
		me.Waiting, me.Fresh = uint32(d.queue.len), d.queue.fresh.Len() > 0
		me.Since, me.Oldest = w.lane.since, d.queue.oldest().lane.since
		me.Priority, me.Tokens = w.lane.Priority, w.tokens
	}
	return me
}

// update applies change to the record, along with whatever this process has yet
// to tell it, and then lets waiting calls go if they now can. d.mu must be held.
func (d *Dependency) update(change func(*policy.Record, *policy.Presence, policy.Instant)) {
	heard := d.heard.Load() && d.heard.Swap(false)
	d.replica.Update(func(r *policy.Record, now policy.Instant) {
		me := d.presence(d.queue.best())
		r.Absorb(d.policy, d.cell.Count(state.Bypassed), now)
		if heard {
			r.Heard(now)
		}
		change(r, &me, now)
		r.Attend(&me, now)
	})
	d.serve()
}

// tend is the heartbeat, and the wake-up of the queue.
func (d *Dependency) tend() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.engine.closed.Load() {
		d.update(func(*policy.Record, *policy.Presence, policy.Instant) {})
	}
}

// turnAway ends the waits of all calls, and tells the other processes.
func (d *Dependency) turnAway() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queue.len > 0 {
		d.queue.each(func(w *waiter) { d.dismiss(w, ErrClosed) })
		d.update(func(*policy.Record, *policy.Presence, policy.Instant) {})
	}
}

// close gives up this process's seat.
func (d *Dependency) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calm.Store(nil)
	d.wake.Stop()
	if d.inFlight > 0 || d.queue.len > 0 {
		d.replica.Update(func(r *policy.Record, now policy.Instant) {
			r.Attend(&policy.Presence{Process: d.process}, now)
		})
	}
}
