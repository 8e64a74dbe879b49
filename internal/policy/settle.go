package policy

import "time"

// StallAfter is how long a stream may be silent, while no other attempt gets a
// byte, before it counts as failed.
const StallAfter = time.Minute

// longestHint is the longest wait that is still a throttle. Past it, the
// allowance is spent.
const longestHint = time.Hour

// Change is what a result did to the circuit.
type Change uint8

// The changes.
const (
	Unchanged Change = iota
	Tripped
	Recovered
)

// Accept learns from the headers of a reply that looks like a success.
func (r *Record) Accept(t *Ticket, readings []Reading, clock Instant) {
	now := r.touch(clock)
	r.answered, r.lastByte = true, now
	if r.issued(t) {
		r.read(t, readings, now)
	}
}

// Heard notes that some attempt has just had bytes from the dependency.
func (r *Record) Heard(clock Instant) { r.lastByte = r.touch(clock) }

// Pass counts an attempt's first content, which is all that a canary needs.
func (r *Record) Pass(p *Policy, t *Ticket, clock Instant) Change {
	now := r.touch(clock)
	r.answered, r.lastByte = true, now
	if t.passed || !r.issued(t) {
		return Unchanged
	}
	t.passed = true
	r.silent.served(t)
	if !r.circuit.pass(t, r.sent, now) {
		return Unchanged
	}
	if p.Breaker.On.IsZero() || p.WhenOpen == Wait {
		r.ramp.start(now, slowestRamp)
	}
	return Recovered
}

// Stall counts a silent attempt as failed if every other has been as silent.
// The attempt keeps running.
func (r *Record) Stall(p *Policy, c *Call, t *Ticket, chance float64, clock Instant) Change {
	now := r.time(clock)
	if t.stalled || !r.issued(t) || now.Sub(r.lastByte) < StallAfter {
		return Unchanged
	}
	r.touched = now
	change := r.judge(p, c, t, &Result{Outcome: Failed, Timeout: true}, 0, chance, now)
	t.stalled = true
	return change
}

// Settle learns from the end of an attempt. me no longer counts it as in
// flight. It may correct res.Outcome, where the record knows better. chance is
// uniform in [0, 1).
func (r *Record) Settle(p *Policy, c *Call, t *Ticket, res *Result, me *Presence, chance float64, clock Instant) Change {
	if !r.issued(t) {
		return Unchanged
	}
	now := r.touch(clock)
	r.answered = r.answered || res.Status != 0
	r.read(t, res.Readings, now)
	r.charge(c, t, res)

	if res.Outcome == OK {
		if !t.bypassed {
			r.latency = smooth(r.latency, now.Sub(t.at))
		}
		change := r.Pass(p, t, clock)
		if !t.stalled && r.circuit.current(t) {
			r.circuit.breaker.results.add(now, p.Breaker.Window, 1, 0)
		}
		return change
	}

	if res.Outcome == Throttled {
		if t.oversize || r.meters.oversize(&t.cost) {
			res.Outcome, res.Hint = DoesNotFit, 0
		} else if res.Hint > longestHint {
			res.Outcome = Spent
		}
	}
	if t.stalled {
		return Unchanged
	}
	return r.judge(p, c, t, res, r.line.crowd(me, r.sent, now).inFlight, chance, now)
}

// judge applies an attempt that was no success to the pace and the circuit.
func (r *Record) judge(p *Policy, c *Call, t *Ticket, res *Result, inFlight int, chance float64, now Instant) Change {
	current := r.circuit.current(t)
	seq := t.seq
	// Copies of a record can give one number to two attempts.
	if t.bypassed || r.circuit.breaker.failures.has(seq) {
		if r.interrupted {
			r.sent++ // The gap stands for those successes, and ends a run of failures.
		}
		r.sent++
		seq = r.sent
	}
	r.interrupted = false
	if res.Outcome == Throttled || res.Outcome == Unavailable || res.Outcome == Spent || res.Outcome == DoesNotFit {
		r.refused++
		if !t.bypassed {
			r.trail.add(-int(r.share()), t.at)
		}
	}

	if res.Outcome == Throttled {
		if c.refusals > 0 && r.accepted() > c.acceptedAt {
			c.passedOver++
		} else {
			c.passedOver = 0
		}
		c.refusals++
		r.meters.evenOut(now)
		c.acceptedAt = r.accepted()
		if (c.passedOver == 0 || r.silent.guess != noLimit) && !r.meters.explain(t, res, now) {
			r.infer(c, t, res.Hint, inFlight, now)
		}
	}
	// A hint is for everyone, unless it keeps coming to one call alone.
	if res.Hint > 0 && c.passedOver < 2 && (res.Outcome == Throttled || res.Outcome == Unavailable) {
		r.pause(min(res.Hint, longestHint), now)
	}

	wasOpen := r.circuit.open
	e := evidence{call: c, res: res, seq: seq, sentAt: t.at, accepted: r.accepted(), inFlight: inFlight}
	if r.circuit.judge(p, t, &e, current, now) {
		r.circuit.trip(r.sent, res.Outcome, res.Status, now)
		r.circuit.cool(p, &e, wasOpen, chance, now)
	}
	c.failed = c.failed || res.Outcome == Failed
	if r.circuit.open && !wasOpen {
		return Tripped
	}
	return Unchanged
}

// pause stops everyone for d, and then lets them go a few at a time.
func (r *Record) pause(d time.Duration, now Instant) {
	if until := now.Add(d); until > r.circuit.paused {
		r.circuit.accrue(now)
		r.circuit.paused = until
		r.ramp.start(until, min(d/20, slowestRamp))
	}
}

// read follows the limits that a reply announced.
func (r *Record) read(t *Ticket, readings []Reading, now Instant) {
	for i := range readings {
		if m := r.meters.announced(&readings[i], now); m != nil {
			m.read(&readings[i], t, r, now)
		}
	}
}

// charge replaces an attempt's estimate with what it turned out to use.
func (r *Record) charge(c *Call, t *Ticket, res *Result) {
	actual := t.cost
	switch {
	case res.Usage != Usage{}:
		actual = price(c.Size, float64(res.Usage.Input-res.Usage.Free), float64(res.Usage.Output))
		r.tokens.learn(c.Size, res.Usage)
	case res.Outcome != OK && res.Outcome != Failed && !t.passed:
		actual[usedTokens] = 0
	}
	r.meters.correct(t, &actual)
	r.tokens.drawn[usedTokens] += actual[usedTokens] - t.cost[usedTokens]
}

// smooth moves an average an eighth of the way to a sample.
func smooth[T ~int64 | ~float64](average, sample T) T {
	if average == 0 {
		return sample
	}
	return average + (sample-average)/8
}
