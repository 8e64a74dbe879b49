package circuit

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// leastForRatio is the fewest results from which a failure ratio is judged.
const leastForRatio = 20

// Evidence is what a closed circuit has seen that may lead it to open. There is a
// field for each rule of [policy.Breaker].
type Evidence struct {
	failures  failureRun  // for Failures
	throttles throttleRun // for Throttles
	Results   Counts      // for Ratio
	matches   Counts      // for On

	// inDoubt says that no attempt sent since the last failure has succeeded.
	inDoubt bool
}

// Fields encodes or decodes e.
func (e *Evidence) Fields(c *stored.Codec) {
	c.Bool(&e.inDoubt)
	stored.Int(c, &e.failures.latest)
	stored.Int(c, &e.failures.unsuccessful)
	stored.Int(c, &e.failures.failed)
	stored.Int(c, &e.failures.earlier)
	stored.Int(c, &e.failures.began)
	stored.Int(c, &e.throttles.n)
	stored.Int(c, &e.throttles.first)
	stored.Int(c, &e.throttles.waitEnds)
	stored.Int(c, &e.throttles.accepted)
	stored.Int(c, &e.throttles.onlyCall)
	e.Results.fields(c)
	e.matches.fields(c)
}

func (e *Evidence) clear() bool { return !e.inDoubt && e.throttles.n == 0 }

// Has reports whether an attempt numbered seq has been counted as unsuccessful.
func (e *Evidence) Has(seq uint64) bool { return e.failures.has(seq) }

// Ignore keeps the attempt numbered seq from ending a run of failures, as it
// would by leaving a gap in it. It is for an attempt that is numbered late.
func (e *Evidence) Ignore(seq uint64) {
	if e.inDoubt {
		e.failures.add(seq, false, 0)
	}
}

// succeeded counts the success of the attempt numbered seq. The run of failures
// need not be told: the gap that the attempt leaves in it ends it.
func (e *Evidence) succeeded(seq uint64) {
	e.inDoubt = e.inDoubt && seq < e.failures.latest
	e.throttles.end(seq)
}

// add counts f, and reports whether there is now enough evidence to trip.
func (e *Evidence) add(p *policy.Policy, f *Failure, now policy.Instant) bool {
	b, outcome := &p.Breaker, f.Result.Outcome
	// A call's later failures say more about the call than about the dependency.
	counts := outcome == policy.Unavailable || outcome == policy.Failed && !f.Call.HasFailed
	e.inDoubt = true
	inARow := e.failures.add(f.Seq, counts, now)
	if counts {
		e.Results.Add(now, b.Window, 0, 1)
	}
	if outcome != policy.Throttled && outcome != policy.Unavailable {
		e.throttles.end(f.Seq)
	}

	switch {
	case !b.On.IsZero():
		if !b.On.Has(f.Result) {
			return false
		}
		e.matches.addExactly(now, b.Window)
		_, matches := e.matches.within(now, b.Window)
		return matches >= b.Failures
	case outcome == policy.Throttled:
		return f.Call.PassedOver == 0 && e.throttles.add(f, max(f.Result.Hint, p.Retry.Base), now) >= b.Throttles
	}
	return counts && (inARow >= b.Failures || e.overRatio(b, f.InFlight, now))
}

// overRatio reports whether too large a share of recent results are failures.
// Failures come back at once and successes take their time, so the attempts that
// are still in flight count as successes.
func (e *Evidence) overRatio(b *policy.Breaker, inFlight int, now policy.Instant) bool {
	good, bad := e.Results.within(now, b.Window)
	return good+bad >= leastForRatio && float64(bad) >= b.Ratio*float64(good+bad+inFlight)
}

// TripReason says which rule of b has just opened the circuit.
func (c *Circuit) TripReason(b *policy.Breaker, now policy.Instant) string {
	last := ""
	if c.Status != 0 {
		last = fmt.Sprintf(" (the last with status %d)", c.Status)
	}
	switch {
	case c.Billing:
		return "the account has no credit left" + last
	case c.Cause == policy.Spent:
		return "its quota is spent" + last
	case !b.On.IsZero():
		return fmt.Sprintf("%d attempts within %gs matched breaker.on%s", b.Failures, b.Window.Seconds(), last)
	case c.Cause == policy.Throttled:
		return fmt.Sprintf("%d attempts in a row were throttled%s", b.Throttles, last)
	case c.Evidence.overRatio(b, 0, now):
		good, bad := c.Evidence.Results.within(now, b.Window)
		return fmt.Sprintf("%d of %d attempts within %gs failed%s", bad, good+bad, b.Window.Seconds(), last)
	}
	return fmt.Sprintf("%d attempts in a row failed%s", b.Failures, last)
}

// failureRun counts failures in a row, in the order in which the attempts were
// sent. The order of arrival would mislead both ways: successes from before an
// outage keep arriving during it, and a few quick failures arrive together,
// ahead of the many slow successes sent between them.
//
// It remembers the last 64 attempts in two bit masks, where bit i stands for the
// attempt numbered latest-i. An attempt that succeeded or is still in flight has
// neither bit, and so ends a run.
type failureRun struct {
	latest       uint64
	unsuccessful uint64 // attempts that ended in anything but success
	failed       uint64 // those of them that count as failures
	earlier      uint64 // failures in a row that have been shifted out of the masks
	began        policy.Instant
}

func (f *failureRun) has(seq uint64) bool {
	return seq <= f.latest && f.unsuccessful>>(f.latest-seq)&1 == 1
}

// add notes an unsuccessful attempt, and returns how many failures there are in
// the unbroken run of such attempts around it.
func (f *failureRun) add(seq uint64, failure bool, now policy.Instant) int {
	if seq > f.latest {
		shift := min(seq-f.latest, 64)
		if shift < 64 && f.unsuccessful == ^uint64(0) {
			f.earlier += uint64(bits.OnesCount64(f.failed >> (64 - shift)))
		} else {
			f.earlier = 0
		}
		f.latest, f.unsuccessful, f.failed = seq, f.unsuccessful<<shift, f.failed<<shift
	}
	if f.latest-seq >= 64 {
		return 0
	}
	bit := uint64(1) << (f.latest - seq)
	f.unsuccessful |= bit
	if failure {
		f.failed |= bit
	}

	// Grow the run from the attempt's own bit, in both directions, until it stops.
	run := bit
	for before := uint64(0); before != run; {
		before, run = run, (run|run<<1|run>>1)&f.unsuccessful
	}
	n := bits.OnesCount64(run & f.failed)
	if run>>63 == 1 {
		n += int(min(f.earlier, policy.Off))
	}
	if failure && n == 1 {
		f.began = now
	}
	return n
}

// throttleRun counts throttles in a row. One counts only if its attempt left after
// the wait that the last one asked for, so many refusals at once count as one.
type throttleRun struct {
	n        uint64
	first    uint64         // the number of the first attempt in the run
	waitEnds policy.Instant // for the last throttle counted
	accepted uint64         // the dependency's count, which stays put while everything is refused
	onlyCall uint64         // the call that they all came to, if there is just one
}

func (r *throttleRun) add(f *Failure, wait time.Duration, now policy.Instant) int {
	if r.n == 0 {
		*r = throttleRun{n: 1, first: f.Seq, waitEnds: now.Add(wait), accepted: f.Accepted, onlyCall: f.Call.ID}
		return 1
	}
	if r.onlyCall != f.Call.ID {
		r.onlyCall = 0
	}
	if f.Ticket.At >= r.waitEnds && f.Accepted <= r.accepted {
		r.n++
		r.waitEnds = now.Add(wait)
	}
	r.accepted = min(r.accepted, f.Accepted)
	return int(min(r.n, policy.Off-1))
}

// end notes that the attempt numbered seq was accepted.
func (r *throttleRun) end(seq uint64) {
	if seq > r.first {
		*r = throttleRun{}
	}
}
