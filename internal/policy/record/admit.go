package record

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/circuit"
	"github.com/weir/weir/internal/policy/queue"
)

// Fit is whether a request can ever get under the limits on tokens.
type Fit uint8

// The fits.
const (
	Fits Fit = iota
	// Doubtful is far over an announced limit. Most of it may be cached, which
	// only the dependency can tell, so it should be sent without queueing.
	Doubtful
	// Never is over a configured limit.
	Never
)

// Fit judges the size of c.
func (r *Record) Fit(p *policy.Policy, c *policy.Call) Fit {
	if c.Size == (policy.Size{}) {
		return Fits
	}
	cost := r.cost(c)
	if limit := p.Limits.Tokens.N; limit > 0 && cost[policy.UsedTokens] > float64(limit) {
		return Never
	}
	if r.Buckets.Oversize(&cost) {
		return Doubtful
	}
	return Fits
}

// cost returns what c is expected to take from the limits.
func (r *Record) cost(c *policy.Call) policy.Cost {
	return r.Costs.Estimate(c.Size, r.Cache.FreeShare(&c.Reuse))
}

// Estimate returns the tokens that c is expected to be charged.
func (r *Record) Estimate(c *policy.Call) float64 { return r.cost(c)[policy.Tokens] }

// ByAge reports whether the next turn goes to the longest wait. See [queue.Aging].
func (r *Record) ByAge() bool { return r.Turns.Aging.Due(r.Sent, r.Drawn.Total[policy.Tokens]) }

// WentOutOfOrder notes that a call of priority p has gone ahead of others like it.
func (r *Record) WentOutOfOrder(p policy.Priority, clock policy.Instant) {
	r.Turns.OutOfOrder[p-policy.Low] = r.Touch(clock)
}

// SinceOutOfOrder returns how long ago that last happened.
func (r *Record) SinceOutOfOrder(p policy.Priority, clock policy.Instant) time.Duration {
	return r.Time(clock).Sub(r.Turns.OutOfOrder[p-policy.Low])
}

// Admit lets c leave if it may, and charges it to every limit. me is the asking
// process as it stands before c leaves, with c as its best waiter. If the verdict
// is not Admitted, nothing that matters has changed, and the ticket is not to be used.
func (r *Record) Admit(p *policy.Policy, c *policy.Call, me *queue.Entry, clock policy.Instant) (t policy.Ticket, v policy.Verdict) {
	now := r.Time(clock)
	q := r.Queue.SeenBy(me, queue.Order{ByAge: r.ByAge(), Tenants: &r.Tenants}, now)
	t = policy.Ticket{Seq: r.Sent + 1, At: now, Others: q.InFlight, Cost: r.cost(c), TestsPause: now < r.Circuit.PausedUntil}

	if t.Canary, v = r.Circuit.Admit(p, c, r.Queue, q.Fresh, now); v.Reason != policy.Admitted {
		return t, v
	}
	if t.Canary || t.TestsPause {
		q.Ahead, q.Tokens = 0, 0 // Any call will do, and nobody else can leave.
	} else if wait := r.Leaders.Wait(c, now); wait > 0 {
		return t, policy.Verdict{Reason: policy.Leader, Wait: wait}
	}

	r.Buckets.Refresh(&p.Limits, now)
	r.Buckets.Slide(&r.Inferred.Recent, now)
	r.Inferred.Expire(now)
	t.Unpaced = !r.Buckets.AnyAnnounced()
	if t.Oversize = r.Buckets.Oversize(&t.Cost); t.Oversize {
		t.Cost = policy.Cost{policy.Requests: 1, policy.UsedTokens: t.Cost[policy.UsedTokens]}
	}
	if v = r.wait(p, r.needs(c, t.Cost, &q), &q, now); v.Wait > 0 {
		v.Reason, v.Others = policy.Turn, q.Waiting-int(me.Waiting)
		return t, v
	}

	r.send(p, c, &t, &q)
	if t.Canary {
		r.Circuit.SendCanary(me.Process, t.Seq, r.Queue, now)
	}
	return t, policy.Verdict{}
}

// needs returns the allowance that c must wait for, which is usually its cost. But when no reply is
// on its way, only an attempt can settle a doubt. So a call is given a try if it very nearly fits in
// a window, unless the last attempt failed. So is one that would fit if cached tokens were free,
// while it is unknown whether they are.
func (r *Record) needs(c *policy.Call, cost policy.Cost, q *queue.Summary) *policy.Cost {
	if q.InFlight > 0 {
		return &cost
	}
	if !r.Circuit.Evidence.Has(r.Sent) {
		cost = r.Buckets.Hopeful(cost)
	}
	if hoped := r.Cache.HopedShare(&c.Reuse); hoped > 0 {
		least := r.Costs.Estimate(c.Size, hoped)
		for _, unit := range [...]policy.Unit{policy.Tokens, policy.InputTokens} {
			cost[unit] = min(cost[unit], least[unit])
		}
	}
	return &cost
}

// wait returns how long it is until there is allowance for a call, and for every
// waiter ahead of it. So a waiter is never overtaken at its own cost, and yet
// nobody has to wait for it to wake up.
func (r *Record) wait(p *policy.Policy, cost *policy.Cost, q *queue.Summary, now policy.Instant) policy.Verdict {
	idle := now.Sub(r.Traffic.LastSent)
	v := r.Buckets.Wait(&p.Limits, cost, q, &r.Inferred.Recent, idle >= circuit.QuotaProbe, now)
	wait, gap := r.Inferred.Wait(new(cost.Times(r.Weight())), q, idle, now)
	if now < r.Circuit.PausedUntil && !r.Inferred.Proven() {
		wait = 0 // The attempt tests a hint, which may be all that the inferred limit rests on.
	}
	if v.Wait, v.Gap = max(v.Wait, wait), max(v.Gap, gap); now >= r.Circuit.PausedUntil {
		v.Wait = max(v.Wait, r.SlowStart.Wait(q.Ahead, now))
	}

	if slots := r.slots(p, now); q.InFlight+q.Ahead >= slots {
		// Nobody knows when a slot will come free, so the call polls. The interval is
		// short next to the time that calls take, and longer further back in the queue.
		poll := policy.Clamp(max(r.Traffic.Latency, idle)/200, time.Millisecond, 20*time.Millisecond)
		v.Wait = max(v.Wait, poll*time.Duration(max(q.Ahead, 1)))
		v.Gap = max(v.Gap, r.Traffic.Latency/time.Duration(slots))
	}
	return v
}

// slots returns how many attempts may be in flight.
func (r *Record) slots(p *policy.Policy, now policy.Instant) int {
	slots := min(r.Buckets.Slots(), r.Inferred.Slots(now.Sub(r.Traffic.LastSent), now))
	if p.Limits.Concurrency > 0 {
		slots = min(slots, p.Limits.Concurrency)
	}
	return max(slots/(int(r.Peers)+1), 1)
}

// send counts the attempt t as it leaves.
func (r *Record) send(p *policy.Policy, c *policy.Call, t *policy.Ticket, q *queue.Summary) {
	now, traffic := t.At, &r.Traffic
	gap, cost := now.Sub(traffic.LastSent), t.Cost.Times(r.Weight())
	if r.ByAge() && q.Waiting > 1 {
		r.Turns.Aging.Take(r.Sent, r.Drawn.Total[policy.Tokens], cost[policy.Tokens])
	}
	r.Changed = now
	r.Sent++
	traffic.FreeSlots = uint32(max(r.slots(p, now)-q.InFlight-1, 0))
	traffic.Concurrency = uint32(p.Limits.Concurrency)
	traffic.PerSecond = traffic.PerSecond*math.Exp(-gap.Seconds()) + 1
	traffic.LastSent = now

	r.Drawn.Add(t, &cost, gap)
	r.Buckets.Take(&p.Limits, &cost, now)
	r.Inferred.Take(t, r.Weight(), q.Waiting > 1 || !c.Fresh(), gap)
	r.Circuit.Send(now)
	r.Leaders.Send(c, now)
	if !t.TestsPause {
		r.SlowStart.Take(now)
	}
}
