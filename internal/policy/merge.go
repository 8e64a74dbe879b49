package policy

import (
	"slices"
	"time"
)

// A record that is kept across a network cannot be swapped for every change. A
// process changes its own copy, and asks [Record.Urgency] how soon the others
// must know. What could wait is later carried over with [Record.Merge].

// Urgency is how soon a change to a copy of a record must reach the original.
type Urgency uint8

// The urgencies.
const (
	// Lazy changes can wait for a good part of a heartbeat.
	Lazy Urgency = iota
	// Prompt changes hold no call up, but others are waiting to hear of them.
	Prompt
	// Agreed changes are void unless the original takes them first.
	Agreed
	// Pressing changes are Agreed, and go ahead of any others: while a failure
	// or a trip waits, every process goes on calling.
	Pressing
)

const (
	// leastPeers is how many processes are assumed to be drawing on a limit unseen.
	leastPeers = 16
	// Past its first fewCalls, a lease is leaseThinning times smaller still. A
	// swarm that empties a bucket before its leases are merged overdraws it by
	// them, a sixteenth at most, and then waits that out.
	fewCalls      = 2
	leaseThinning = 8
)

// consensus is the part of a record on which all processes must agree at once.
type consensus struct {
	circuit circuit
	refused uint64
	guess   guess
	epoch   uint64
}

func (r *Record) consensus() consensus {
	c := consensus{r.circuit, r.refused, r.silent.guess, r.silent.epoch}
	c.circuit.breaker.results = tally{}
	return c
}

// Urgency judges the change from was to r, which are copies that descend from
// the original as it was at base. peers is how many processes use it.
func (r *Record) Urgency(was, base *Record, peers int) Urgency {
	if r.consensus() != was.consensus() {
		return Pressing
	}
	if r.meters.n < was.meters.n || r.sent != was.sent && !r.spare(base, max(2*peers, leastPeers)) {
		return Agreed
	}
	before, after := was.line.total(), r.line.total()
	// Each swap makes others lose theirs, so only what would let another call
	// leave, or stop one from overtaking, is worth one of its own.
	freed := after.InFlight < before.InFlight && after.Waiting > 0 && (r.freeSlots < Off/2 || r.silent.guess != noLimit)
	if freed || after.Waiting < before.Waiting || after.Priority > before.Priority || r.meters.n > was.meters.n || r.answered != was.answered {
		return Prompt
	}
	return Lazy
}

// spare reports whether there would be allowance left if each of peers had
// drawn as much since base as r has. That is the lease on which calls leave
// without a round trip. It runs out as it is used, and each merge renews it.
func (r *Record) spare(base *Record, peers int) bool {
	if !r.circuit.quiet(r.touched) || r.silent.guess != noLimit || !r.ramp.over(r.touched) ||
		r.line.total().Waiting > 0 || int(r.sent-base.sent)*peers > int(r.freeSlots) {
		return false
	}
	if r.sent-base.sent > fewCalls {
		peers *= leaseThinning
	}
	return !slices.ContainsFunc(r.meters.all[:r.meters.n], func(m meter) bool {
		return m.unit < InFlight && m.drawnSince(&r.tokens, &base.tokens)*float64(peers) > m.level
	})
}

func (m *meter) drawnSince(now, then *tokens) float64 {
	if m.unit >= InFlight {
		return 0
	}
	return now.drawn[m.counts()] - then.drawn[m.counts()]
}

// Merge carries over to r, the original, the changes from base to mine, none of
// which needed to be Agreed.
func (r *Record) Merge(base, mine *Record, clock Instant) {
	shift := r.time(clock).Sub(mine.time(clock))
	for i := range mine.meters.n {
		r.mergeMeter(&mine.meters.all[i], base, mine, shift)
	}
	r.tokens.merge(&base.tokens, &mine.tokens)
	r.line.merge(&base.line, &mine.line, shift)

	if r.circuit.epoch == mine.circuit.epoch {
		if good := mine.circuit.breaker.results.goodSince(&base.circuit.breaker.results); good > 0 {
			r.circuit.breaker.results.add(r.time(clock), time.Minute, good, 0)
		}
	}
	if r.silent.epoch == mine.silent.epoch {
		r.silent.proven = max(r.silent.proven, mine.silent.proven)
	}
	if mine.latency != base.latency {
		r.latency = mine.latency
	}
	if mine.sent > base.sent {
		// These left before the setbacks that mine had not heard of, so the
		// numbers that they take must not pass for successes since.
		for n := range min(mine.sent-base.sent, 64) {
			if b := &r.circuit.breaker; b.unsettled {
				b.failures.add(r.sent+n+1, false, 0)
			}
		}
		r.sent += mine.sent - base.sent
		r.lastSent, r.recent = max(r.lastSent, mine.lastSent.Add(shift)), max(mine.recent, min(r.recent+float64(mine.sent-base.sent), r.recent+mine.recent))
	}
	r.answered, r.absorbed = r.answered || mine.answered, max(r.absorbed, mine.absorbed)
	r.lastByte, r.touched = max(r.lastByte, mine.lastByte.Add(shift)), max(r.touched, mine.touched.Add(shift))
}

func (r *Record) mergeMeter(m *meter, base, mine *Record, shift time.Duration) {
	theirs, old := r.meters.twin(m), base.meters.twin(m)
	newReading := !m.configured && (old == nil || m.seen != old.seen)
	switch {
	case theirs == nil && old != nil: // It has been reset.
	case theirs == nil, newReading && m.basisAt.Add(shift) > theirs.basisAt:
		if theirs == nil {
			theirs = r.meters.add()
		}
		*theirs = m.shifted(shift)
		theirs.level -= max(m.drawnSince(&r.tokens, &base.tokens), 0)
	case m.unit < InFlight:
		theirs.advance(max(theirs.at, m.at.Add(shift)))
		theirs.level = min(theirs.level-m.drawnSince(&mine.tokens, &base.tokens), theirs.limit)
		theirs.seen = max(theirs.seen, m.seen.Add(shift))
	}
}

// twin returns the meter for the same limit as m, or nil.
func (ms *meters) twin(m *meter) *meter {
	for i := range ms.n {
		t := &ms.all[i]
		if t.unit == m.unit && t.window == m.window && t.configured == m.configured && (!m.configured || t.limit == m.limit) {
			return t
		}
	}
	return nil
}

func (m *meter) shifted(by time.Duration) meter {
	s := *m
	s.at, s.seen, s.full, s.basisAt = m.at.Add(by), m.seen.Add(by), m.full.Add(by), m.basisAt.Add(by)
	return s
}

func (k *tokens) merge(base, mine *tokens) {
	for i := range k.drawn {
		k.drawn[i] += mine.drawn[i] - base.drawn[i]
	}
	if mine.reports > base.reports {
		k.bytes, k.input, k.output = mine.bytes, mine.input, mine.output
		k.reports += mine.reports - base.reports
	}
}

// goodSince returns the good results that t has counted and base had not.
func (t *tally) goodSince(base *tally) (good uint32) {
	for _, s := range t.slices[:t.n] {
		if i := slices.IndexFunc(base.slices[:base.n], func(b slice) bool { return b.from == s.from }); i >= 0 {
			s.good -= min(base.slices[i].good, s.good)
		}
		good = min(good+s.good, Off)
	}
	return good
}

// total sums the seats' counts, and finds the highest priority that waits.
func (l *line) total() (sum Presence) {
	sum.Priority = Low - 1
	for i := range l.seats[:l.n] {
		if l.seats[i].Waiting > 0 {
			sum.Priority = max(sum.Priority, l.seats[i].Priority)
		}
		sum.InFlight, sum.Waiting = sum.InFlight+l.seats[i].InFlight, sum.Waiting+l.seats[i].Waiting
	}
	return sum
}

func (l *line) merge(base, mine *line, shift time.Duration) {
	had, has := base.seats[:base.n], mine.seats[:mine.n]
	seats := slices.DeleteFunc(l.seats[:l.n], func(s seat) bool { return slices.Contains(had, s) && !slices.Contains(has, s) })
	for _, s := range has {
		if slices.Contains(had, s) {
			continue
		}
		seats = slices.DeleteFunc(seats, func(t seat) bool { return t.Process == s.Process })
		if s.beat = s.beat.Add(shift); len(seats) < maxSeats {
			seats = append(seats, s)
		}
	}
	l.n = uint64(len(seats))
}

// Isolate makes r a copy that is cut off from the original, and that keeps to
// its share of each limit as one of peers processes.
func (r *Record) Isolate(peers int) {
	r.others, r.line.n = uint32(max(peers-1, 0)), 0
	r.silent.rate.divide(float64(peers))
}

// Rejoin carries over to r, the original, what still matters of mine, which was
// isolated: every wait, and the lower level of each limit, so that the swarm
// does not come back in a burst. If the original has been lost, r becomes mine.
func (r *Record) Rejoin(mine *Record, clock Instant) {
	if r.Unused() {
		*r = *mine
		r.silent.rate.divide(1 / r.share())
		r.others = 0
		return
	}
	now := r.touch(clock)
	shift := now.Sub(mine.time(clock))
	if mine.circuit.paused != 0 {
		r.circuit.paused = max(r.circuit.paused, mine.circuit.paused.Add(shift))
	}
	for i := range mine.meters.n {
		m := mine.meters.all[i].shifted(shift)
		if theirs := r.meters.twin(&m); theirs == nil {
			*r.meters.add() = m
		} else if m.unit < InFlight {
			theirs.advance(now)
			theirs.level = min(theirs.level, max(m.levelAt(now), 0))
		}
	}
	r.line.merge(&line{}, &mine.line, shift)
	r.sent, r.answered = max(r.sent, mine.sent), r.answered || mine.answered
}

// share is how many processes' worth each attempt counts for.
func (r *Record) share() float64 { return float64(r.others) + 1 }

func (r *silentRate) divide(by float64) {
	r.perSecond, r.safe, r.unsafe, r.burst = r.perSecond/by, r.safe/by, r.unsafe/by, r.burst/by
}
