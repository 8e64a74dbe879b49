package policy

import (
	"bytes"
	"slices"
	"time"
)

func (m *meter) drawnSince(now, then *tokens) float64 {
	if m.unit >= InFlight {
		return 0
	}
	return now.drawn[m.counts()] - then.drawn[m.counts()]
}

// Merge carries over to r, the original, the changes from base to mine, none of
// which needed to be Agreed.
func (r *Record) Merge(base, mine *Record, clock Instant) {
	if bytes.Equal(r.facts(), base.facts()) { // Only seats have changed, so nothing of mine is lost.
		copy(r.facts(), mine.facts())
		r.line.merge(&base.line, &mine.line, 0)
		r.touched = max(r.touched, mine.touched)
		return
	}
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
		r.trail.add(int(min(mine.sent-base.sent, Off)), mine.lastSent.Add(shift))
		r.lastSent, r.recent = max(r.lastSent, mine.lastSent.Add(shift)), max(mine.recent, min(r.recent+float64(mine.sent-base.sent), r.recent+mine.recent))
	}
	r.answered, r.absorbed = r.answered || mine.answered, max(r.absorbed, mine.absorbed)
	r.lastByte, r.touched = max(r.lastByte, mine.lastByte.Add(shift)), max(r.touched, mine.touched.Add(shift))
}

func (r *Record) mergeMeter(m *meter, base, mine *Record, shift time.Duration) {
	theirs, old := r.meters.find(m.id()), base.meters.find(m.id())
	lastSent := max(r.lastSent, mine.lastSent.Add(shift))
	newReading := !m.configured && (old == nil || m.seen != old.seen)
	switch {
	case theirs == nil && old != nil: // It has been reset.
	case theirs == nil, newReading && m.basisAt.Add(shift) > theirs.basisAt:
		if theirs == nil {
			theirs = r.meters.add()
		}
		*theirs = m.shifted(shift)
		theirs.drawLate(max(m.drawnSince(&r.tokens, &base.tokens), 0), lastSent)
	case m.unit < InFlight:
		theirs.advance(max(theirs.at, m.at.Add(shift)))
		theirs.drawLate(m.drawnSince(&mine.tokens, &base.tokens), lastSent)
		theirs.seen = max(theirs.seen, m.seen.Add(shift))
	}
}

// drawLate takes what attempts drew up to lastSent. A reading may have counted
// them already, and a dependency is owed nothing for what it accepted.
func (m *meter) drawLate(drawn float64, lastSent Instant) {
	level := min(m.level-drawn, m.limit)
	if !m.configured && !m.stepped {
		level = max(level, min(m.level, m.refill()*m.at.Sub(lastSent).Seconds()))
	}
	m.level = level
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
	l.n = len(seats)
}
