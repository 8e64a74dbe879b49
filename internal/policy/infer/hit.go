package infer

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// lastHit is what is kept of the latest hit.
type lastHit struct {
	// seq numbers the refused attempt, and sent is how many had left by the time
	// that its throttle came. The throttles of those are echoes of the hit, since
	// they left before anything could be learned from it.
	seq, sent uint64
	roundTrip time.Duration
	// settles is when the echoes will have come. Nothing leaves until then.
	settles policy.Instant
	// trial says that chance would have explained it. See [chance].
	trial bool
}

func (h *lastHit) fields(c *stored.Codec) {
	stored.Int(c, &h.seq)
	stored.Int(c, &h.sent)
	stored.Int(c, &h.roundTrip)
	stored.Int(c, &h.settles)
	c.Bool(&h.trial)
}

// hit measures every candidate at th, and chooses the one to govern. It reports
// whether the hint should pause every call.
func (e *Estimator) hit(th *Throttle, now policy.Instant) (pauseAll bool) {
	t, first, expected := th.Ticket, e.hits == 0, e.expected(th.Ticket)
	roundTrip := min(now.Sub(t.At), longestRoundTrip)
	last := lastHit{seq: t.Seq, sent: th.Sent, roundTrip: roundTrip}
	if first || e.governing.isMinute() || now.Sub(e.rate.hitAt) < roundTripsToSettle*roundTrip {
		last.settles = now.Add(2 * roundTrip)
	}
	// The attempts that left after t may be about to be refused too, so they belong
	// to the next interval.
	later := e.rate.setAside(amountOf(&th.Later))
	dry := !first && e.rate.dry()

	// A hint of a second is the shortest that a header can give, and under a cap the
	// slots that come free can be used whatever the hint.
	pause := th.Hint
	if !first && (pause <= roundedHint && e.rate.dryHits < shortDrought || !dry && expected && e.governing == inFlightCap && pause <= longestCapHint) {
		pause = 0
	}

	e.measureCap(th, first, dry)
	if !dry {
		e.measureMinutes(t, now)
	}
	switch {
	case first && e.mayBeBySecond(th, now):
		e.rate.assume(th.Announced, e.window.held(now), now)
		last.seq = th.Sent
	case first, e.governing == inFlightCap && !expected && e.evidence(inFlightCap) < someEvidence:
		// A cap is tried first, because it is the quicker to refute.
		if e.governing = requestRate; first && th.InFlight > 0 && th.Hint <= longestCapHint {
			e.governing = inFlightCap
		}
		e.rate.guess(e.window.held(now), e.window.oldest(now), pause, now)
		last.seq = th.Sent
	default:
		e.choose()
		was := e.rate.perSecond(requests)
		if e.rate.hit(e.governing.unit(), pause, e.hits%boldEvery == boldEvery-1, now); !dry {
			e.watchForSpiral(was)
		}
		e.rate.since = later
	}
	e.rate.refused(amountOf(&t.Cost), true)
	e.followDrought(th.Hint, now)
	e.hits, e.last = e.hits+1, last
	return pause > 0
}

// mayBeBySecond reports whether th could come from an announced limit that is stated by
// the minute and enforced by the second.
func (e *Estimator) mayBeBySecond(th *Throttle, now policy.Instant) bool {
	// Over a short span, too many of the attempts have yet to be refused.
	span := now.Sub(e.window.oldest(now))
	exceeded := span > longestRest && e.window.held(now)[requests] > 1.2*th.Announced*(span+time.Second).Seconds()
	return th.Announced > 0 && th.Hint <= longestCapHint && !exceeded && e.chance.trials < trustedTrials
}

// watchForSpiral is told what the rate was before it was measured again. A real limit
// measures the same each time. Random throttles measure a share of whatever the pace
// was, so a rate that keeps falling loses all trust.
func (e *Estimator) watchForSpiral(was float64) {
	if e.falls++; e.rate.perSecond(requests) > 0.95*was || e.proven() {
		e.falls = 0
	}
	if e.falls >= mostFalls {
		e.abrupt, e.chance.unproven, e.chance.trials = false, max(e.chance.unproven, probation), max(e.chance.trials+1, trustedTrials+1)
	}
}

// measureCap sets the cap from the attempts that were in flight beside th's.
func (e *Estimator) measureCap(th *Throttle, first, dry bool) {
	c, others := &e.ceilings[inFlightCap], float64(min(th.Ticket.Others, th.InFlight))
	switch {
	case first: // A burst arrives in any order, so the echoes will tell.
		*c = ceiling{size: max(float64(th.InFlight), 1)}
	case others == 0 || dry && others < c.size: // No cap would have refused it.
		*c = ceiling{size: c.size}
	default:
		c.hit(others, 1, inFlightCap.expects(th.Ticket) || c.extra > 0)
	}
}
