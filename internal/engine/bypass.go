package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// passLife is how long calls may bypass a record before one of them visits it,
// to date the successes so far and to check on the store.
const passLife = time.Second

// maxLease is the most turns that are taken ahead.
const maxLease = 1024

// Pass lets calls leave without touching the record, for as long as that stays
// as it was when it was found calm. It is for calls whose success says nothing
// about limits. It never changes.
type Pass struct {
	version state.Version
	issued  time.Time
	at      policy.Instant // issued, by the store's clock
	ticket  policy.Ticket
	// agent is the process's own, which most calls are counted against.
	agent *watch.TrackedLedger
	// timed marks the copy that is given to the first call. Timing the others
	// would cost more than all else that they do.
	timed bool
}

// Bypass returns a Pass if a call may leave at once, and otherwise nil. While the
// last Pass holds, it takes no lock and allocates nothing. The call then ends in
// [Dependency.Succeeded] or [Dependency.Resume].
func (d *Dependency) Bypass() *Pass {
	if p := d.calm.Load(); p != nil && p.version == d.cell.Version() && time.Since(p.issued) < passLife && d.lease.spend() {
		return p
	}
	return d.renewPass()
}

// lease is turns taken ahead from a configured limit on requests, so that calls
// can bypass the record under one too.
type lease struct {
	needed bool
	left   atomic.Int64

	// The dependency's mutex guards these.
	size  int
	taken time.Time
}

// spend takes a turn, if one is needed.
func (l *lease) spend() bool { return !l.needed || l.left.Add(-1) >= 0 }

// renewPass looks at the record afresh.
func (d *Dependency) renewPass() *Pass {
	if d.policy.Limits != (policy.Limits{}) && !d.lease.needed {
		return nil
	}
	d.mark()
	d.mu.Lock()
	defer d.mu.Unlock()
	r, now := d.replica.Read()
	ticket, calm := r.Calm(d.policy, now)
	if !calm || d.engine.closed.Load() {
		return nil
	}
	l := &d.lease
	lapsed := l.needed && time.Since(l.taken) >= passLife
	// Every change voids the passes of all processes, so they must not answer
	// one another's changes with their own.
	if hasTurn := !lapsed && l.spend(); !hasTurn || r.Idle(now) >= passLife {
		// A lease doubles for as long as it is used up in time.
		want, unused := min(2*l.size+1, maxLease), int(max(l.left.Swap(0), 0))
		if lapsed {
			want = 1
		}
		d.replica.Update(func(r *policy.Record, now policy.Instant) {
			r.Absorb(d.policy, d.cell.Count(state.Bypassed), now)
			r.Heard(now)
			if _, calm = r.Calm(d.policy, now); calm && l.needed {
				l.size = r.Lease(d.policy, unused, want, now)
				calm = l.size > 0
			}
			ticket, _ = r.Calm(d.policy, now)
		})
		if !calm {
			return nil
		}
		l.taken = time.Now()
		l.left.Store(int64(l.size - 1))
	}
	e := d.engine
	p := Pass{version: d.replica.Version(), issued: time.Now(), at: now, ticket: ticket, agent: e.agents.get(e.agent)}
	d.calm.Store(new(p))
	p.timed = true
	return &p
}

// Succeeded counts the success of a call that left on p.
func (d *Dependency) Succeeded(ctx context.Context, p *Pass) {
	d.cell.Add(state.Bypassed, 1)
	if p.timed {
		watch.Observe(d.cell, state.Latencies, state.LatencyMicroseconds, time.Since(p.issued))
	}
	agent := p.agent
	if name := CallerFrom(ctx).Agent; name != "" {
		agent = d.engine.agents.get(name)
	}
	agent.Touch(p.at)
	agent.Add(watch.Calls, 1)
}

// Resume is [Dependency.Run] for a call whose first attempt left on p and got
// first, which is no success.
func (d *Dependency) Resume(ctx context.Context, c Call, send Sender, p *Pass, first Reply) (Report, error) {
	r := d.newRun(ctx, &c)
	r.report.Attempts, r.last, r.begun = 1, first, true
	done, err := r.conclude(&Attempt{run: r, ticket: p.ticket, bypassed: true})
	if !done {
		err = r.loop(send)
	}
	r.end()
	r.tally(r.report)
	return r.report, err
}
