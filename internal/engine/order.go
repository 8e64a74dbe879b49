package engine

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
)

// Within a priority, agents take turns. Three kinds of call go out of that order:
//
//  1. One whose prompt is about to drop out of the provider's cache. If there are
//     enough of those to use up the limit, new conversations wait until there is room.
//  2. At low priority, one that has been passed over until its caller may give up.
//  3. At low priority, the next turn of a conversation, oldest first, so that a batch
//     finishes its tasks one after another and not all at the end.
//
// A call that is passed over by the first or the third kind is given that time back.

// usualClientTimeout is how long a caller that has not said otherwise is taken to wait.
// It is the default of the official SDKs.
const usualClientTimeout = 10 * time.Minute

// rank is where a waiter stands among those of its priority.
type rank struct {
	urgency queue.Urgency
	// place orders the waiters of one urgency. It is zero for a call that takes turns.
	place policy.Instant
}

// passesOthers reports whether a call of this rank may go before one that has waited longer.
func (k rank) passesOthers() bool { return k.place != 0 && k.urgency != queue.Overdue }

// rankOf returns the present rank of w, and for how long that holds. d.mu must be held.
func (d *Dependency) rankOf(w *waiter, rec *record.Record, now policy.Instant) (k rank, holds time.Duration) {
	r := w.run
	urgentIn, expiresIn := rec.Cache.Expiry(&r.call.Reuse)
	if expiresIn > 0 && urgentIn == 0 {
		return rank{queue.Expiring, now.Add(expiresIn)}, expiresIn
	}
	if holds = policy.Forever; expiresIn > 0 {
		holds = urgentIn
	}
	if r.caller.Priority != policy.Low || r.conversation.history == nil {
		return rank{}, holds
	}

	// Leave time for all who wait now to have a turn first, since they may be overdue too.
	v := &d.blocked.Verdict
	margin := max(time.Minute, min(v.Gap, time.Hour)*time.Duration(d.queue.len+v.Others)*5/4)
	untilOverdue := time.Until(r.givesUp) - margin
	if untilOverdue <= 0 {
		return rank{queue.Overdue, r.since}, holds
	}
	return rank{queue.Regular, r.conversation.began}, min(holds, untilOverdue, time.Minute)
}

// rerank moves w to where it now belongs, and gives it back any time for which it has
// been passed over. It returns when to do so again. d.mu must be held.
func (d *Dependency) rerank(w *waiter) time.Duration {
	rec, now := d.replica.Read()
	w.run.lookUpPrompt(rec, now)
	k, holds := d.rankOf(w, rec, now)
	if k.urgency != w.lane.urgency {
		d.queue.move(w, k)
	}
	d.excuse(w)
	return holds
}

// excuse restarts the bound on w's wait from when it was last passed over. d.mu must be held.
func (d *Dependency) excuse(w *waiter) {
	rec, now := d.replica.Read()
	if passed := now.Add(-rec.SinceOutOfOrder(w.run.caller.Priority, now)); passed > w.excused {
		w.run.extend(passed.Sub(w.excused))
		w.excused = passed
	}
}
