package engine

import (
	"context"
	"time"

	"github.com/weir/weir/internal/policy"
)

// longestNap is the longest that a queue goes without looking at the record,
// where another process may have learned that there is room after all.
const longestNap = 100 * time.Millisecond

// blockage is a verdict, and when it was given.
type blockage struct {
	policy.Verdict
	at time.Time
}

// until returns the earliest that the blockage can end, or zero if that is
// unknown or too soon to mention.
func (b *blockage) until() time.Time {
	if wait := max(b.Wait, b.AtLeast); wait >= time.Second {
		return b.at.Add(wait)
	}
	return time.Time{}
}

// turn returns a ticket for the next attempt of r, as soon as it may leave.
func (d *Dependency) turn(r *run) (policy.Ticket, error) {
	d.mu.Lock()
	ticket, w, err := d.arrive(r)
	d.mu.Unlock()
	if w == nil {
		return ticket, err
	}
	select {
	case err := <-w.ready: // Turned away at once, or its turn had come.
		return w.ticket, err
	default:
	}

	defer r.wait(policy.Admitted, time.Time{})()
	patience := time.NewTimer(min(r.patience(), r.stayLeft()))
	defer patience.Stop()
	for {
		select {
		case err := <-w.ready:
			return w.ticket, err
		case <-r.ctx.Done():
		case <-d.engine.done: // The engine may have forgotten d, and not turn w away.
		case <-patience.C:
			if left := min(r.patience(), r.stayLeft()); left > 0 { // The process was stopped.
				patience.Reset(left)
				continue
			}
		}
		d.withdraw(w)
		err := <-w.ready
		return w.ticket, err
	}
}

// withdraw ends the wait of w, which will wait no longer, unless it is over.
func (d *Dependency) withdraw(w *waiter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w.lane == nil {
		return
	}
	err := context.Cause(w.run.ctx)
	switch {
	case err != nil:
	case d.engine.stopping.Load():
		err = ErrClosed
	case w.run.patience() > 0:
		err = d.departure(w)
	default:
		err = d.refusal(WaitExceeded, &d.blocked.Verdict)
	}
	d.dismiss(w, err)
	d.update(func(*policy.Record, *policy.Presence, policy.Instant) {})
}

// arrive returns a ticket or an error if either can be had at once, and
// otherwise queues r and returns its waiter.
func (d *Dependency) arrive(r *run) (ticket policy.Ticket, _ *waiter, _ error) {
	if d.engine.stopping.Load() {
		return ticket, nil, ErrClosed
	}
	var (
		fit    policy.Fit
		v      policy.Verdict
		tokens float32
		at     policy.Instant
	)
	owed := d.queue.owed(r)
	d.replica.Update(func(rec *policy.Record, now policy.Instant) {
		fit, tokens, at, v = rec.Fit(d.policy, r.call.Size), rec.Estimate(r.call.Size), now, policy.Verdict{Reason: policy.Turn}
		if fit == policy.Never || d.queue.len > 0 {
			return
		}
		me := policy.Presence{
			Process: d.process, InFlight: d.inFlight, Waiting: 1, Since: now, Oldest: now,
			Tokens: tokens, Priority: r.caller.Priority, Fresh: r.call.Fresh(),
		}
		if ticket, v = rec.Admit(d.policy, &r.call, &me, now); v.Reason == policy.Admitted {
			rec.Attend(&policy.Presence{Process: d.process, InFlight: d.inFlight + 1}, now)
		}
	})
	switch {
	case fit == policy.Never:
		return ticket, nil, d.refusal(TooLarge, &policy.Verdict{})
	case v.Reason == policy.Admitted:
		d.inFlight++
		d.wake.Within(policy.Heartbeat)
		return ticket, nil, nil
	}

	w := &waiter{run: r, tokens: tokens, ready: make(chan error, 1)}
	who, keepsPlace := r.caller, r.last.Outcome == policy.Throttled && r.since != 0
	if !keepsPlace {
		r.since = at.Add(-owed)
	}
	if fit == policy.Doubtful {
		w.tokens, who.Priority, keepsPlace = 0, policy.High, true
	}
	d.queue.push(w, who, r.since, keepsPlace)
	d.serve()
	if w.lane != nil && d.blocked.Reason != policy.Turn {
		d.review(w)
	}
	if w.lane != nil && d.expectedWait(w) > r.stayLeft() {
		d.dismiss(w, d.departure(w))
	}
	return ticket, w, nil
}

// serve admits as many waiting calls as may leave, turns away those that cannot
// wait long enough, and sets the timer for the rest. d.mu must be held.
func (d *Dependency) serve() {
	for d.queue.len > 0 {
		w, v, now := d.admitNext()
		if v.Reason == policy.Admitted {
			d.inFlight++
			d.queue.restamp(w.lane, now)
			d.dismiss(w, nil)
		} else if d.block(w, &v); w.lane != nil {
			d.wake.Within(min(v.Wait, longestNap))
			return
		}
		if d.queue.len == 0 {
			d.replica.Update(func(r *policy.Record, now policy.Instant) {
				r.Attend(&policy.Presence{Process: d.process, InFlight: d.inFlight}, now)
			})
		}
	}
	if d.inFlight > 0 && !d.engine.closed.Load() {
		d.wake.Within(policy.Heartbeat)
	}
}

// admitNext puts the waiter whose turn it is to the policy.
func (d *Dependency) admitNext() (w *waiter, v policy.Verdict, at policy.Instant) {
	d.replica.Update(func(r *policy.Record, now policy.Instant) {
		d.queue.rewind(now)
		w, at = d.queue.next(r, now), now
		me := d.presence(d.queue.best())
		if w.ticket, v = r.Admit(d.policy, &w.run.call, &me, now); v.Reason == policy.Admitted {
			// The rest of the presence is put right by the next step of serve.
			me.InFlight++
			me.Waiting--
			me.Since, me.Oldest = now, now
		}
		r.Attend(&me, now)
	})
	return w, v, at
}

// block notes that v holds back w, which is next. The circuit holds back every
// waiter alike, so a new word from it is put to them all.
func (d *Dependency) block(w *waiter, v *policy.Verdict) {
	was := d.blocked
	d.blocked = blockage{*v, time.Now()}
	later := d.blocked.at.Add(v.AtLeast).Sub(was.at.Add(was.AtLeast)) > longestNap && v.AtLeast > 0
	if v.Reason != policy.Turn && (v.Reason != was.Reason || later) {
		d.queue.each(d.review)
	} else {
		d.review(w)
	}
}

// review turns w away if it would be pointless to go on waiting.
func (d *Dependency) review(w *waiter) {
	v := &d.blocked.Verdict
	switch {
	case v.Reason.Open() && (v.Futile || d.policy.WhenOpen == policy.Fail && w.run.last.Outcome != policy.Spent):
		d.dismiss(w, d.refusal(CircuitOpen, v))
	case v.AtLeast > 0 && v.AtLeast > w.run.patience():
		code := WaitExceeded
		if v.Reason == policy.Quota || v.Reason == policy.Held {
			code = CircuitOpen
		}
		d.dismiss(w, d.refusal(code, v))
	case v.Reason.Open() && w.run.leave != never, v.AtLeast > 0 && v.AtLeast > w.run.stayLeft():
		d.dismiss(w, d.departure(w))
	}
}

// expectedWait guesses how long w, which has just arrived, will queue.
func (d *Dependency) expectedWait(w *waiter) time.Duration {
	v, ahead := &d.blocked.Verdict, 0
	if w.lane.Priority < policy.High {
		// Each other agent gets a turn for each of this one's.
		local := min(d.queue.len, len(d.queue.lanes)*w.lane.waiters.Len())
		ahead = local - 1 + v.Others
	}
	return v.Wait + min(v.Gap, time.Hour)*time.Duration(ahead)
}

// departure sends w to try another tier.
func (d *Dependency) departure(w *waiter) *departure {
	v := &d.blocked.Verdict
	if v.Reason.Open() {
		return &departure{Refusal: d.refusal(CircuitOpen, v)}
	}
	dep := &departure{Refusal: d.refusal(WaitExceeded, v)}
	if v.Reason == policy.Turn && v.AtLeast <= max(w.run.stay, longestRound) {
		dep.queue = max(d.expectedWait(w), 1)
	}
	return dep
}

// shut reports whether the circuit is open.
func (d *Dependency) shut() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, now := d.replica.Read()
	return r.Circuit(now).Reason.Open()
}

// dismiss ends the wait of w, with a ticket if err is nil.
func (d *Dependency) dismiss(w *waiter, err error) {
	d.queue.remove(w)
	w.ready <- err
}
