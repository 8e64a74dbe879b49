package watch

import (
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// Recent is how far back rates, advice and most alarms look.
const Recent = 5 * time.Minute

// longestLull is the longest time between a ledger's rows that counts as use.
const longestLull = 3 * time.Minute

// Point is one step of a dependency's history.
type Point struct {
	// Time is when the step began.
	Time time.Time `json:"time"`
	Counts
	// ErrorRate is Errors as a share of Attempts.
	ErrorRate float64 `json:"error_rate"`
	// Demand is the calls that would have been served, had none had to wait.
	Demand float64 `json:"demand"`

	served, work float64 // attempts, and the seconds that agents spent on them
}

// Stretch is what happened to one ledger since some time.
type Stretch struct {
	Totals
	// Active is the time for which it was in use.
	Active time.Duration
	// Points leaves out the steps in which nothing happened.
	Points []Point

	last row
}

// History is what one log says of all ledgers since some time.
type History struct {
	// From is when it begins: a little before the time asked for, or after it
	// if the log no longer goes back so far.
	From      policy.Instant
	grain     time.Duration // of the log
	step      time.Duration // of the points, or zero for none
	stretches map[uint64]*Stretch
}

// ReadHistory reads l from a time on. If step is not zero, each Stretch has Points.
func ReadHistory(s state.Store, l state.Log, from policy.Instant, step time.Duration) *History {
	h := &History{grain: time.Minute, step: step, stretches: map[uint64]*Stretch{}}
	if l == state.MomentLog {
		h.grain = Moment
	}
	h.From = floor(from, max(h.grain, step))
	entries, size := s.Entries(l, s.Seek(l, h.From)), 0
	for _, e := range entries {
		size += len(e.Data)
	}
	// A clock that has jumped leaves times outside the span, even by decades.
	now := s.Now()
	inSpan := func(t policy.Instant) policy.Instant { return max(h.From, min(t, now)) }
	if size > l.Size()/2 {
		h.From = inSpan(entries[0].At)
	}
	var r row
	for _, e := range entries {
		if r.decode(e) {
			r.at = inSpan(r.at)
			h.add(&r, r.at)
		}
	}
	return h
}

// Close returns the Stretch of l, whose totals are now t and whose circuit is as
// given, and which has not been used for idle. It is called once for each ledger.
func (h *History) Close(l state.Ledger, t *Totals, circuit policy.State, now policy.Instant, idle time.Duration) *Stretch {
	s := h.add(&row{key: l.Key(), at: now, open: circuit != policy.Closed, Totals: *t}, now.Add(-idle))
	for i := range s.Points {
		p := &s.Points[i]
		p.ErrorRate, p.Demand = share(p.Errors, p.Attempts), p.served
		if p.work > 0 {
			p.Demand *= 1 + p.WaitedSeconds/p.work
		}
	}
	return s
}

// add takes in what happened up to r, the last of it by usedUntil.
func (h *History) add(r *row, usedUntil policy.Instant) *Stretch {
	s := h.stretches[r.key]
	if s == nil {
		// Before its first row, nothing but an open circuit's time can have grown.
		s = &Stretch{last: *r}
		s.last.at = h.From
		if r.open {
			lead := uint64(max(r.at.Sub(h.From).Microseconds(), 0))
			s.last.Totals[openMicroseconds] -= min(lead, r.Totals[openMicroseconds])
			s.last.Totals[halfOpenMicroseconds] -= min(lead, r.Totals[halfOpenMicroseconds])
		}
		h.stretches[r.key] = s
	} else if gap := max(usedUntil.Sub(s.last.at), 0); gap <= longestLull {
		s.Active += gap
	} else {
		s.Active += h.grain
	}

	added := r.since(&s.last.Totals)
	s.Add(&added)
	if h.step > 0 && added != (Totals{}) {
		h.plot(s, &added, r)
	}
	s.last = *r
	return s
}

// plot adds to the points of s what happened between its last row and next.
func (h *History) plot(s *Stretch, added *Totals, next *row) {
	if c := added.counts(); c != (Counts{}) {
		p := s.point(floor(s.last.at, h.step))
		p.Add(&c)
		p.served += float64(added.served())
		p.work += added.cycle() * float64(added.served())
	}

	// Only a change is marked, so a circuit can stay open across many steps.
	open := min(added.time(openMicroseconds), next.at.Sub(s.last.at))
	from := s.last.at
	if next.open {
		from = next.at.Add(-open)
	}
	for end := from.Add(open); from < end; {
		begins := floor(from, h.step)
		until := min(begins.Add(h.step), end)
		s.point(begins).OpenSeconds += until.Sub(from).Seconds()
		from = until
	}
}

// point returns the point that begins at t, or the last if that is later.
func (s *Stretch) point(t policy.Instant) *Point {
	if n := len(s.Points); n == 0 || s.Points[n-1].Time.Before(TimeOf(t)) {
		s.Points = append(s.Points, Point{Time: TimeOf(t)})
	}
	return &s.Points[len(s.Points)-1]
}

// Rates is how fast things happened to a dependency while it was in use.
type Rates struct {
	CallsPerMinute  float64 `json:"calls_per_minute"`
	ErrorsPerMinute float64 `json:"errors_per_minute"`
	TripsPerMinute  float64 `json:"trips_per_minute"`
	// ErrorRate is errors as a share of attempts.
	ErrorRate float64 `json:"error_rate"`
}

// Rates counts less than a minute's use as a minute's, so that a few quick calls
// do not pass for a torrent.
func (s *Stretch) Rates() Rates {
	c, minutes := s.counts(), max(s.Active.Minutes(), 1)
	return Rates{
		CallsPerMinute: float64(c.Calls) / minutes, ErrorsPerMinute: float64(c.Errors) / minutes,
		TripsPerMinute: float64(c.Trips) / minutes, ErrorRate: share(c.Errors, c.Attempts),
	}
}

// TimeOf returns t as a time.
func TimeOf(t policy.Instant) time.Time { return time.Unix(0, int64(t)) }

func floor(t policy.Instant, step time.Duration) policy.Instant { return t - t%policy.Instant(step) }

func share(part, whole uint64) float64 { return float64(part) / float64(max(whole, 1)) }
