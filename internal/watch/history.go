package watch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// History is a log of samples, each a copy of one counter set's totals. The first
// process to count anything in a minute logs a sample just before it does so. What
// happened in that minute is then the next sample minus this one, or the present
// totals minus this one if there is no next.
//
// So no process has to stay until the end of a minute, an idle dependency takes no
// room, and a sample that is lost or logged twice leaves the sums right.

// FineStep is the time between samples in [state.RecentLog], which the live views
// draw. The other logs have a sample a minute.
const FineStep = 2 * time.Second

// RateWindow is how far back rates, advice and most alarms look.
const RateWindow = 5 * time.Minute

// SampleCell logs a sample of the dependency c, unless this step already has one.
// v is the view of its record. Call it before changing c's counters or its circuit.
func SampleCell(c state.Cell, v *policy.View) {
	s := state.Sample{Key: c.Key(), Open: v.State != policy.Closed, Totals: *TotalsOf(c, v)}
	entry := s.Encode()
	c.AppendOnce(state.RecentLog, FineStep, entry)
	c.AppendOnce(state.MinuteLog, time.Minute, entry)
}

// Sampler lets a busy process take one sample in each FineStep, and skip the work
// on all its other calls. The zero Sampler is ready, and it is safe for concurrent use.
type Sampler struct {
	lastStep atomic.Int64 // the number of the last step that was sampled
	mu       sync.Mutex   // held while a sample is taken
}

// Once runs take, unless it has already run in the FineStep that holds now. Either
// way, the sample has been taken when Once returns.
func (s *Sampler) Once(now policy.Instant, take func()) {
	step := int64(now) / int64(FineStep)
	// The caller may have read now a while ago, so a sample up to a minute later
	// counts too. One that is later still means that the clock has been set back.
	done := func() bool { return uint64(s.lastStep.Load()-step) < uint64(time.Minute/FineStep) }
	if done() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !done() {
		take()
		s.lastStep.Store(step)
	}
}

// SampledSet is the counters of an agent or a tier, with their history. It is safe
// for concurrent use.
type SampledSet struct {
	state.CounterSet
	sampler Sampler
}

// Sample logs a sample if one is due. Call it before adding to a counter.
func (set *SampledSet) Sample(now policy.Instant) {
	set.sampler.Once(now, func() {
		s := state.Sample{Key: set.Key(), Totals: *TotalsOf(set.CounterSet, &policy.View{})}
		set.AppendOnce(state.TableLog, time.Minute, s.Encode())
	})
}

// Span is a time to report on, which ends now. The zero Span is all time.
type Span struct {
	// Last is how far back it goes.
	Last time.Duration
	// Step is the length of each Point of history. Zero means no points.
	Step time.Duration
}

// longestGap is the longest time between two samples that counts as time in use.
const longestGap = 3 * time.Minute

// sample is a [state.Sample] with the time at which it was logged.
type sample struct {
	key  uint64
	at   policy.Instant
	open bool
	Totals
}

// Point is one step of a dependency's history.
type Point struct {
	// Time is when the step began.
	Time time.Time
	Counts

	served float64 // successful attempts
	work   float64 // the seconds that agents spent on them, apart from waiting
}

// Demand estimates the calls that would have been served if none had had to wait,
// by supposing that agents would have spent that time on more calls.
func (p *Point) Demand() float64 {
	if p.work > 0 {
		return p.served * (1 + p.WaitedSeconds/p.work)
	}
	return p.served
}

// Interval is what happened to one counter set from the start of a [History] until now.
type Interval struct {
	Totals
	// Active is the time for which the set was in use.
	Active time.Duration
	// Points leaves out the steps in which nothing happened.
	Points []Point

	last sample // the latest one that has been added
}

// History is the intervals of all the counter sets that have samples in one log.
type History struct {
	// From is when it begins. That is a little before the time asked for, or after
	// it if the log no longer goes back so far.
	From       policy.Instant
	resolution time.Duration        // the time between the log's samples
	step       time.Duration        // the length of a Point, or zero for none
	intervals  map[uint64]*Interval // by the key of the counter set
}

// ReadHistory reads the samples that l has from a time on. If step is not zero, each
// Interval has Points of that length.
func ReadHistory(store state.Store, l state.Log, from policy.Instant, step time.Duration) *History {
	h := &History{resolution: time.Minute, step: step, intervals: map[uint64]*Interval{}}
	if l == state.RecentLog {
		h.resolution = FineStep
	}
	h.From = floor(from, max(h.resolution, step))
	entries, size := store.Entries(l, store.Seek(l, h.From)), 0
	for _, e := range entries {
		size += len(e.Data)
	}
	// A clock that has jumped leaves times outside the span, even by decades.
	now := store.Now()
	inSpan := func(t policy.Instant) policy.Instant { return max(h.From, min(t, now)) }
	if size > l.Size()/2 { // The log is so full that it may have dropped older samples.
		h.From = inSpan(entries[0].At)
	}
	var s state.Sample
	for _, e := range entries {
		if s.Decode(e.Data) {
			at := inSpan(e.At)
			h.add(&sample{s.Key, at, s.Open, s.Totals}, at)
		}
	}
	return h
}

// Finish adds what has happened to set since its last sample, and returns its
// Interval. t and circuit are its present totals and state, and idle is the time
// since it was last used. Call Finish once for each set.
func (h *History) Finish(set state.CounterSet, t *Totals, circuit policy.State, now policy.Instant, idle time.Duration) *Interval {
	return h.add(&sample{key: set.Key(), at: now, open: circuit != policy.Closed, Totals: *t}, now.Add(-idle))
}

// add extends an interval up to the sample r. Its set was last used at usedUntil.
func (h *History) add(r *sample, usedUntil policy.Instant) *Interval {
	s := h.intervals[r.key]
	if s == nil {
		// Any use would have logged a sample. So before the first one, the only
		// totals that can have grown are the times of an open circuit.
		s = &Interval{last: *r}
		s.last.at = h.From
		if r.open {
			lead := uint64(max(r.at.Sub(h.From).Microseconds(), 0))
			s.last.Totals[state.OpenMicroseconds] -= min(lead, r.Totals[state.OpenMicroseconds])
			s.last.Totals[state.HalfOpenMicroseconds] -= min(lead, r.Totals[state.HalfOpenMicroseconds])
		}
		h.intervals[r.key] = s
	} else if gap := max(usedUntil.Sub(s.last.at), 0); gap <= longestGap {
		s.Active += gap
	} else {
		s.Active += h.resolution
	}

	added := r.since(&s.last.Totals)
	s.Add(&added)
	if h.step > 0 && added != (Totals{}) {
		h.plot(s, &added, r)
	}
	s.last = *r
	return s
}

// plot adds to the points of s what happened between its last sample and next.
func (h *History) plot(s *Interval, added *Totals, next *sample) {
	c := added.Counts()
	c.OpenSeconds = 0 // It is added below.
	if c != (Counts{}) {
		p := s.point(floor(s.last.at, h.step))
		p.Add(&c)
		p.served += float64(added.served())
		p.work += added.cycle() * float64(added.served())
	}

	// A circuit can stay open for many steps without a sample, so its time open is
	// spread over them: up to next if it is still open, or else from the last sample.
	open := min(added.Duration(state.OpenMicroseconds), next.at.Sub(s.last.at))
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

// point returns the point that begins at t, and adds it if need be. Points stay in
// order, so a t before the last point gives that point.
func (s *Interval) point(t policy.Instant) *Point {
	if n := len(s.Points); n == 0 || s.Points[n-1].Time.Before(TimeOf(t)) {
		s.Points = append(s.Points, Point{Time: TimeOf(t)})
	}
	return &s.Points[len(s.Points)-1]
}

// TimeOf returns t as a time.
func TimeOf(t policy.Instant) time.Time { return time.Unix(0, int64(t)) }

func floor(t policy.Instant, step time.Duration) policy.Instant { return t - t%policy.Instant(step) }

// Share returns part as a share of whole, or zero if both are zero.
func Share(part, whole uint64) float64 { return float64(part) / float64(max(whole, 1)) }
