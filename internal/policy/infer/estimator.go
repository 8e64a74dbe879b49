// Package infer works out a limit that nobody announced, from the throttles that it causes.
// docs/internals/pacing.md explains it with figures. There are three steps:
//
//  1. Throttles that come closer together than chance would put them are a hit: the moment
//     at which some limit was used up. Any other changes nothing (chance.go and retest.go).
//  2. Each hit measures every candidate for that limit. One whose measure is the same as before
//     gains trust, and the most trusted of those is put in force, so that calls wait for it (hit.go).
//  3. A limit in force stands for a while, the longer the more it is trusted. Then it is
//     tested, by going ever further past it until the next hit (rate.go and ceiling.go).
//
// A limit with no trust is tested at once. So a wrong guess holds back only a few calls, and
// a real limit draws a throttle each time that its age doubles.
package infer

import (
	"math/bits"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/recent"
	"github.com/weir/weir/internal/policy/stored"
)

// Estimator is what has been inferred about one dependency. The zero Estimator has seen no
// throttle.
type Estimator struct {
	// Recent is kept up whether or not there are throttles.
	Recent recent.Log
	// lastNeeded is when a throttle last came, or a call was last held back. While it is zero,
	// so is the rest.
	lastNeeded policy.Instant
	chance     chance
	// onlyCall is the call that drew all of the latest throttles, or zero if several did.
	onlyCall uint64
	fromHits
}

// fromHits is what has been learned from hits.
type fromHits struct {
	// hits counts them. The rest means nothing until there has been one.
	hits uint64
	last lastHit
	// accepted is what has been accepted since the last hit, and usual a fading sum of the
	// same, which gives the size of a usual call.
	accepted, usual recent.Amount
	// opening is how many calls were accepted before the first hit, in so many seconds.
	opening, openingSeconds float64
	drought                 drought
	candidates              [len(kinds)]candidate
}

// Fields encodes or decodes e, all but its log.
func (e *Estimator) Fields(c *stored.Codec) {
	if stored.Int(c, &e.lastNeeded); e.lastNeeded == 0 {
		return
	}
	e.chance.fields(c)
	stored.Int(c, &e.onlyCall)
	if stored.Int(c, &e.hits); e.hits == 0 {
		return
	}
	e.last.fields(c)
	e.accepted.Fields(c)
	e.usual.Fields(c)
	c.Float(&e.opening)
	c.Float(&e.openingSeconds)
	e.drought.fields(c)
	for i, k := range kinds {
		e.candidates[i].fields(k, c)
	}
}

// mostTrusted returns the candidate in force that has the most trust, or -1.
func (e *Estimator) mostTrusted() int {
	best := -1
	for i := range e.candidates {
		if c := &e.candidates[i]; c.inForce && (best < 0 || c.trust > e.candidates[best].trust) {
			best = i
		}
	}
	return best
}

// Limits reports whether calls wait for an inferred limit.
func (e *Estimator) Limits() bool { return e.mostTrusted() >= 0 }

// Proven reports whether one of those limits is more than a guess.
func (e *Estimator) Proven() bool {
	best := e.mostTrusted()
	return best >= 0 && e.candidates[best].trust >= provenTrust
}

// Watching reports whether there have been throttles lately, so that e needs to be told of
// every attempt.
func (e *Estimator) Watching(now policy.Instant) bool {
	return e.lastNeeded != 0 && now.Sub(e.lastNeeded) <= life && (e.hits > 0 || e.chance.sinceLast < chanceWatched)
}

// RandomShare returns the share of attempts that are throttled at any pace, as far as that is known.
func (e *Estimator) RandomShare() float64 {
	return e.chance.share(bits.TrailingZeros64(^e.chance.fresh))
}

// Hits returns a number that changes with each hit.
func (e *Estimator) Hits() uint64 { return e.hits }

// Forget drops all that has been inferred.
func (e *Estimator) Forget() {
	e.lastNeeded, e.chance, e.onlyCall = 0, chance{}, 0
	e.fromHits = fromHits{} // In the line above, it would take a copy on every caller's stack.
}

// Expire forgets a limit that has been neither hit nor waited for in a long time.
func (e *Estimator) Expire(now policy.Instant) {
	if e.lastNeeded != 0 && now.Sub(e.lastNeeded) > life {
		e.Forget()
	}
}

// HintRefuted notes that a call was served although a hint said to wait. A minute that has not
// been proved may rest on that hint alone.
func (e *Estimator) HintRefuted() {
	if i := e.mostTrusted(); i >= 0 && kinds[i].isMinute() && !e.Proven() {
		e.forgetLimit()
	}
}

// Blame notes that a call keeps being throttled while others are accepted, and drops an
// unproved limit that rests on that call alone. Any other stays, since a limit on tokens also
// refuses a large call while it accepts small ones.
func (e *Estimator) Blame(call uint64) {
	if call == e.onlyCall && !e.Proven() {
		e.forgetLimit()
	}
}

func (e *Estimator) forgetLimit() { e.onlyCall, e.fromHits = 0, fromHits{} }

// usualCall returns what a usual call takes, in a unit.
func (e *Estimator) usualCall(u recent.Unit) float64 {
	return max(e.usual[u]/max(e.usual[recent.Requests], 1), 1)
}

// callsPerSecond returns the rate of requests, as last measured.
func (e *Estimator) callsPerSecond() float64 { return e.candidates[requestRate].rate.perSecond(1) }

// View returns the most trusted of the inferred limits, if there is one.
func (e *Estimator) View(flying int, now policy.Instant) (policy.Limit, bool) {
	i := e.mostTrusted()
	if i < 0 || !e.Watching(now) {
		return policy.Limit{}, false
	}
	k, c := kinds[i], &e.candidates[i]
	l := policy.Limit{Unit: [...]policy.Unit{policy.Requests, policy.Tokens}[k.unit], Source: policy.Inferred, Per: time.Minute}
	if k.shape == perSecond {
		// The burst is what the provider had saved up at the start. A second's worth does not count,
		// since a window gives that much and saves nothing.
		l.Limit, l.Burst = 60*c.rate.perSecond(e.usualCall(k.unit)), max(e.opening-(e.openingSeconds+1)*e.callsPerSecond(), 1)
		return l, true
	}
	if l.Limit, l.Remaining = c.ceiling.size, max(c.ceiling.size-e.load(k, flying, now), 0); k.shape == inFlight {
		l.Unit, l.Per = policy.InFlight, 0
	}
	return l, true
}
