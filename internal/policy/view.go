package policy

import "time"

// State is the state of a circuit.
type State uint8

// The states.
const (
	Closed State = iota
	Open
	HalfOpen
)

func (s State) String() string { return [...]string{"closed", "open", "half-open"}[s] }

// Source is how a limit came to be known.
type Source uint8

// The sources.
const (
	Configured Source = iota
	Announced
	Inferred
)

func (s Source) String() string { return [...]string{"configured", "announced", "inferred"}[s] }

// View is a record as people see it.
type View struct {
	State State
	// Verdict is what the circuit would say to a call.
	Verdict Verdict
	Trips   uint64
	// OpenFor is all the time for which the circuit has not been closed, and
	// HalfOpenFor the part of that in which a canary could leave.
	OpenFor, HalfOpenFor time.Duration
	// Cause is the outcome that keeps it open, or OK for a trip by hand.
	Cause Outcome
	// Lasted is how long it has been open or, if closed, the last outage's length.
	Lasted time.Duration

	InFlight, Waiting int
	Limits            []Limit
}

// Limit is one limit in force.
type Limit struct {
	Unit   Unit
	Source Source
	// Limit is the allowance in each Per, or at once if Per is zero.
	Limit     float64
	Per       time.Duration
	Remaining float64
	// Burst is about how many calls the limit takes at once after a lull, where
	// calls are spread evenly under it. It is zero under any other.
	Burst float64
}

// Circuit returns what the circuit would say to a call at clock.
func (r *Record) Circuit(clock Instant) Verdict { return r.circuit.verdict(r.time(clock)) }

// Idle returns the time since the record last changed.
func (r *Record) Idle(clock Instant) time.Duration { return r.time(clock).Sub(r.touched) }

// Billing reports whether the circuit is open for the whole account's credit.
func (r *Record) Billing() bool { return r.circuit.billing }

// View describes the record at clock.
func (r *Record) View(clock Instant) View {
	now, c := r.time(clock), &r.circuit
	crowd := r.line.crowd(&Presence{}, r.sent, now)
	v := View{
		Verdict: c.verdict(now), Trips: c.trips, OpenFor: c.openFor, HalfOpenFor: c.halfOpen(now),
		Cause: c.cause, Lasted: c.down,
		InFlight: crowd.inFlight, Waiting: crowd.waiting,
	}
	if c.open {
		v.State, v.Lasted = Open, now.Sub(c.changed)
		v.OpenFor += v.Lasted
		if v.Verdict.Wait == 0 {
			v.State = HalfOpen
		}
	}
	for i := range r.meters.n {
		if m := &r.meters.all[i]; !m.faded(now) {
			v.Limits = append(v.Limits, m.view(now))
		}
	}
	if r.silent.guess != noLimit && r.silent.wary(r, now) {
		v.Limits = append(v.Limits, r.silent.view(&r.trail, v.InFlight, now))
	}
	return v
}

func (s *silent) view(tr *trail, inFlight int, now Instant) Limit {
	l := Limit{Unit: Requests, Source: Inferred, Per: time.Minute}
	switch s.guess {
	case aCap:
		l.Unit, l.Per, l.Limit, l.Remaining = InFlight, 0, float64(s.cap.known), float64(max(s.cap.known-int64(inFlight), 0))
	case aMinute:
		l.Limit, l.Remaining = float64(s.minute.most), float64(max(s.minute.most-tr.held(now), 0))
	default:
		l.Limit, l.Burst = 60*s.rate.perSecond, s.opening.burst(s.rate.perSecond)
	}
	return l
}

func (m *meter) view(now Instant) Limit {
	l := Limit{Unit: m.unit, Source: Announced, Limit: m.limit, Per: m.window, Remaining: max(m.levelAt(now), 0)}
	if m.even {
		l.Burst = m.ceiling()
	}
	if m.configured {
		l.Source = Configured
	} else if m.unit < InFlight {
		l.Per = m.period().Round(100 * time.Millisecond)
	}
	return l
}
