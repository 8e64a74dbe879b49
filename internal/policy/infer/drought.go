package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

// drought is a run of hits with nothing accepted in between. A bucket's is over as soon as
// there is room for one call. One that lasts for many calls' time shows a window of a minute,
// and its end shows when that opens, if it is a fixed one.
type drought struct {
	// began is the time of its first hit, and long says that it has shown a window.
	began policy.Instant
	long  bool
	// hits counts those after the first.
	hits int
	// probed is when an attempt last left during a long one, until its fate is known.
	probed policy.Instant
	// opened is when the last long drought was seen to have ended, or zero. It may have ended
	// sooner by as much as unsure.
	opened policy.Instant
	unsure time.Duration
	// longest is the length of the longest of any kind.
	longest time.Duration
	// room is the most that a limit on tokens can have left, going by the calls that it has refused.
	room float64
}

func (d *drought) fields(c *stored.Codec) {
	stored.Int(c, &d.began)
	c.Bool(&d.long)
	stored.Int(c, &d.hits)
	stored.Int(c, &d.probed)
	stored.Int(c, &d.opened)
	stored.Int(c, &d.unsure)
	stored.Int(c, &d.longest)
	c.Float(&d.room)
}

// hit counts a hit, which begins a drought unless it is dry. accepted is the tokens that have been
// accepted since the last. It reports whether the drought is now long.
func (d *drought) hit(th *Throttle, dry bool, accepted float64, now policy.Instant) (long bool) {
	refused := recent.AmountOf(&th.Ticket.Cost)[recent.Tokens]
	if d.probed, d.hits, d.room = 0, d.hits+1, min(d.room-accepted, refused); !dry {
		d.began, d.long, d.hits, d.room = now, false, 0, refused
	}
	lasts := now.Add(th.Hint).Sub(d.began)
	d.longest = max(d.longest, min(lasts, time.Minute))
	calls := lasts.Minutes() * th.Ticket.LastMinute[recent.Requests]
	return lasts >= longDrought && (calls >= longDroughtCalls || lasts > time.Minute/2)
}

// rest returns how long to send nothing: as long as d has lasted, but doubling from least.
func (d *drought) rest(least time.Duration, now policy.Instant) time.Duration {
	doubled := policy.Scale(least, math.Exp2(float64(min(d.hits, 30))))
	return min(policy.Clamp(now.Sub(d.began), least, doubled), longestRest)
}

// dry reports whether nothing has been accepted since the last hit. Where there is a window, a small
// call does not count if there may have been room for it all along, since it shows no opening.
func (e *Estimator) dry() bool {
	d := &e.drought
	leftOver := (d.long || d.opened != 0 && d.hits > 0) && e.accepted[recent.Tokens] < d.room/estimateError
	return e.hits > 0 && (e.accepted[recent.Requests] < 1 || leftOver)
}

// AwaitsWindow reports whether the provider is taken to be refusing until a minute has room again.
// e then spaces the attempts that test that, and knows best when it will.
func (e *Estimator) AwaitsWindow(now policy.Instant) bool {
	return e.drought.long && now.Sub(e.drought.began) < recent.Span+longestRest
}

// probe notes that an attempt leaves. In a drought, the next must wait for its result.
func (e *Estimator) probe(now policy.Instant) {
	d := &e.drought
	switch {
	case !e.dry() && d.probed != 0:
		d.opened, d.unsure = d.probed, min(d.probed.Sub(e.last.at), longestRest)
		d.probed, d.long = 0, false
	case e.dry() && d.long:
		d.probed = now
		fallthrough
	case e.dry() && d.hits > 0:
		e.last.restUntil = now.Add(2 * e.last.roundTrip)
	}
}

// lengthenDrought is told of a hit with nothing accepted since the last. It reports whether a
// cap accounts for it.
func (e *Estimator) lengthenDrought(th *Throttle, now policy.Instant) (capped bool) {
	for _, i := range [...]int{tokenRate, requestRate} {
		c, s := e.situation(i, now)
		c.rate.lengthen(&s)
	}
	c, s := e.situationAt(inFlightCap, th, now)
	if capped = c.inForce && c.ceiling.size > 0 && c.misfit(&s) >= -1; capped {
		c.persist(now)
	} else if c.trust <= persistedTrust() { // This drought may be all that it rests on.
		c.inForce, c.trust = false, 0
	}
	if !e.Limits() {
		e.candidates[requestRate].inForce = true
	}
	return capped
}

// believeMinute is told of a hit in a long drought, which nothing but a minute accounts for.
func (e *Estimator) believeMinute(th *Throttle, now policy.Instant) {
	e.drought.long = true
	var off misfits
	for i, k := range kinds {
		c, s := e.situationAt(i, th, now)
		if !k.isMinute() {
			c.inForce = c.inForce && i == inFlightCap && c.trust >= provenTrust
		} else if off[i] = c.misfit(&s); !agrees(off[i]) {
			c.refute(&s, 0)
			off[i] = 1
		} else {
			c.ceiling.refine(&s)
		}
	}
	best := e.choose(&off, func(k kind, _ *candidate) bool { return k.isMinute() })
	for i, k := range kinds {
		if c := &e.candidates[i]; k.isMinute() {
			c.inForce = i == best
			c.persist(now)
		}
	}
}
