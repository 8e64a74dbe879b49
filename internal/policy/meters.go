package policy

import (
	"slices"
	"time"
)

const (
	// meterLife is how long past its window an announced limit is remembered
	// when no reply repeats it.
	meterLife = time.Hour

	// farOver is how far an estimate must pass a whole limit for the request to
	// be taken as one that can never fit. Estimates are rough.
	farOver = 1.25
)

// meters holds a bucket for each limit that is announced, or that some process
// has configured. Every attempt draws on all of them, but a process is bound
// only by the announced ones and its own.
type meters struct {
	n   uint64
	all [8]meter
}

// prepare drops the meters that have faded, and adds those that l asks for.
func (ms *meters) prepare(l *Limits, now Instant) {
	ms.n = uint64(len(slices.DeleteFunc(ms.all[:ms.n], func(m meter) bool { return m.faded(now) })))
	for unit, rate := range [...]Rate{Requests: l.Requests, Tokens: l.Tokens} {
		if rate.N == 0 || ms.find(configured(Unit(unit), rate)) != nil {
			continue
		}
		n := float64(rate.N)
		*ms.add() = meter{
			unit: Unit(unit), configured: true, window: rate.Per,
			limit: n, rate: n / rate.Per.Seconds(), level: n, at: now, seen: now,
		}
	}
}

// add returns a free meter, or else the one least recently seen.
func (ms *meters) add() *meter {
	if int(ms.n) < len(ms.all) {
		ms.n++
		return &ms.all[ms.n-1]
	}
	oldest := &ms.all[0]
	for i := range ms.all {
		if ms.all[i].seen < oldest.seen {
			oldest = &ms.all[i]
		}
	}
	return oldest
}

// announced returns the meter that r is a reading of, or nil if r tells too
// little to follow.
func (ms *meters) announced(r *Reading, now Instant) *meter {
	knownRefill := r.Limit > 0 && (r.Window > 0 || r.Reset > 0 || r.Unit == InFlight || r.Unit == Share)
	if r.Unit >= units || r.Remaining < 0 || !knownRefill && (!r.Stepped || r.Reset == 0) {
		return nil
	}
	if m := ms.find(r.id()); m != nil {
		return m
	}
	m := ms.add()
	*m = meter{unit: r.Unit, window: r.Window, at: now}
	return m
}

// find returns the meter of a limit, or nil.
func (ms *meters) find(id limitID) *meter {
	for i := range ms.n {
		if m := &ms.all[i]; m.id() == id {
			return m
		}
	}
	return nil
}

func (ms *meters) anyAnnounced() bool {
	for i := range ms.n {
		if !ms.all[i].configured {
			return true
		}
	}
	return false
}

// slots returns the announced cap on attempts in flight, or Off.
func (ms *meters) slots() int {
	slots := Off
	for i := range ms.n {
		if m := &ms.all[i]; m.unit == InFlight {
			slots = min(slots, int(clamp(m.limit, 1, Off)))
		}
	}
	return slots
}

// perSecond returns the slowest announced refill of requests that is stated by
// the minute or less, or zero, and how many of that limit are used.
func (ms *meters) perSecond(now Instant) (rate, used float64) {
	for i := range ms.n {
		m := &ms.all[i]
		if !m.configured && m.unit == Requests && m.rate > 0 && m.limit/m.rate < 2*time.Minute.Seconds() && (rate == 0 || m.rate < rate) {
			rate, used = m.rate, m.limit-m.levelAt(now)
		}
	}
	return rate, used
}

// oversize reports whether c is far more than an announced limit ever allows.
func (ms *meters) oversize(c *cost) bool {
	for i := range ms.n {
		m := &ms.all[i]
		if !m.configured && (m.unit == Tokens || m.unit == InputTokens) && c[m.unit] > farOver*m.limit {
			return true
		}
	}
	return false
}

func (ms *meters) take(l *Limits, c *cost, now Instant) {
	for i := range ms.n {
		m := &ms.all[i]
		if m.unit >= InFlight {
			continue
		}
		m.advance(now)
		m.level = min(m.level-c[m.counts()], m.limit)
		if m.configured && m.binds(l) {
			m.seen = now
		} else if m.configured {
			m.level = max(m.level, 0) // Others must not run up a debt for its owner.
		}
	}
}

// correct gives back, or takes, the difference between an attempt's estimate
// and its actual cost, on each meter that no reading has corrected already.
func (ms *meters) correct(t *Ticket, actual *cost) {
	for i := range ms.n {
		if m := &ms.all[i]; m.unit < InFlight && (m.configured || m.basis < t.seq) {
			m.level = min(m.level+t.cost[m.counts()]-actual[m.counts()], m.limit)
		}
	}
}

// explain reports whether an announced limit accounts for a throttle, and makes
// that limit's meter more careful.
func (ms *meters) explain(t *Ticket, res *Result, now Instant) bool {
	for i := range res.Readings {
		r := &res.Readings[i]
		m := ms.find(r.id())
		if m == nil || m.unit >= InFlight {
			continue
		}
		need := t.cost[m.unit]
		if m.unit != Requests {
			need *= farOver
		}
		if r.Remaining < need {
			m.overdrawn(r, res.Hint, t.cost[m.unit], now)
			return true
		}
	}
	return false
}
