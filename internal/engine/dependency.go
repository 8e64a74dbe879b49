package engine

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// Dependency is something that calls are made to, as one process treats it. It
// is safe for concurrent use.
type Dependency struct {
	engine *Engine
	name   string
	asked  *policy.Policy
	policy *policy.Policy // asked, less the limits that are off
	cell   state.Cell
	// process stands for d in the shared line.
	process uint64

	marker watch.Marker
	pauses pauses

	calm  atomic.Pointer[Pass] // the last one issued
	lease lease
	heard atomic.Bool // whether bytes have come since the last heartbeat

	mu       sync.Mutex
	replica  *state.Replica
	inFlight uint32
	queue    queue
	blocked  blockage    // what the queue waits for
	timer    *time.Timer // runs tend
	due      time.Time   // when it will, or zero
	words    string      // of the last refusal or failure
}

func newDependency(e *Engine, id ID, p *policy.Policy) *Dependency {
	cell := e.store.Cell(id)
	inForce := *p
	inForce.Limits = p.Limits.InForce()
	d := &Dependency{
		engine: e, asked: p, policy: &inForce, cell: cell, process: newID(),
		name:    state.Label{Upstream: id.Upstream, Model: cell.Label().Model}.Name(),
		replica: state.NewReplica(e.store, cell),
	}
	d.lease.needed = inForce.Limits.Leasable()
	d.inherit()
	return d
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
	d.due = time.Time{}
	if !d.engine.closed.Load() {
		d.update(func(*policy.Record, *policy.Presence, policy.Instant) {})
	}
}

// wakeWithin makes sure that tend runs within wait. A timer that is already set
// is left to run out, so a steady flow of calls seldom touches it.
func (d *Dependency) wakeWithin(wait time.Duration) {
	if !d.due.IsZero() && wait >= policy.Heartbeat {
		return
	}
	at := time.Now().Add(wait)
	if !d.due.IsZero() && !at.Before(d.due) {
		return
	}
	d.due = at
	if d.timer == nil {
		d.timer = time.AfterFunc(wait, d.tend)
	} else {
		d.timer.Reset(wait)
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
	if d.timer != nil {
		d.timer.Stop()
		d.replica.Update(func(r *policy.Record, now policy.Instant) {
			r.Attend(&policy.Presence{Process: d.process}, now)
		})
	}
}
