// Package infer works out a limit that nobody announced, from the throttles that
// it causes. docs/pacing.md explains it with figures.
//
// There are five candidates: a cap on attempts in flight, a rate of requests or of
// tokens, and a number of either per minute. A throttle that is taken for a limit,
// called a hit, measures them all (hit.go). As each attempt leaves, every candidate
// predicts whether it will be refused, and is scored by the result (score.go). The
// one that predicts best governs, which means that calls wait for it.
//
// The governing candidate is tested all the time, by going a little past it until
// the next hit (rate.go and ceiling.go). So a limit that rises is followed, and
// one that is gone stops holding anything back.
//
// Some providers refuse a share of calls at any pace. So a throttle is a hit only if a
// candidate that has proved itself foresaw it, or if it is one of more than chance
// would explain (throttle.go and chance.go). Any other changes nothing, except that a
// limit which was inferred by mistake soon stops holding calls back.
package infer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/stored"
)

// candidate names a kind of limit. In a ticket's Predictions, bit c says that
// candidate c expected a refusal.
type candidate uint8

const (
	requestRate candidate = iota
	tokenRate
	requestsPerMinute
	tokensPerMinute
	inFlightCap

	candidates = iota
	// predicted is the bit which says that there were candidates to ask.
	predicted = 1 << candidates
)

func (c candidate) isRate() bool   { return c == requestRate || c == tokenRate }
func (c candidate) isMinute() bool { return c == requestsPerMinute || c == tokensPerMinute }

// unit returns what c counts.
func (c candidate) unit() unit {
	if c == tokenRate || c == tokensPerMinute {
		return tokens
	}
	return requests
}

// expects reports whether c predicted that t would be refused.
func (c candidate) expects(t *policy.Ticket) bool { return t.Predictions&(1<<c) != 0 }

// Estimator is what has been inferred about one dependency. The zero Estimator
// has seen no throttle.
type Estimator struct {
	window window
	// lastNeeded is when a throttle last came, or a call was last held back. While
	// it is zero, only window is kept up.
	lastNeeded policy.Instant
	chance     chance

	// hits counts the hits. The rest means nothing until there has been one.
	hits uint64
	last lastHit
	// abrupt says that the first came out of the blue, as a limit's does. The next few
	// throttles are then hits too, whatever was predicted.
	abrupt bool
	// onlyCall is the call that drew all of the latest throttles, or zero if several did.
	onlyCall uint64
	// falls is how many hits in a row have measured a lower rate than the last.
	falls int
	// governing is the candidate that calls wait for.
	governing candidate

	rate     rate                // for both rates
	ceilings [candidates]ceiling // for the other candidates
	drought  drought
	scores   [candidates]score
}

// Fields encodes or decodes e.
func (e *Estimator) Fields(c *stored.Codec) {
	e.window.fields(c)
	if stored.Int(c, &e.lastNeeded); e.lastNeeded == 0 {
		return
	}
	e.chance.fields(c)
	if stored.Int(c, &e.hits); e.hits == 0 {
		return
	}
	e.last.fields(c)
	c.Bool(&e.abrupt)
	stored.Int(c, &e.onlyCall)
	stored.Int(c, &e.falls)
	stored.Byte(c, &e.governing)
	c.Require(e.governing < candidates)
	e.rate.fields(c)
	e.drought.fields(c)
	for i := range candidate(candidates) {
		if e.scores[i].fields(c); !i.isRate() {
			e.ceilings[i].fields(c)
		}
	}
}

// Limits reports whether calls wait for an inferred limit. They stop doing so once its
// tests have gone far past one that is unproved. It is still measured and scored, and
// the next hit puts it back in force.
func (e *Estimator) Limits() bool {
	if e.hits == 0 {
		return false
	}
	c := &e.ceilings[e.governing]
	leftBehind := e.governing.isRate() && e.rate.pace(requests) > outgrown*e.rate.perSecond(requests) || c.extra > outgrown*c.size
	return !leftBehind || e.proven()
}

// Watching reports whether there have been throttles lately, so that e needs to be
// told of every attempt.
func (e *Estimator) Watching(now policy.Instant) bool {
	return now.Sub(e.lastNeeded) <= life && (e.hits > 0 || e.chance.ignored > 0 && e.chance.sinceLast < chanceWatched)
}

// RandomShare returns the share of attempts that are throttled at any pace, as far as
// that is known.
func (e *Estimator) RandomShare() float64 {
	if e.proven() {
		return 0
	}
	return e.chance.share()
}

// Hits returns a number that changes with each hit.
func (e *Estimator) Hits() uint64 { return e.hits }

// Forget drops all that has been inferred.
func (e *Estimator) Forget() { *e = Estimator{window: e.window} }

// Expire forgets a limit that has been neither hit nor waited for in a long time.
func (e *Estimator) Expire(now policy.Instant) {
	if e.lastNeeded != 0 && now.Sub(e.lastNeeded) > life {
		e.Forget()
	}
}

// doubted reports whether enough trials have failed to suggest that there is no limit.
// Measuring a real one takes a few.
func (e *Estimator) doubted() bool {
	return e.chance.trials > trustedTrials && (!e.abrupt || e.chance.ignored >= trustedTrials)
}

// HintRefuted notes that a call was served although a hint said to wait. A minute that
// has not been proved rests on that hint alone.
func (e *Estimator) HintRefuted() {
	if e.governing.isMinute() && !e.proven() {
		e.forgetLimit()
	}
}

// Blame notes that a call keeps being throttled while others are accepted, and drops an
// unproved limit that rests on that call alone. Any other stays, since a limit on tokens
// also refuses a large call while it accepts small ones.
func (e *Estimator) Blame(call uint64) {
	if call == e.onlyCall && !e.proven() {
		e.forgetLimit()
	}
}

func (e *Estimator) forgetLimit() {
	*e = Estimator{window: e.window, lastNeeded: e.lastNeeded, chance: e.chance}
}

// proven reports whether the governing candidate has been predicting throttles well.
// That takes more where throttles are known to come at random, since each one gives five
// candidates the chance to be lucky.
func (e *Estimator) proven() bool {
	needed := someEvidence
	if e.doubted() {
		needed = strongEvidence
	}
	return e.hits > 0 && e.evidence(e.governing) >= needed
}

// Wait returns how long an attempt of that cost must wait, behind the waiters that q
// counts, and the time between such attempts. idle is the time since one last left.
func (e *Estimator) Wait(cost *policy.Cost, q *queue.Summary, idle time.Duration, now policy.Instant) (wait, gap time.Duration) {
	if !e.Limits() {
		return 0, 0
	}
	u := e.governing.unit()
	own, ahead := amountOf(cost)[u], amount{float64(q.Ahead), max(q.Tokens, float64(q.Ahead))}[u]
	if e.governing.isRate() {
		wait, gap = e.rate.wait(u, own+ahead, now), policy.Seconds(own/e.rate.pace(u))
	} else if e.governing.isMinute() {
		allowed := e.allowed(now)
		wait, gap = e.window.wait(u, max(allowed-own-ahead, 0), now), policy.Scale(time.Minute, own/allowed)
		if e.rate.dry() { // A fixed window has run out, and may open at any time.
			wait = max(wait, min(policy.Scale(firstIdle, math.Exp2(e.rate.dryHits)), longestMinuteRest)-idle)
		}
	}
	wait = min(wait, e.longestIdle()*time.Duration(q.Ahead+1)-idle)
	return max(wait, e.last.settles.Sub(now)), gap
}

// longestIdle returns the longest that calls may wait with nothing being sent. While
// the evidence for a limit is weak, that is what a plain backoff would wait, so a
// wrong guess costs a small swarm nothing. It doubles as the evidence grows.
func (e *Estimator) longestIdle() time.Duration {
	if e.rate.announced > 0 {
		return longestIdle
	}
	doublings := max(e.evidence(e.governing)-someEvidence, 0) + min(e.chance.unproven/probation, 1)
	if e.rate.dry() && !e.proven() {
		return min(policy.Scale(firstIdle, math.Exp2(doublings+e.rate.dryHits)), longestMinuteRest)
	}
	return min(policy.Scale(firstIdle, math.Exp2(doublings)), longestIdle)
}

// Slots returns how many attempts may be in flight, where they take latency and the
// last one left idle ago.
func (e *Estimator) Slots(latency, idle time.Duration, now policy.Instant) int {
	if !e.Limits() || e.governing != inFlightCap {
		return policy.Off
	}
	c, allowed := &e.ceilings[inFlightCap], e.allowed(now)
	// A test that left on another attempt's heels could be refused by a rate, which
	// would seem to confirm the cap. So it waits for half the usual gap.
	if c.confirmed > 0 && c.extra == 0 && idle < policy.Scale(latency, 0.5/c.size) {
		allowed = c.size
	}
	return int(policy.Clamp(allowed, 1, policy.Off))
}

// allowed returns the load that the governing ceiling allows now.
func (e *Estimator) allowed(now policy.Instant) float64 {
	p := progress{
		calls: e.rate.since[requests], elapsed: now.Sub(e.rate.hitAt),
		call: e.rate.meanCall(e.governing.unit()), roundTrip: e.last.roundTrip,
	}
	if e.governing.isMinute() {
		p.window = time.Minute
	}
	return e.ceilings[e.governing].allowed(&p, now)
}

// load returns what ceiling c counted as t left, with t included.
func load(c candidate, t *policy.Ticket) float64 {
	if c == inFlightCap {
		return float64(t.Others + 1)
	}
	return t.LastMinute[c.unit()] + amountOf(&t.Cost)[c.unit()]
}

// Take counts t as it leaves, with its cost multiplied by weight, and notes the
// candidates' predictions in it. queued says that calls have been waiting.
func (e *Estimator) Take(t *policy.Ticket, weight float64, queued bool) {
	now, cost := t.At, amountOf(&t.Cost).times(weight)
	t.LastMinute = e.window.surelyHeld(now)
	e.window.add(cost, now)
	if e.lastNeeded != 0 {
		e.chance.sent()
	}
	if e.hits == 0 {
		return
	}

	e.rate.refill(now)
	t.Predictions = predicted
	for c := range candidate(candidates) {
		if c.isRate() && e.rate.level[c.unit()] < cost[c.unit()] || !c.isRate() && load(c, t) > e.ceilings[c].size {
			t.Predictions |= 1 << c
		}
		e.scores[c].addAccepted(c.expects(t), 1)
	}
	if c := e.governing; c == inFlightCap {
		e.ceilings[c].take(load(c, t), e.allowed(now), now)
	} else if c.isMinute() {
		e.ceilings[c].take(e.window.held(now)[c.unit()], e.allowed(now), now)
	}
	e.rate.take(e.governing.unit(), cost, queued, now)
	if queued {
		e.lastNeeded = now
	}
}

// Correct replaces the cost at which t was counted with actual, which is zero if it
// was refused. weight is as it was for [Estimator.Take].
func (e *Estimator) Correct(t *policy.Ticket, actual *policy.Cost, weight float64) {
	change := amountOf(actual).minus(amountOf(&t.Cost)).times(weight)
	e.window.add(change, t.At)
	refused := actual[policy.Requests] < t.Cost[policy.Requests]
	if refused && e.lastNeeded != 0 {
		e.chance.takeBack()
	}
	if e.hits == 0 {
		return
	}
	e.rate.correct(e.governing.unit(), change, t.Seq > e.last.seq)
	for c := range candidate(candidates) {
		if refused && t.Predictions&predicted != 0 {
			e.scores[c].addAccepted(c.expects(t), -1)
		}
	}
}

// Served notes that t was accepted.
func (e *Estimator) Served(t *policy.Ticket) {
	if e.hits == 0 || t.Predictions&predicted == 0 {
		return
	}
	for c := range candidate(candidates) {
		// The governing ceiling is raised only when its test ends, at the next hit.
		if !c.isRate() && c != e.governing && t.Seq > e.last.sent {
			e.ceilings[c].served(load(c, t), e.rate.meanCall(c.unit()))
		}
	}
	e.choose()
}

// evidence returns the score of c. A ceiling's size follows the load, so it will
// now and then foresee a throttle that some other limit caused. Its score counts
// only if there is also the mark of its kind: for a cap, hits that recur at one
// size, and for a minute, a long drought.
func (e *Estimator) evidence(c candidate) float64 {
	if c == inFlightCap && e.ceilings[c].confirmed < capConfirmations || c.isMinute() && e.drought.lastLong == 0 {
		return 0
	}
	if c.unit() == tokens && e.rate.meanCall(tokens) <= 1 { // These calls use none.
		return 0
	}
	return e.scores[c].evidence()
}

// choose hands over to a candidate that predicts clearly better than the governing one.
func (e *Estimator) choose() {
	best := e.evidence(e.governing) + switchMargin
	for c := range candidate(candidates) {
		if evidence := e.evidence(c); evidence > best {
			e.governing, best = c, evidence
		}
	}
}

// View returns the inferred limit, if there is one.
func (e *Estimator) View(inFlight int, now policy.Instant) (policy.Limit, bool) {
	c, u := e.governing, e.governing.unit()
	l := policy.Limit{Unit: [...]policy.Unit{policy.Requests, policy.Tokens}[u], Source: policy.Inferred, Per: time.Minute}
	switch size := e.ceilings[c].size; {
	case c.isRate():
		l.Limit, l.Burst = 60*e.rate.perSecond(u), e.rate.burst()
	case c.isMinute():
		l.Limit, l.Remaining = size, max(size-e.window.held(now)[u], 0)
	default:
		l.Unit, l.Per, l.Limit, l.Remaining = policy.InFlight, 0, size, max(size-float64(inFlight), 0)
	}
	return l, e.Limits() && e.Watching(now)
}

// Merge adds what another copy of e has seen since it was base. That copy has had
// no throttle, and its attempts cost sent, the last of them at the time given.
func (e *Estimator) Merge(base, other *Estimator, sent *policy.Cost, at policy.Instant) {
	cost := amountOf(sent)
	e.window.add(cost, at)
	for range int(min(cost[requests], chanceMemory)) {
		if e.lastNeeded != 0 {
			e.chance.sent()
		}
	}
	if e.hits == 0 || e.hits != other.hits || e.hits != base.hits {
		return
	}
	e.rate.correct(e.governing.unit(), other.rate.since.minus(base.rate.since), true)
	for c := range e.scores {
		e.scores[c].merge(&base.scores[c], &other.scores[c])
	}
}
