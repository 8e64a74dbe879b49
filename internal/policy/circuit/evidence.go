package circuit

import (
	"cmp"
	"fmt"
	"math/bits"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

const (
	// leastForRatio is the fewest results from which a failure ratio is judged.
	leastForRatio = 20
	// outageOdds is how unlikely a run of failures must be, at the share that failed
	// before it, to show an outage. A swarm makes thousands of attempts in an hour.
	outageOdds = 1e-5
	// longestRun is enough to show an outage whatever failed before it.
	longestRun = 40
)

// finding is what the evidence shows, from least to worst.
type finding uint8

const (
	nothing finding = iota
	// partialFailure has reached a default threshold, but others are still being served.
	partialFailure
	outage
)

// reached judges a count against a threshold, which may be zero for fallback. byChance
// is the count that it takes to rule out chance.
func reached(count, threshold, fallback, byChance int) finding {
	switch {
	case count < cmp.Or(threshold, fallback):
		return nothing
	case threshold == 0 && count < min(byChance, longestRun):
		return partialFailure
	}
	return outage
}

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
	stored.Int(c, &e.failures.onlyAgent)
	stored.Int(c, &e.failures.first)
}

func (e *Evidence) clear() bool { return !e.inDoubt && e.throttles.n == 0 }

// background returns what is kept of e when the circuit closes, after so many attempts:
// which of the latest ones failed. A later run of failures does not join on to them.
func (e *Evidence) background(sent uint64) Evidence {
	f := e.failures
	return Evidence{failures: failureRun{latest: f.latest, unsuccessful: f.unsuccessful, failed: f.failed, first: sent + 1}}
}

// UnsuccessfulShare returns the share of recent attempts that did not succeed, leaving
// out the latest run of them.
func (e *Evidence) UnsuccessfulShare() float64 {
	f := &e.failures
	others := f.unsuccessful &^ f.runAround(1)
	return float64(bits.OnesCount64(others)) / float64(bits.OnesCount64(others)+f.successes())
}

// Has reports whether an attempt numbered seq has been counted as unsuccessful.
func (e *Evidence) Has(seq uint64) bool { return e.failures.has(seq) }

// Ignore keeps the attempt numbered seq from ending a run of failures, as it
// would by leaving a gap in it. It is for an attempt that is numbered late.
func (e *Evidence) Ignore(seq uint64) {
	if e.inDoubt {
		e.failures.add(seq, false, 0, 0)
	}
}

// succeeded counts the success of the attempt numbered seq. The run of failures
// need not be told: the gap that the attempt leaves in it ends it.
func (e *Evidence) succeeded(seq uint64) {
	e.inDoubt = e.inDoubt && seq < e.failures.latest
	e.throttles.end(seq)
}

// add counts f, and returns what the evidence now shows.
func (e *Evidence) add(p *policy.Policy, f *Failure, now policy.Instant) finding {
	b, outcome := &p.Breaker, f.Result.Outcome
	// A call's later failures say more about the call than about the dependency: always,
	// if they may have been carried out, and otherwise if others were served in between.
	counts := outcome == policy.Failed && f.Call.LastFailed == 0 ||
		outcome == policy.Unavailable && (f.Call.LastFailed == 0 || f.LastServed <= f.Call.LastFailed || b.Failures != 0 || !f.Call.Patient(p))
	e.inDoubt = true
	inARow, shareBefore := e.failures.add(f.Seq, counts, f.Call.Agent, now)
	if counts {
		e.Results.Add(now, b.Window, 0, 1)
	}
	if outcome != policy.Throttled && outcome != policy.Unavailable {
		e.throttles.end(f.Seq)
	}

	switch {
	case !b.On.IsZero() && b.On.Has(f.Result):
		e.matches.addExactly(now, b.Window)
		_, matches := e.matches.within(now, b.Window)
		return reached(matches, b.Failures, policy.DefaultFailures, 0)
	case !b.On.IsZero():
		return nothing
	case outcome == policy.Throttled && f.Call.PassedOver == 0:
		throttles := e.throttles.add(f, max(f.Result.Hint, p.Retry.Base), now)
		return reached(throttles, b.Throttles, policy.DefaultThrottles, policy.RunByChance(f.RandomThrottles, outageOdds))
	case !counts:
		return nothing
	}

	byChance := policy.RunByChance(shareBefore, outageOdds)
	if e.failures.onlyAgent != 0 && now.Sub(f.OthersServed) < lately {
		byChance = longestRun // The fault may be in that agent's requests.
	}
	found := reached(inARow, b.Failures, policy.DefaultFailures, byChance)
	if over := e.overRatio(b, f.InFlight, now); over && b.Ratio != 0 {
		return outage
	} else if over {
		return max(found, partialFailure)
	}
	return found
}

// overRatio reports whether too large a share of recent results are failures.
// Failures come back at once and successes take their time, so the attempts that
// are still in flight count as successes.
func (e *Evidence) overRatio(b *policy.Breaker, inFlight int, now policy.Instant) bool {
	good, bad := e.Results.within(now, b.Window)
	return good+bad >= leastForRatio && float64(bad) >= cmp.Or(b.Ratio, policy.DefaultRatio)*float64(good+bad+inFlight)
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
		return fmt.Sprintf("%d attempts within %gs matched breaker.on%s", cmp.Or(b.Failures, policy.DefaultFailures), b.Window.Seconds(), last)
	case c.Cause == policy.Throttled:
		return fmt.Sprintf("%d attempts in a row were throttled%s", c.Evidence.throttles.n, last)
	case c.Evidence.overRatio(b, 0, now):
		good, bad := c.Evidence.Results.within(now, b.Window)
		return fmt.Sprintf("%d of %d attempts within %gs failed%s", bad, good+bad, b.Window.Seconds(), last)
	}
	return fmt.Sprintf("%d attempts in a row failed%s", max(c.Evidence.failures.longest(), cmp.Or(b.Failures, policy.DefaultFailures)), last)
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
	first        uint64 // the earliest attempt that can be part of a run
	// began is when the latest run began, and onlyAgent stands for the agent whose calls
	// make up all of it, if there is one.
	began     policy.Instant
	onlyAgent uint64
}

func (f *failureRun) has(seq uint64) bool {
	return seq <= f.latest && f.unsuccessful>>(f.latest-seq)&1 == 1
}

// add notes an unsuccessful attempt of an agent. It returns how many failures there are
// in the unbroken run of such attempts around it, and their share among the others.
func (f *failureRun) add(seq uint64, failure bool, agent uint64, now policy.Instant) (inARow int, shareBefore float64) {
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
		return 0, 0
	}
	bit := uint64(1) << (f.latest - seq)
	f.unsuccessful |= bit
	if failure {
		f.failed |= bit
	}

	run := f.runAround(bit)
	inARow = bits.OnesCount64(run & f.failed)
	if run>>63 == 1 {
		inARow += int(min(f.earlier, policy.Off))
	}
	if failure && inARow == 1 {
		f.began, f.onlyAgent = now, agent
	} else if failure && agent != f.onlyAgent {
		f.onlyAgent = 0
	}
	others := bits.OnesCount64(f.failed &^ run)
	return inARow, float64(others) / float64(others+f.successes())
}

// runAround returns the bits of the unbroken run of unsuccessful attempts around bit.
func (f *failureRun) runAround(bit uint64) (run uint64) {
	eligible := f.unsuccessful
	if n := f.latest + 1 - min(f.first, f.latest+1); n < 64 {
		eligible &= 1<<n - 1
	}
	// Grow the run in both directions, until it stops.
	for grown := bit & eligible; grown != run; grown = (run | run<<1 | run>>1) & eligible {
		run = grown
	}
	return run
}

// successes returns how many of the attempts that are remembered have not gone wrong.
// It counts two more, so that a share of very few attempts is not taken too seriously.
func (f *failureRun) successes() int {
	return max(int(min(f.latest, 64))-bits.OnesCount64(f.unsuccessful), 0) + 2
}

// longest returns the number of failures in the longest run that is remembered.
func (f *failureRun) longest() (n int) {
	for i := range 64 {
		n = max(n, bits.OnesCount64(f.runAround(1<<i)&f.failed))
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
