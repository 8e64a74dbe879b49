package engine

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
)

// longestSleep is the longest that a queue goes without looking at the record,
// where another process may have learned that there is room after all. A crowd of
// processes is the exception: see poll.go.
const longestSleep = 100 * time.Millisecond

// datedVerdict is a verdict, and when it was given.
type datedVerdict struct {
	policy.Verdict
	at time.Time
}

// until returns the earliest that the datedVerdict can end, or zero if that is
// unknown or too soon to mention.
func (b *datedVerdict) until() time.Time {
	if wait := max(b.Wait, b.AtLeast); wait >= time.Second {
		return b.at.Add(wait)
	}
	return time.Time{}
}

// errFollow sends a call out of the queue, to wait for its leader.
var errFollow = errors.New("another call is filling the prompt cache")

// turn returns the next attempt of r, as soon as it may leave.
func (d *Dependency) turn(r *run) (*Attempt, error) {
	a := &Attempt{run: r}
	for keepsPlace := r.last.Outcome == policy.Throttled && r.since != 0; ; keepsPlace = r.since != 0 {
		err := d.queueFor(a, keepsPlace)
		if err == nil {
			return a, nil
		}
		if errors.Is(err, errFollow) {
			err = r.follow()
		}
		if err != nil {
			return nil, err
		}
	}
}

// queueFor takes a through the queue once, and gives it a ticket unless there is an error.
func (d *Dependency) queueFor(a *Attempt, keepsPlace bool) error {
	r := a.run
	d.mu.Lock()
	w, err := d.arrive(a, keepsPlace)
	queued := d.queue.len
	d.mu.Unlock()
	if w == nil {
		return err
	}
	select {
	case err := <-w.ready: // Turned away at once, or its turn had come.
		return err
	default:
	}

	defer r.wait(policy.Admitted, time.Time{})()
	timeout := time.NewTimer(min(r.waitLeft(), r.untilFallback(), w.rankHolds, r.untilComparison(queued)))
	defer timeout.Stop()
	for {
		select {
		case err := <-w.ready:
			return err
		case <-r.ctx.Done():
		case <-d.engine.done: // The engine may have forgotten d, and not turn w away.
		case <-timeout.C:
			if left := d.reconsider(w); left > 0 && (r.betterElsewhere == nil || !r.betterElsewhere()) {
				timeout.Reset(left)
				continue
			}
		}
		d.withdraw(w)
		return <-w.ready
	}
}

// reconsider updates the rank of w, and returns how long it may wait before the next look.
func (d *Dependency) reconsider(w *waiter) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w.lane == nil {
		return 0
	}
	holds := d.rerank(w)
	return min(w.run.waitLeft(), w.run.untilFallback(), holds, w.run.untilComparison(d.queue.len))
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
	case w.run.waitLeft() > 0:
		err = d.movedOn(w)
	default:
		err = d.refusal(w.run, WaitExceeded, &d.blocked.Verdict)
	}
	d.dismiss(w, err)
	d.publish()
}

// admitAtOnce asks rec for a ticket for a, which no waiter of this process is ahead of. It
// reports whether it got one.
func (d *Dependency) admitAtOnce(a *Attempt, rec *record.Record, now policy.Instant) bool {
	r := a.run
	me := queue.Entry{
		Process: d.process, InFlight: d.inFlight, Waiting: 1, Place: now, Oldest: now,
		Priority: r.caller.Priority, Tenant: r.caller.tenant(), Fresh: r.call.Fresh(),
	}
	var v policy.Verdict
	if a.ticket, v = rec.Admit(d.policy, &r.call, &me, now); v.Reason != policy.Admitted {
		return false
	}
	rec.Tenants.Served(me.Tenant)
	rec.Publish(&queue.Entry{Process: d.process, InFlight: d.inFlight + 1}, now)
	return true
}

// spareTurn returns an attempt of r if wanted says so and it can leave at once, and
// otherwise nil. took is told if it does.
func (d *Dependency) spareTurn(r *run, wanted func(*record.Record, policy.Instant) bool, took func(*record.Record)) (a *Attempt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queue.len > 0 || d.engine.stopping.Load() {
		return nil
	}
	var at policy.Instant
	d.replica.Update(func(rec *record.Record, now policy.Instant) {
		if a, at = nil, now; !wanted(rec, now) {
			return
		}
		if spare := (&Attempt{run: r, overdueAfter: rec.Streams.OverdueAfter()}); d.admitAtOnce(spare, rec, now) {
			took(rec)
			a = spare
		}
	})
	if a != nil {
		d.countInFlight(at)
		d.wake.Within(queue.Heartbeat)
	}
	return a
}

// arrive gives a its ticket or returns an error, if either can be had at once.
// Otherwise it queues a, and returns its waiter.
func (d *Dependency) arrive(a *Attempt, keepsPlace bool) (*waiter, error) {
	if d.engine.stopping.Load() {
		return nil, ErrClosed
	}
	var (
		fit      record.Fit
		admitted bool
		at       policy.Instant
	)
	r := a.run
	headStart := d.queue.headStart(r)
	d.replica.Update(func(rec *record.Record, now policy.Instant) {
		r.lookUpPrompt(rec, now)
		fit, a.overdueAfter, at = rec.Fit(d.policy, &r.call), rec.Streams.OverdueAfter(), now
		// It may not pass this process's own waiters.
		admitted = fit != record.Never && d.queue.len == 0 && d.admitAtOnce(a, rec, now)
	})
	switch {
	case fit == record.Never:
		return nil, d.refusal(r, TooLarge, &policy.Verdict{})
	case admitted:
		d.countInFlight(at)
		d.wake.Within(queue.Heartbeat)
		return nil, nil
	}

	rec, now := d.replica.Read()
	w, who := &waiter{run: r, ticket: &a.ticket, tokens: rec.Estimate(&r.call), excused: now, ready: make(chan error, 1)}, r.caller
	if r.hasMoved() {
		r.since, keepsPlace = now.Add(-time.Since(r.arrived)), true
	} else if !keepsPlace {
		r.since, keepsPlace = now.Add(-headStart), !r.arrived.IsZero() && r.report.Attempts == 0
	}
	if fit == record.Doubtful { // Only the dependency can tell, so it is asked at once.
		w.tokens, who.Priority, keepsPlace = 0, policy.High, true
	}
	var k rank
	k, w.rankHolds = d.rankOf(w, rec, now)
	if d.queue.push(w, who, k, keepsPlace); r.hasMoved() {
		w.yieldToEarlier()
	}
	d.serve()
	if w.lane != nil && d.blocked.Reason != policy.Turn {
		d.review(w)
	}
	// A call that comes from another member of its pool is not at the back of the queue.
	if w.lane != nil && !r.hasMoved() && d.expectedWait(w) > r.untilFallback() {
		d.dismiss(w, d.movedOn(w))
	}
	return w, nil
}

// serve admits as many waiting calls as may leave, turns away those that cannot
// wait long enough, and sets the timer for the rest. d.mu must be held.
func (d *Dependency) serve() {
	for d.queue.len > 0 {
		w, v, now := d.admitNext()
		if v.Reason == policy.Admitted {
			d.countInFlight(now)
			d.queue.setPlace(w.lane, now)
			d.dismiss(w, nil)
		} else if v.Reason == policy.Leader {
			d.dismiss(w, errFollow)
		} else if d.block(w, &v); w.lane != nil {
			d.wake.Within(d.nextPoll(&v))
			return
		}
		if d.queue.len == 0 && v.Reason != policy.Admitted {
			d.replica.Update(func(r *record.Record, now policy.Instant) {
				r.Publish(&queue.Entry{Process: d.process, InFlight: d.inFlight}, now)
			})
		}
	}
	if d.inFlight > 0 && !d.engine.closed.Load() {
		d.wake.Within(queue.Heartbeat)
	}
}

// admitNext asks the record to admit the waiter whose turn it is.
func (d *Dependency) admitNext() (w *waiter, v policy.Verdict, at policy.Instant) {
	d.replica.Update(func(r *record.Record, now policy.Instant) {
		d.queue.rewind(now)
		w, at = d.queue.next(r, now), now
		if w.run.lookUpPrompt(r, now); w.tokens > 0 {
			w.tokens = r.Estimate(&w.run.call)
		}
		me := d.entry()
		if *w.ticket, v = r.Admit(d.policy, &w.run.call, &me, now); v.Reason == policy.Admitted {
			r.Tenants.Served(w.lane.owner.id)
			me.InFlight++
			if me.Waiting--; me.Waiting == 0 {
				me = queue.Entry{Process: me.Process, InFlight: me.InFlight}
			} else { // The rest of the entry is put right by the next step of serve.
				me.Place, me.Oldest, me.Urgency = now, now, queue.Regular
			}
			if w.lane.passesOthers() {
				r.WentOutOfOrder(w.lane.Priority, now)
			}
		}
		r.Publish(&me, now)
	})
	return w, v, at
}

// block notes that v holds back w, which is next. The circuit holds back every
// waiter alike, so when its verdict changes or its wait grows, all are reviewed.
func (d *Dependency) block(w *waiter, v *policy.Verdict) {
	was := d.blocked
	d.blocked = datedVerdict{*v, time.Now()}
	later := d.blocked.at.Add(v.AtLeast).Sub(was.at.Add(was.AtLeast)) > longestSleep && v.AtLeast > 0
	if v.Reason != was.Reason || later {
		d.engine.waits.reasonChanged()
	}
	if v.Reason != policy.Turn && (v.Reason != was.Reason || later) {
		d.queue.each(d.review)
	} else {
		d.review(w)
	}
}

// review turns w away if it would be pointless to go on waiting.
func (d *Dependency) review(w *waiter) {
	v := &d.blocked.Verdict
	if d.excuse(w); v.Reason.Open() && !d.stops(w.run) {
		return
	}
	switch {
	case v.Reason.Open() && (v.Futile || d.policy.WhenOpen == policy.Fail && w.run.last.Outcome != policy.Spent):
		d.dismiss(w, d.refusal(w.run, CircuitOpen, v))
	case v.AtLeast > 0 && v.AtLeast > w.run.waitLeft():
		code := WaitExceeded
		if v.Reason == policy.Quota || v.Reason == policy.Held {
			code = CircuitOpen
		}
		d.dismiss(w, d.refusal(w.run, code, v))
	case v.Reason.Open() && w.run.moveOn != never, v.AtLeast > 0 && v.AtLeast > w.run.untilFallback():
		d.dismiss(w, d.movedOn(w))
	}
}

// expectedWait guesses how long w, which has just arrived, will queue.
func (d *Dependency) expectedWait(w *waiter) time.Duration {
	v, ahead := &d.blocked.Verdict, 0
	if w.lane.Priority < policy.High {
		ahead = d.queue.ahead(w) + v.Others
	}
	return v.Wait + min(v.Gap, time.Hour)*time.Duration(ahead)
}

// movedOn returns the error that sends w to try another tier.
func (d *Dependency) movedOn(w *waiter) *movedOn {
	v := &d.blocked.Verdict
	if v.Reason.Open() {
		return &movedOn{Refusal: d.refusal(w.run, CircuitOpen, v)}
	}
	dep := &movedOn{Refusal: d.refusal(w.run, WaitExceeded, v)}
	if v.Reason == policy.Turn && v.AtLeast <= max(w.run.fallbackAfter, longestRound) {
		dep.queue = max(d.expectedWait(w), 1)
	}
	return dep
}

// circuitOpen reports whether the circuit is open to r.
func (d *Dependency) circuitOpen(r *run) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stops(r)
}

// stops is circuitOpen for a caller that holds d.mu.
func (d *Dependency) stops(r *run) bool {
	rec, now := d.replica.Read()
	return rec.Circuit.OpenTo(d.policy, &r.call, rec.Time(now))
}

// dismiss ends the wait of w, with a ticket if err is nil.
func (d *Dependency) dismiss(w *waiter, err error) {
	d.queue.remove(w)
	w.ready <- err
}
