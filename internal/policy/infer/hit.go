package infer

import (
	"math"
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

// Throttle is a refusal that no announced limit accounts for, and how the
// dependency's attempts stood when it came.
type Throttle struct {
	Ticket *policy.Ticket
	Hint   time.Duration

	// Sent counts attempts over all time, and InFlight those now.
	Sent     uint64
	InFlight int
	// Later is the cost of those that left after the refused one.
	Later policy.Cost
	// Announced is the refill per second of an announced limit on requests, if the
	// attempts of the last second came near it. Otherwise it is zero.
	Announced float64
}

// Throttled learns from a throttle, whose cost has been taken back already with
// [Estimator.Correct]. It reports whether the hint should pause every call. It
// should not if pacing already waits as long.
func (e *Estimator) Throttled(th *Throttle, now policy.Instant) (pauseAll bool) {
	t := th.Ticket
	accepted := e.window.held(now)[requests]
	if e.Expire(now); e.lastNeeded == 0 {
		e.chance = chance{attempts: min(accepted, chanceMemory)}
	}
	e.lastNeeded = now
	if e.hits > 0 && t.Seq <= e.last.sent {
		if e.ceilings[inFlightCap].echo(th.InFlight); accepted < 1 && e.hits == 1 {
			e.Forget() // The whole burst has been refused.
			return true
		}
		return e.hits == 1 || th.Hint > roundedHint
	}

	// The throttles of one drought are not independent, so only the first few count.
	dry := e.hits > 0 && e.rate.dry()
	if t.Predictions&predicted != 0 && (e.rate.dryHits < scoredInDrought || !dry) {
		for c := range candidate(candidates) {
			e.scores[c].addRefused(c.expects(t))
		}
	}
	e.chance.throttled(t.Seq)
	if span := now.Sub(e.window.oldest(now)) + time.Second; e.rate.announced > 0 && accepted > 2*e.rate.announced*span.Seconds() {
		e.forgetLimit() // More has been accepted than a limit by the second would allow.
		e.chance.trials += trustedTrials
	}
	if e.hits == 1 && e.rate.since[requests] > 2*cleanRun { // A new limit would have refused sooner.
		e.abrupt = false
	}
	if e.proven() {
		e.chance.unproven, e.chance.trials = 0, 0
	}
	trusted := e.proven() || e.chance.share() < tolerableShare && e.chance.unproven < probation
	switch {
	case e.hits == 0 && accepted < 1: // With nothing to measure, it is the circuit's business.
		e.chance = chance{ignored: 1}
		return true
	case dry && (trusted || !e.last.trial), e.hits > 0 && trusted && (e.expected(t) || e.abrupt && e.hits < measuringHits),
		max(e.chance.surprise(), e.chance.inARow()) >= limitSurprise, e.Limits() && e.chance.inARow() >= runSurprise:
		e.abrupt = e.abrupt || e.hits == 0 && e.chance.abrupt()
		if e.chance.explained(); !dry {
			e.chance.unproven++
		}
		return e.hit(th, now)
	// The pause that a short hint causes would hide the throttles that confirm a limit.
	case (e.hits > 0 || e.chance.share() >= tolerableShare || th.Hint > 0 && th.Hint <= longestCapHint && e.chance.abrupt()) && e.chance.beginTrial():
		e.abrupt = e.abrupt || e.hits == 0 && e.chance.abrupt()
		e.rate.guessed = e.rate.guessed || !e.proven() && now.Sub(e.rate.hitAt) >= longestRest // Measure it afresh.
		pauseAll = e.hit(th, now)
		e.rate.hold(min(1.5*e.chance.callsToShowHelp(), longestTrial))
		e.last.trial = true
		return pauseAll
	case e.hits == 0:
		return true
	}
	if e.rate.refused(amountOf(&t.Cost), false); e.doubted() && !e.proven() && e.chance.ignored > e.chance.pending {
		e.rate.release()
	}
	return th.Hint > roundedHint
}

// expected reports whether the governing candidate accounts for a throttle of t.
// While a ceiling is being tested, the test may overtake the attempt before it and
// get that refused instead.
func (e *Estimator) expected(t *policy.Ticket) bool {
	return e.governing.expects(t) || e.ceilings[e.governing].extra > 0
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
	case first && th.Announced > 0 && e.chance.trials < trustedTrials:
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
		e.rate.hit(e.governing.unit(), pause, e.hits%boldEvery == boldEvery-1, now)
		e.rate.since = later
	}
	e.rate.refused(amountOf(&t.Cost), true)
	e.followDrought(th.Hint, now)
	e.hits, e.last = e.hits+1, last
	return pause > 0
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

// drought is a run of throttles with nothing accepted in between. A bucket's is over
// as soon as there is room for one call. One that lasts for many calls' time shows
// a window, which has been used up and must be waited out.
type drought struct {
	// began is the time of the latest hit that followed an accepted attempt, and
	// size what a window would hold, if that hit was one's.
	began policy.Instant
	size  amount
	// lastLong is when the last long drought began, or zero.
	lastLong policy.Instant
	// lastSize is what size was then, and drift how much it has lately differed from one
	// long drought to the next, as a share. The unit that is limited differs least.
	lastSize, drift amount
}

func (d *drought) fields(c *stored.Codec) {
	stored.Int(c, &d.began)
	d.size.fields(c)
	stored.Int(c, &d.lastLong)
	d.lastSize.fields(c)
	d.drift.fields(c)
}

// measureMinutes sets the two minutes from what they held at a hit of t.
func (e *Estimator) measureMinutes(t *policy.Ticket, now policy.Instant) {
	d, held := &e.drought, amount(t.LastMinute)
	d.began, d.size = now, held
	// The last minute may span two fixed windows. The later one opened when the last
	// long drought ended, and has given what was accepted since.
	if ago := now.Sub(d.lastLong); ago > time.Minute/2 && ago < 5*time.Minute/2 && e.rate.since[requests] > 0.45*held[requests] {
		d.size = amount{min(held[requests], e.rate.since[requests]), min(held[tokens], e.rate.since[tokens])}
	}
	for c := requestsPerMinute; c <= tokensPerMinute; c++ {
		if ceiling := &e.ceilings[c]; held[c.unit()] >= nearlyFull*ceiling.size {
			ceiling.hit(held[c.unit()], e.rate.meanCall(c.unit()), c.expects(t) || ceiling.extra > 0)
		} else if c == e.governing { // It had room, so only a long drought can restore it.
			d.lastLong, e.governing = 0, requestRate+candidate(c.unit())
		}
	}
}

// followDrought lets a minute govern once the present drought is known to be long.
func (e *Estimator) followDrought(hint time.Duration, now policy.Instant) {
	d := &e.drought
	lasts := now.Add(hint).Sub(d.began)
	if d.lastLong == d.began || lasts < longestRest || lasts.Minutes()*d.size[requests] < longDroughtCalls {
		return
	}
	for u, size := range d.size {
		if last := d.lastSize[u]; last > 0 {
			d.drift[u] = d.drift[u]/2 + math.Abs(size-last)/max(size, last)
		}
	}
	d.lastLong, d.lastSize = d.began, d.size
	for c := requestsPerMinute; c <= tokensPerMinute; c++ {
		if size := max(d.size[c.unit()], 1); size < nearlyFull*e.ceilings[c].size || e.hits == 0 {
			e.ceilings[c] = ceiling{size: size, confirmed: 2}
		}
	}
	if e.governing = requestsPerMinute; e.rate.meanCall(tokens) > 1 && d.drift[tokens] <= d.drift[requests] {
		e.governing = tokensPerMinute
	}
	e.choose()
}
