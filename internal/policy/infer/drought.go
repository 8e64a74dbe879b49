package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/stored"
)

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
