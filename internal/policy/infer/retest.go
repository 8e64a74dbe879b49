package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

// A retest is an attempt that leaves right after a throttled one, too soon for a limit to have
// made room. So a limit refuses it as well, but chance often lets it through. For example, if a
// call has been accepted every 5 seconds, a limit would accept only 1 in 100 of the attempts that
// leave 50 ms after a throttle.
//
// No attempt is sent for this purpose. The next call in the queue usually is one.
type retests struct {
	// sent and accepted are fading counts. accepted leaves out what a limit would have let through.
	sent, accepted float64
	last           lastThrottle
	pending        pendingRetest
}

// lastThrottle is the throttled attempt that the next one may retest.
type lastThrottle struct {
	seq       uint64
	left      policy.Instant
	roundTrip time.Duration
	tokens    float64
	// refill is for how many calls a second a limit could be making room.
	refill float64
}

// pendingRetest is a retest whose fate is unknown. Its seq is zero if there is none.
type pendingRetest struct {
	seq uint64
	// odds is the probability that a limit accepts it. It has been accepted unless refused by due.
	odds float64
	due  policy.Instant
}

func (r *retests) fields(c *stored.Codec) {
	for _, n := range [...]*float64{&r.sent, &r.accepted, &r.last.tokens, &r.last.refill, &r.pending.odds} {
		c.Float(n)
	}
	c.Require(r.sent >= 0)
	stored.Int(c, &r.last.seq)
	stored.Int(c, &r.last.left)
	stored.Int(c, &r.last.roundTrip)
	stored.Int(c, &r.pending.seq)
	stored.Int(c, &r.pending.due)
}

// take notes that t leaves, which may make it a retest.
func (r *retests) take(t *policy.Ticket) {
	last := &r.last
	if last.tokens == 0 || t.Seq != last.seq+1 {
		return
	}
	// A limit on tokens may have had room for a smaller call all along.
	smaller := max(1-recent.AmountOf(&t.Cost)[recent.Tokens]/last.tokens, 0)
	if odds := last.refill*t.At.Sub(last.left).Seconds() + smaller; odds < retestOdds {
		r.pending = pendingRetest{t.Seq, odds, t.At.Add(roundTripsPerStep * last.roundTrip)}
	}
}

// refused notes that t was turned away.
func (r *retests) refused(t *policy.Ticket) {
	if t.Seq == r.pending.seq {
		r.settle(0)
	}
}

// settle counts the pending retest. accepted is 1 if it was, and otherwise 0.
func (r *retests) settle(accepted float64) {
	kept := 1 - 1.0/retestMemory
	r.sent, r.accepted, r.pending = kept*r.sent+1, kept*r.accepted+accepted-r.pending.odds, pendingRetest{}
}

// byChance returns the share of the runs of throttles that come by chance. prior is what it seems
// to be otherwise. It counts for as much as one retest at first, and for less as they add up.
func (r *retests) byChance(prior float64) float64 {
	weight := max(1-r.sent/retestMemory, 0)
	return policy.Clamp((r.accepted+weight*prior)/(retestsSpared*r.sent+weight), 0, 1)
}

// awaitRetest lets the next attempt retest th.
func (e *Estimator) awaitRetest(th *Throttle, now policy.Instant) {
	t, r := th.Ticket, &e.chance.retests
	if r.pending.seq != 0 && t.Seq > r.pending.seq { // Its own refusal would have come first.
		e.retestAccepted()
	}
	// An attempt that was paced at a measured rate misses a limit only narrowly, so the next may fit.
	if c := &e.candidates[requestRate]; c.inForce && c.trust >= 1 && e.chance.run() == 1 {
		return
	}
	r.last = lastThrottle{t.Seq, t.At, now.Sub(t.At), recent.AmountOf(&t.Cost)[recent.Tokens], e.mostRefill(now)}
}

// mostRefill returns the most calls a second that a limit can be allowing, if it is used up at now.
func (e *Estimator) mostRefill(now policy.Instant) float64 {
	since := rate{accepted: e.accepted[recent.Requests] + 1, seconds: now.Sub(e.last.at).Seconds()}
	if e.hits == 0 {
		since = rate{accepted: e.Recent.Held(recent.Span, now)[recent.Requests] + 1, seconds: now.Sub(e.Recent.Oldest(now)).Seconds()}
	} else if !e.candidates[requestRate].rate.guessed {
		return max(since.perSecond(1), e.callsPerSecond())
	}
	return since.perSecond(1)
}

// retestAccepted counts the pending retest as accepted. If chance now accounts for the last hit
// too, the limits that rest on it lose trust, and so are soon tested.
func (e *Estimator) retestAccepted() {
	e.chance.retests.settle(1)
	if share := e.RandomShare(); e.Proven() && share < commonShare || -e.last.run*math.Log(share) >= standingEvidence {
		return
	}
	for i := range e.candidates {
		e.candidates[i].trust = max(e.candidates[i].trust-provenTrust, 0)
	}
	if !e.Proven() {
		e.drought.longest = 0
	}
}
