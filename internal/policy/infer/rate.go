package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

// rate is a limit on requests or tokens per second. Attempts leave evenly under it,
// which suits a token bucket and a short window alike.
//
// The allowance is used up at every hit. So what is accepted between two hits,
// divided by the time between them, is the rate: the pacing of TCP's BBR rests on
// the same measure. After a hit the pace starts at that rate and rises slowly, so
// that the next hit comes about a cycle later. If that measures the same rate, the
// next rise is half as steep and its cycle twice as long. If the cycle goes by with
// no hit, the limit has grown, and the pace rises ever faster until it finds it.
type rate struct {
	// The rate is accepted over the time from from to hitAt, the last hit.
	accepted    amount
	from, hitAt policy.Instant
	// guessed says that from was no hit, but the start of the traffic. The provider
	// may have had a burst saved up then, so the true rate may be far lower.
	guessed bool
	// announced is the rate of requests, if it is known from the replies' headers, and
	// floor the least that it is taken to be. Either may be zero.
	announced, floor float64
	// opening is how many calls were accepted in the time before the first hit.
	opening     float64
	openingTime time.Duration

	// since is what has been accepted since the last hit, and dryHits how many hits
	// in a row have found that to be nothing.
	since   amount
	dryHits float64
	// The pace is higher by the share rise after cycle calls, or in a bold test by
	// steepestRise after a second's worth.
	rise, cycle float64
	bold        bool
	// usedUntil is the time up to which the allowance has been used.
	usedUntil policy.Instant
	// depth is how many calls may leave together after a lull, and unwanted the time
	// since the last hit for which nobody asked for the allowance.
	depth    float64
	unwanted time.Duration

	// level is what the provider's bucket should hold at levelAt, for predictions.
	level   amount
	levelAt policy.Instant
}

func (r *rate) fields(c *stored.Codec) {
	for _, a := range [...]*amount{&r.accepted, &r.since, &r.level} {
		a.fields(c)
	}
	for _, n := range [...]*float64{&r.announced, &r.floor, &r.opening, &r.dryHits, &r.rise, &r.cycle, &r.depth} {
		c.Float(n)
		c.Require(*n >= 0)
	}
	for _, t := range [...]*policy.Instant{&r.from, &r.hitAt, &r.usedUntil, &r.levelAt} {
		stored.Int(c, t)
	}
	stored.Int(c, &r.openingTime)
	stored.Int(c, &r.unwanted)
	c.Bool(&r.guessed)
	c.Bool(&r.bold)
}

// meanCall returns the amount in a usual call.
func (r *rate) meanCall(u unit) float64 {
	all := r.accepted.plus(r.since)
	return max(all[u]/max(all[requests], 1), 1)
}

// perSecond returns the rate as last measured.
func (r *rate) perSecond(u unit) float64 {
	if r.announced > 0 {
		return r.announced * r.meanCall(u)
	}
	measured := r.accepted[u] / max(r.hitAt.Sub(r.from), time.Millisecond).Seconds()
	return max(measured, max(leastRate, r.floor)*r.meanCall(u))
}

// callsIn returns how many calls the rate allows in d.
func (r *rate) callsIn(d time.Duration) float64 { return r.perSecond(requests) * d.Seconds() }

// burst returns how many calls the provider must have had saved up at the start. A
// second's worth does not count, since a window gives that much and saves nothing.
func (r *rate) burst() float64 { return max(r.opening-r.callsIn(r.openingTime+time.Second), 1) }

// dry reports whether nothing has been accepted since the last hit.
func (r *rate) dry() bool { return r.since[requests] < 1 }

// pace returns the rate at which attempts leave now.
func (r *rate) pace(u unit) float64 {
	rise, cycle := r.rise, r.cycle
	// A rate that rests on n calls may be wrong by one in n, so it is tested by as much.
	if doubt := min(1/max(r.accepted[requests], 1), steepestRise); r.bold {
		rise, cycle = steepestRise, 2*rateSlack/steepestRise
	} else if doubt > rise && r.announced == 0 {
		rise, cycle = doubt, cycle*rise/doubt
	}
	// A window takes a second to push back, however many calls that is.
	x := max(r.since[requests], 0) / max(cycle, min(r.callsIn(time.Second), r.accepted[requests]), 1)
	x = max(x, min(r.since[requests], r.levelAt.Sub(r.hitAt).Seconds()/longestCycleTime.Seconds()))
	// The rise is linear within the cycle, and then soon far steeper.
	// No limit is lower than what has been accepted since it was last used up.
	return max(r.perSecond(u)*(1+rise*(x+math.Pow(x/1.5, 4))), r.since[u]/max(r.levelAt.Sub(r.hitAt), longestRest).Seconds())
}

// wait returns the time until need is allowed.
func (r *rate) wait(u unit, need float64, now policy.Instant) time.Duration {
	return r.usedUntil.Add(policy.Seconds(need / r.pace(u))).Sub(now)
}

// refill brings level up to date. The attempts so far are taken to have been
// accepted, so the bucket cannot have been in debt.
func (r *rate) refill(now policy.Instant) {
	for u := range unit(len(r.level)) {
		r.level[u] = max(r.level[u], 0) + r.perSecond(u)*now.Sub(r.levelAt).Seconds()
	}
	r.levelAt = now
}

// take counts an attempt as it leaves. queued says that calls have been waiting.
func (r *rate) take(u unit, cost amount, queued bool, now policy.Instant) {
	gap, saved := policy.Seconds(cost[u]/r.pace(u)), timerSlack
	if r.dry() {
		saved = 0
	} else if !queued {
		saved = max(saved, policy.Seconds(r.depth/r.pace(requests)))
	}
	earliest := now.Add(-gap - saved)
	if !queued {
		r.unwanted += max(earliest.Sub(r.usedUntil), 0)
	}
	r.usedUntil = min(max(r.usedUntil, earliest).Add(gap), now)
	r.since, r.level = r.since.plus(cost), r.level.minus(cost)
}

// correct changes the cost of an attempt, which left since the last hit or before it.
func (r *rate) correct(u unit, change amount, sinceHit bool) {
	r.level = r.level.minus(change)
	if !sinceHit {
		r.accepted = r.accepted.plus(change).orZero()
		return
	}
	r.since = r.since.plus(change).orZero()
	r.usedUntil = r.usedUntil.Add(time.Duration(change[u] / r.pace(u) * float64(time.Second)))
}

// refused notes that the provider held less than cost. If the throttle was no hit,
// that is believed only where the level was low anyway.
func (r *rate) refused(cost amount, hit bool) {
	for u := range r.level {
		if hit || r.level[u] < 2*cost[u] {
			r.level[u] = min(r.level[u], cost[u])
		}
	}
}

// setAside takes up to a out of since, and returns what it took.
func (r *rate) setAside(a amount) amount {
	was := r.since
	r.since = was.minus(a.orZero()).orZero()
	return was.minus(r.since)
}

// guess starts from the traffic so far: so much was accepted since from.
func (r *rate) guess(accepted amount, from policy.Instant, pause time.Duration, now policy.Instant) {
	calls := accepted[requests]
	*r = rate{accepted: accepted, from: from, hitAt: now, levelAt: now, guessed: true, opening: calls, openingTime: now.Sub(from), depth: calls / 4}
	r.beginCycle(steepestRise, pause, now)
}

// assume paces just under a rate of requests that is known already, and tests it
// only rarely. recent tells the size of a usual call.
func (r *rate) assume(perSecond float64, recent amount, now policy.Instant) {
	*r = rate{announced: announcedShare * perSecond, from: now.Add(-time.Second), hitAt: now, levelAt: now}
	r.accepted = recent.times(r.announced / max(recent[requests], 1))
	r.beginCycle(0, 0, now)
	r.rise, r.cycle = (1-announcedShare)/3, 10*longestCycle
}

// beginCycle starts the pace from the measured rate again, after one call's rest.
// pause is the hint that a hit costs.
func (r *rate) beginCycle(rise float64, pause time.Duration, now policy.Instant) {
	// In a cycle the pace gains rise*cycle/2 calls on the rate. It is throttled once
	// that exceeds what a bucket has saved up meanwhile.
	paused := r.callsIn(pause)
	saved := rateSlack + paused
	r.rise = policy.Clamp(rise, 2*saved/max(longestCycle, paused/pauseShare), steepestRise)
	r.cycle = 2 * saved / r.rise
	r.since, r.unwanted, r.dryHits = amount{}, 0, 0
	r.rest(now)
}

// hold makes the present cycle last for at least so many calls.
func (r *rate) hold(calls float64) {
	if r.bold = false; calls > r.cycle {
		r.rise, r.cycle = r.rise*r.cycle/calls, calls
	}
}

// release makes the pace rise as steeply as it ever does.
func (r *rate) release() { r.rise, r.cycle = steepestRise, min(r.cycle, 2*rateSlack/steepestRise) }

// rest stops attempts for one call's time, doubled for each hit of a drought.
func (r *rate) rest(now policy.Instant) {
	r.usedUntil = now.Add(min(policy.Seconds(math.Exp2(r.dryHits)/r.perSecond(requests)), longestRest))
}

// hit measures the rate over the interval that ends now, and begins the next cycle.
//
// bold asks for that one to be steep. A real limit then refuses within a few calls,
// so it costs one throttle. But if the hits have come by chance, a gentle test would
// be cut short by the next one, and never show that there is no limit.
func (r *rate) hit(u unit, pause time.Duration, bold bool, now policy.Instant) {
	was, peak, calls, span := r.perSecond(u), r.pace(u), r.since[requests], now.Sub(r.hitAt)
	excess := (r.since[u] - was*span.Seconds()) / r.meanCall(u) // in calls
	agrees, wasBold := math.Abs(excess) <= 2, r.bold
	// A few calls in quick succession say little, so they at most halve the rate.
	if r.floor = 0; !r.guessed && calls < preciseCalls && r.callsIn(span-time.Second) < 2*calls {
		r.floor = r.perSecond(requests) / 2
	}

	switch {
	case r.dry(): // The drought is part of the interval that ran into it.
		r.hitAt, r.dryHits = now, r.dryHits+1
		r.rest(now)
		return
	case r.announced > 0 && calls >= r.announced/2 && peak < was/announcedShare:
		r.assume(r.announced, r.since, now)
		return
	case span >= longestRest && r.unwanted > span/10 && excess < 0 && r.depth >= 1: // A burst drew this hit, and not the pace.
		r.depth, r.from = r.depth/2, r.from.Add(span)
	case wasBold && excess < 2+calls/4:
		r.accepted, agrees = r.accepted.plus(r.since), true
	case !r.guessed && calls > 3*r.cycle && span > 5*longestRest && peak > 1.2*r.since[u]/span.Seconds():
		// The limit has grown, so the mean is too low. The last pace is the better guess.
		r.accepted = r.since.times(min(peak/(r.since[u]/span.Seconds()), 2) * longestRest.Seconds() / span.Seconds())
		r.from, r.guessed = now.Add(-longestRest), true
	case r.guessed, span >= longestRest && r.accepted[requests] >= preciseCalls && (calls >= preciseCalls || !agrees):
		r.accepted, r.from, r.guessed = r.since, r.hitAt, false
	default: // It is too short to stand alone. The older intervals count less if it disagrees.
		if !agrees {
			r.accepted, r.from = r.accepted.times(0.5), r.hitAt.Add(-r.hitAt.Sub(r.from)/2)
		}
		r.accepted = r.accepted.plus(r.since)
	}
	r.hitAt, r.announced, r.bold = now, 0, bold

	// The limit lies between the measured rate and the pace that was refused.
	rise := (peak/r.perSecond(u) - 1) / 2
	if agrees && wasBold {
		rise = r.rise
	} else if agrees {
		rise = min(rise, r.rise/2)
	}
	r.beginCycle(rise, pause, now)
}
