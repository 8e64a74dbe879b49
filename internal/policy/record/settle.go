package record

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/bucket"
	"github.com/weir/weir/internal/policy/circuit"
	"github.com/weir/weir/internal/policy/infer"
	"github.com/weir/weir/internal/policy/queue"
)

// longestHint is the longest wait that is still a throttle. Past it, the
// allowance is spent.
const longestHint = time.Hour

// Change is what a result did to the circuit.
type Change uint8

// The changes.
const (
	Unchanged Change = iota
	Tripped
	Recovered
)

// issued reports whether t can have come from this record. A ticket may outlive
// the state that issued it, and must not be taken for one of the latest attempts.
func (r *Record) issued(t *policy.Ticket) bool { return t.Seq <= r.Sent+1 }

// sentAfter returns how many attempts have left since t.
func (r *Record) sentAfter(t *policy.Ticket) uint64 { return r.Sent - min(t.Seq, r.Sent) }

// Received notes that some attempt has just had bytes from the dependency.
func (r *Record) Received(clock policy.Instant) { r.Traffic.LastByte = r.Touch(clock) }

// Headers learns from the headers of a reply that looks like a success.
func (r *Record) Headers(t *policy.Ticket, limits []policy.LimitHeaders, clock policy.Instant) {
	now := r.Touch(clock)
	r.Answered, r.Traffic.LastByte = true, now
	if r.issued(t) {
		r.followLimits(t, limits, now)
	}
}

// FirstContent counts an attempt's first content. That is enough for a canary to
// close the circuit, so that nobody waits for a long answer to end.
func (r *Record) FirstContent(p *policy.Policy, t *policy.Ticket, clock policy.Instant) Change {
	now := r.Touch(clock)
	r.Answered, r.Traffic.LastByte = true, now
	if t.GaveContent || !r.issued(t) {
		return Unchanged
	}
	t.GaveContent = true
	r.Inferred.Served(t)
	if !r.Circuit.Succeed(t, r.Sent, now) {
		return Unchanged
	}
	// A textbook breaker that fails fast has no calls piled up, and closes at once.
	if p.Breaker.On.IsZero() || p.WhenOpen == policy.Wait {
		r.SlowStart.Begin(now, circuit.SlowestStart)
	}
	return Recovered
}

// Stall counts a silent attempt as failed, if no other attempt has had a byte for
// [policy.StallAfter] either. The attempt keeps running.
func (r *Record) Stall(p *policy.Policy, c *policy.Call, t *policy.Ticket, chance float64, clock policy.Instant) Change {
	now := r.Time(clock)
	if t.Stalled || !r.issued(t) || now.Sub(r.Traffic.LastByte) < policy.StallAfter {
		return Unchanged
	}
	r.Changed, t.Stalled = now, true
	return r.fail(p, c, t, &policy.Result{Outcome: policy.Failed, Timeout: true}, 0, chance, now)
}

// Settle learns from the end of an attempt, which me no longer counts as in flight.
// It corrects res.Outcome where the record knows better, and sets res.CircuitOpen.
// chance is uniform in [0, 1).
func (r *Record) Settle(p *policy.Policy, c *policy.Call, t *policy.Ticket, res *policy.Result, me *queue.Entry, chance float64, clock policy.Instant) Change {
	defer func() { res.CircuitOpen = r.Circuit.Open }()
	if !r.issued(t) {
		return Unchanged
	}
	now := r.Touch(clock)
	r.Answered = r.Answered || res.Status != 0
	r.followLimits(t, res.Limits, now)
	r.correctCost(c, t, res)

	switch {
	case res.Outcome == policy.OK:
		return r.succeed(p, t, clock)
	case res.Outcome == policy.Throttled && (t.Oversize || r.Buckets.Oversize(&t.Cost)):
		res.Outcome, res.Hint = policy.DoesNotFit, 0
	case res.Outcome == policy.Throttled && res.Hint > longestHint:
		res.Outcome = policy.Spent
	}
	if t.Stalled {
		return Unchanged // It has been counted already.
	}
	return r.fail(p, c, t, res, r.Queue.Summarise(me, r.Sent, now).InFlight, chance, now)
}

// Refund gives back what t took from each limit, for an attempt that was admitted but
// never sent. The attempt must still be settled.
func (r *Record) Refund(t *policy.Ticket, clock policy.Instant) {
	if !r.issued(t) {
		return
	}
	r.Touch(clock)
	r.Buckets.Correct(t, &policy.Cost{})
	for unit, cost := range t.Cost {
		r.Drawn.Total[unit] -= cost
	}
	r.Inferred.Count(-int(r.Weight()), t.At)
	t.Cost = policy.Cost{}
}

// followLimits sets the buckets from the limits that t's reply announced.
func (r *Record) followLimits(t *policy.Ticket, limits []policy.LimitHeaders, now policy.Instant) {
	if len(limits) == 0 {
		return
	}
	inFlight, _ := r.Queue.Totals()
	r.Buckets.Follow(limits, t, &bucket.Since{
		Drawn: r.Drawn.Since(&t.Drawn), Unnumbered: inFlight - int(r.sentAfter(t)) - 1,
		LastSent: r.Traffic.LastSent, Output: r.Costs.Output, Latency: r.Traffic.Latency,
	}, now)
}

// correctCost replaces an attempt's estimate with what it turned out to use.
func (r *Record) correctCost(c *policy.Call, t *policy.Ticket, res *policy.Result) {
	actual := t.Cost
	switch {
	case res.Usage != policy.Usage{}:
		actual = r.Costs.Learn(c.Size, res.Usage)
	case res.Outcome != policy.OK && res.Outcome != policy.Failed && !t.GaveContent:
		actual[policy.UsedTokens] = 0 // It was turned away, so the model read nothing.
	}
	r.Buckets.Correct(t, &actual)
	r.Drawn.Total[policy.UsedTokens] += actual[policy.UsedTokens] - t.Cost[policy.UsedTokens]
}

// succeed counts an attempt that ended in a whole answer.
func (r *Record) succeed(p *policy.Policy, t *policy.Ticket, clock policy.Instant) Change {
	now := r.Time(clock)
	if !t.FastPath {
		r.Traffic.Latency = movingAverage(r.Traffic.Latency, now.Sub(t.At))
	}
	change := r.FirstContent(p, t, clock)
	if !t.Stalled && r.Circuit.Current(t) {
		r.Circuit.Evidence.Results.Add(now, p.Breaker.Window, 1, 0)
	}
	return change
}

// fail applies an attempt that did not succeed to the pace and to the circuit.
func (r *Record) fail(p *policy.Policy, c *policy.Call, t *policy.Ticket, res *policy.Result, inFlight int, chance float64, now policy.Instant) Change {
	seq := r.uniqueSeq(t)
	if res.Outcome != policy.Failed && res.Outcome != policy.CallersFault {
		r.Refused++
		if !t.FastPath {
			r.Inferred.Count(-int(r.Weight()), t.At)
		}
	}
	if res.Outcome == policy.Throttled {
		r.slowDown(c, t, res, inFlight, now)
	}
	// A hint is for everyone, unless it keeps coming to one call alone.
	if res.Hint > 0 && c.PassedOver < 2 && (res.Outcome == policy.Throttled || res.Outcome == policy.Unavailable) {
		if hint := min(res.Hint, longestHint); r.Circuit.Pause(hint, now) {
			r.SlowStart.Begin(now.Add(hint), min(hint/20, circuit.SlowestStart))
		}
	}

	wasOpen := r.Circuit.Open
	r.Circuit.Fail(p, &circuit.Failure{
		Call: c, Ticket: t, Result: res, Seq: seq,
		Sent: r.Sent, Accepted: r.Accepted(), InFlight: inFlight,
	}, chance, now)
	c.HasFailed = c.HasFailed || res.Outcome == policy.Failed
	if r.Circuit.Open && !wasOpen {
		return Tripped
	}
	return Unchanged
}

// uniqueSeq returns the number under which an unsuccessful attempt is counted. That
// is its own, unless it shares it: attempts on the fast path do, and two copies of
// a record can give one number to two attempts.
func (r *Record) uniqueSeq(t *policy.Ticket) uint64 {
	successesBetween := r.Traffic.FastSinceFailure
	r.Traffic.FastSinceFailure = false
	if !t.FastPath && !r.Circuit.Evidence.Has(t.Seq) {
		return t.Seq
	}
	if successesBetween {
		r.Sent++ // A skipped number stands for them, and ends any run of failures.
	}
	r.Sent++
	return r.Sent
}

// slowDown learns from a throttle, by an announced limit if one accounts for it,
// and otherwise by inference.
func (r *Record) slowDown(c *policy.Call, t *policy.Ticket, res *policy.Result, inFlight int, now policy.Instant) {
	c.NoteThrottle(r.Accepted())
	r.Buckets.Smooth(now)
	if c.PassedOver > 0 && !r.Inferred.Limits() || r.Buckets.Explain(t, res, now) {
		return
	}
	traffic := infer.Traffic{Sent: r.Sent, Accepted: r.Accepted(), PerSecond: r.Traffic.PerSecond, InFlight: inFlight}
	traffic.AnnouncedRate, traffic.AnnouncedUsed = r.Buckets.RequestRate(now)
	r.Inferred.Throttled(c, t, res.Hint, &traffic, now)
}

// movingAverage moves an average an eighth of the way to a sample.
func movingAverage(average, sample time.Duration) time.Duration {
	if average == 0 {
		return sample
	}
	return average + (sample-average)/8
}
