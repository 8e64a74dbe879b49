package policy

import (
	"cmp"
	"time"
)

// maxLeak is the largest share of a refill that is left to outsiders.
const maxLeak = 0.8

// meter is a bucket that mirrors one limit.
type meter struct {
	unit       Unit
	configured bool
	stepped    bool
	even       bool // see evenOut
	window     time.Duration

	limit float64
	rate  float64 // of refill, per second
	level float64 // as of at
	at    Instant
	seen  Instant // when it was last announced, or used by its owner

	// full is when a stepped meter will next be full, and when any other last was.
	full Instant

	// The level of an announced limit rests on the reading of the latest-sent
	// attempt, numbered basis.
	basis   uint64
	basisAt Instant

	// Readings show how wrong the level was. A steady error, as from someone
	// outside weir, is taken off the refill as leak. The rest is covered by
	// leaving margin in the bucket.
	leak, margin float64
}

// limitID tells one limit from another. An announced one may change its size.
type limitID struct {
	unit   Unit
	window time.Duration
	size   float64 // zero unless it is configured
}

func configured(unit Unit, r Rate) limitID { return limitID{unit, r.Per, float64(r.N)} }

func (r *Reading) id() limitID { return limitID{unit: r.Unit, window: r.Window} }

func (m *meter) id() limitID {
	if m.configured {
		return limitID{m.unit, m.window, m.limit}
	}
	return limitID{unit: m.unit, window: m.window}
}

func (m *meter) is(unit Unit, r Rate) bool { return m.configured && m.id() == configured(unit, r) }

// binds reports whether m holds back the calls of a process with limits l.
func (m *meter) binds(l *Limits) bool {
	if m.configured {
		return m.is(Requests, l.Requests) || m.is(Tokens, l.Tokens)
	}
	return m.unit < InFlight
}

// counts returns the part of a cost that m counts.
func (m *meter) counts() Unit {
	if m.configured && m.unit == Tokens {
		return usedTokens
	}
	return m.unit
}

func (m *meter) faded(now Instant) bool {
	if m.configured && !m.even {
		return now.Sub(m.seen) > m.window && m.levelAt(now) >= m.limit
	}
	return now.Sub(m.seen) > m.window+meterLife
}

func (m *meter) refill() float64 { return m.rate - m.leak }

func (m *meter) levelAt(now Instant) float64 {
	if !m.stepped {
		return min(m.level+m.refill()*now.Sub(m.at).Seconds(), m.ceiling())
	}
	if now >= m.full {
		return m.limit
	}
	return m.level
}

func (m *meter) period() time.Duration { return max(seconds(m.limit/m.rate), time.Millisecond) }

func (m *meter) advance(now Instant) {
	m.level, m.at = m.levelAt(now), now
	if m.stepped && now >= m.full {
		m.full = now.Add(m.period())
	} else if !m.stepped && m.level >= m.limit {
		m.full = now
	}
}

// wait returns the time until m holds need, after others have taken before.
func (m *meter) wait(need, before float64, now Instant) time.Duration {
	if !m.configured && !m.stepped {
		need += min(need, m.limit/50) + m.margin
	}
	short := min(need, m.limit) + before - m.levelAt(now)
	switch {
	case short <= 1e-9:
		return 0
	case m.stepped:
		return max(m.full.Sub(now), time.Millisecond)
	}
	return seconds(short/m.refill()) + time.Microsecond
}

func (m *meter) gap(need float64) time.Duration { return seconds(need / m.refill()) }

// read sets the level from r, which describes the moment at which t was admitted.
func (m *meter) read(r *Reading, t *Ticket, rec *Record, now Instant) {
	k, first := &rec.tokens, m.seen == 0
	m.seen = now
	if m.unit >= InFlight {
		m.limit, m.level, m.rate, m.stepped, m.full = r.Limit, r.Remaining, 1, true, now.Add(r.Reset)
		return
	}
	if t.seq <= m.basis {
		return
	}
	if !first {
		m.advance(now)
	}
	since := t.at.Sub(m.basisAt)
	m.basis, m.basisAt = t.seq, t.at
	m.describe(r, t, now)

	most := r.Remaining - (k.drawn[m.unit] - t.drawn[m.unit])
	if m.unit == OutputTokens {
		most -= k.output * float64(t.others+1) // Charged as it is generated, so still to come.
	}
	if m.stepped {
		if full := m.stepsAt(r, t, now); full > now || first {
			m.full = full
		} else {
			return // It describes a window that is over.
		}
	} else {
		most = min(most+m.refill()*now.Sub(t.at).Seconds(), m.limit)
	}
	// Attempts that left just before t may have arrived just after it, and
	// taken up to all that it left.
	doubt := t.near[m.unit]
	if t.blind { // Its burst was unpaced, and each attempt may have had to connect.
		// Seats show the attempts that other processes have yet to tell of.
		untold := int(rec.line.total().inFlight) - int(rec.sentAfter(t)) - 1
		doubt = max(doubt, float64(max(t.others, untold))*t.cost[m.unit])
	}
	least := most - min(doubt, r.Remaining)
	// However such a burst is counted, what was accepted of it left no debt.
	if t.blind && !m.stepped && first {
		least = max(least, min(m.refill()*now.Sub(rec.lastSent).Seconds(), m.limit))
	} else if t.blind && !m.stepped {
		most = max(most, min(m.refill()*now.Sub(t.at).Seconds(), m.level))
	}
	if first {
		m.level = least
		return
	}
	// Refill that overflowed since the reading was never there to be had.
	if !m.stepped && m.full > t.at {
		least = min(least, m.level)
	}
	level := clamp(m.level, least, most)
	if !m.stepped && !t.blind { // The disorder of a first burst is no guide to what follows.
		m.learn(m.level-level, since, rec.latency)
	}
	m.level = level
}

// describe takes the size and the refill of the limit from r.
func (m *meter) describe(r *Reading, t *Ticket, now Instant) {
	limit := cmp.Or(r.Limit, max(m.limit, r.Remaining+t.cost[m.unit], 1))
	if limit != m.limit {
		m.level += limit - m.limit
		m.limit, m.leak = limit, 0
		m.rate = limit / cmp.Or(r.Window, max(r.Reset, time.Second)).Seconds()
	}
	if m.stepped = m.stepped || r.Stepped; m.stepped {
		if r.Window == 0 && r.Reset > m.period() {
			m.rate = limit / r.Reset.Seconds()
		}
		return
	}

	// The time until full gives the refill, and overrules a window that it
	// contradicts: the same header means a minute here and a day there.
	used := limit - r.Remaining
	rounding := 1.0
	if m.unit != Requests {
		rounding = min(1000, limit/50)
	}
	if r.Reset <= 0 || used <= 0 {
		return
	}
	slowest := 0.95 * (used - rounding) / (r.Reset + r.Grain + now.Sub(t.at)).Seconds()
	fastest := 1.05 * (used + rounding) / max(r.Reset-r.Grain, 0).Seconds()
	fits := func(rate float64) bool { return slowest <= rate && rate <= fastest }
	if usual := limit / r.Window.Seconds(); r.Window > 0 && fits(usual) && used > 4*rounding {
		m.rate = usual
	} else if !fits(m.rate) {
		m.rate, m.leak = used/r.Reset.Seconds(), 0
	}
}

// stepsAt returns when the window that r describes is over.
func (m *meter) stepsAt(r *Reading, t *Ticket, now Instant) Instant {
	full := now.Add(r.Reset)
	if r.Reset == 0 && r.Remaining == 0 {
		full = now.Add(max(r.Grain, m.period()/60))
	}
	// However late the reply, a window ends within its length of any call in it.
	if r.Window > 0 && r.Reset <= r.Window+r.Grain {
		full = min(full, t.at.Add(r.Window+r.Window/50))
	}
	return full
}

// learn adapts to having expected over more than a reading showed, since after
// the reading before.
func (m *meter) learn(over float64, since, latency time.Duration) {
	most := m.rate * max(since, 0).Seconds()
	settling := max(5*time.Second, 4*latency)
	m.leak = clamp(m.leak+clamp(over, -most, most)/max(settling, since).Seconds(), 0, maxLeak*m.rate)
	m.margin = clamp(max(0.95*m.margin, over), 0, m.limit/10)
}

// overdrawn adapts to a throttle that r shows to be this limit's.
func (m *meter) overdrawn(r *Reading, hint time.Duration, cost float64, now Instant) {
	m.margin = min(m.margin+cost/2, m.limit/10)
	// A bucket has room for a call long before it is full. Being told to wait
	// until then reveals a fixed window.
	if !m.stepped && r.Reset > 2*time.Second && hint >= r.Reset-r.Grain-r.Reset/20 && cost < m.limit/4 {
		m.stepped, m.level, m.full, m.leak = true, 0, now.Add(r.Reset), 0
		m.rate = m.limit / max(m.window, r.Reset).Seconds()
	}
}
