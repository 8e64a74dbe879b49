package weir

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// The most events, and the most fallbacks besides, that a Status holds.
const eventsInStatus, fallbacksInStatus = 40, 1

// readStatus builds a Status from the shared state, with the figures of one span.
func readStatus(e *engine.Engine, span watch.Span) Status {
	store := e.Store()
	r := newStatusReader(store, span)
	// The lists are never nil, so that JSON has [] and not null.
	s := Status{
		Time: watch.TimeOf(r.now), Alarms: []Alarm{}, Dependencies: []DependencyStatus{}, Holds: []Hold{},
		Agents: r.agents(), Waiting: convertAll(e.AllWaiting(), func(w engine.Waiting) Waiting { return Waiting(w) }),
	}
	if r.cells != nil {
		s.Since = watch.TimeOf(r.cells.From)
		s.Events = convertAll(watch.Follow(store, r.cells.From).Latest(eventsInStatus, fallbacksInStatus), publicEvent)
	}
	tiers := r.fallbackTiers()
	for c, rec := range watch.Records(store.Cells()) {
		if c.Label().Hold {
			if v := rec.CircuitVerdict(store.Now()); v.Reason == policy.Held {
				s.Holds = append(s.Holds, Hold{c.Label().Upstream, engine.EndOf(v.Wait)})
			}
			continue
		}
		d := r.dependency(c, rec)
		d.FallbackTiers = tiers[c.Key()]
		s.Dependencies = append(s.Dependencies, d)
		for _, a := range watch.AlarmsOf(c) {
			s.Alarms = append(s.Alarms, Alarm(a))
		}
	}
	if err := store.Problem(); err != nil {
		s.Warning, s.Alarms = err.Error(), append(s.Alarms, Alarm(watch.UnusableState(err)))
	}
	slices.SortFunc(s.Dependencies, func(a, b DependencyStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Account, b.Account))
	})
	slices.SortFunc(s.Holds, func(a, b Hold) int { return cmp.Compare(a.Pattern, b.Pattern) })
	slices.SortFunc(s.Alarms, func(a, b Alarm) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Text, b.Text)) })
	return s
}

// statusReader holds the histories that one Status is made from.
type statusReader struct {
	store state.Store
	now   policy.Instant
	// recent is the dependencies' last five minutes, for rates and advice.
	recent *watch.History
	// cells is the dependencies' history over the span, and tables that of the agents
	// and tiers. Both are nil if the span is all time.
	cells, tables *watch.History
}

func newStatusReader(s state.Store, span watch.Span) *statusReader {
	r := &statusReader{store: s, now: s.Now()}
	r.recent = watch.ReadHistory(s, state.MinuteLog, r.now.Add(-watch.RateWindow), 0)
	if span.Last > 0 {
		log, from := state.MinuteLog, max(r.now.Add(-span.Last), 0)
		if 0 < span.Step && span.Step < time.Minute {
			log = state.RecentLog
		}
		r.cells = watch.ReadHistory(s, log, from, span.Step)
		r.tables = watch.ReadHistory(s, state.TableLog, from, 0)
	}
	return r
}

func (r *statusReader) dependency(c state.Cell, rec *record.Record) DependencyStatus {
	now, l := r.store.Now(), c.Label()
	view, idle := rec.View(now), rec.Idle(now)
	view.Limits = append(view.Limits, engine.SharedLimits(r.store, l, rec.Group(now))...)
	s := DependencyStatus{
		Name: l.Name(), Upstream: l.Upstream, Model: l.Model, Account: watch.AccountOf(l),
		Circuit: view.State.String(), RetryAt: engine.EndOf(view.Verdict.Wait),
		InFlight: view.InFlight, Waiting: view.Waiting, Limits: []LimitStatus{},
	}
	if view.Verdict.Reason != policy.Admitted {
		s.Reason = view.Verdict.Reason.String()
	}
	if v := &view.Verdict; v.Reason == policy.Quota && !v.Futile {
		s.ResetAt = engine.EndOf(v.AtLeast)
	}
	if !rec.Unused() {
		s.LastUsed = time.Now().Add(-idle).Round(time.Second)
	}

	totals := watch.TotalsOf(c, &view)
	recent := r.recent.Finish(c, totals, view.State, now, idle)
	s.Rates, s.Advice = ratesOf(recent), (*Advice)(watch.Advise(recent, view.Limits))
	for _, limit := range view.Limits {
		s.Limits = append(s.Limits, limitStatus(limit, recent, idle))
	}
	if r.cells != nil {
		span := r.cells.Finish(c, totals, view.State, now, idle)
		totals, s.Rates, s.History = &span.Totals, ratesOf(span), convertAll(span.Points, publicPoint)
		if s.Advice == nil && !rec.Unused() {
			// Learned limits are forgotten when they go unused, so this takes them
			// as they were at the last call.
			s.Advice = (*Advice)(watch.Advise(span, rec.View(now.Add(-idle)).Limits))
		}
	}
	s.Figures = figuresOf(totals)
	return s
}

// rowTotals returns what was added to the row of an agent or a tier within the span.
func (r *statusReader) rowTotals(row state.CounterSet) *watch.Totals {
	totals := watch.TotalsOf(row, &policy.View{})
	if r.tables == nil {
		return totals
	}
	return &r.tables.Finish(row, totals, policy.Closed, r.now, 0).Totals
}

func (r *statusReader) agents() []AgentStatus {
	all := []AgentStatus{}
	for _, row := range r.store.CounterSets(state.Agents) {
		if t := r.rowTotals(row); t[watch.TableCalls] > 0 {
			all = append(all, AgentStatus{
				Name: row.Name(), Calls: t[watch.TableCalls], InputTokens: t[state.InputTokens], OutputTokens: t[state.OutputTokens],
				CachedTokens: t[state.CachedTokens], WaitedSeconds: float64(t[state.WaitedMicroseconds]) / 1e6, LastSeen: watch.TimeOf(row.Used()),
			})
		}
	}
	// Sort by whole minutes, so that busy agents do not keep changing places.
	idle := func(a AgentStatus) time.Duration { return watch.TimeOf(r.now).Sub(a.LastSeen).Truncate(time.Minute) }
	slices.SortFunc(all, func(a, b AgentStatus) int { return cmp.Or(cmp.Compare(idle(a), idle(b)), cmp.Compare(a.Name, b.Name)) })
	return all
}

// fallbackTiers returns each dependency's FallbackTiers, by the key of its cell.
func (r *statusReader) fallbackTiers() map[uint64]map[string]uint64 {
	all := map[uint64]map[string]uint64{}
	for _, row := range r.store.CounterSets(state.Tiers) {
		calls := r.rowTotals(row)[watch.TableCalls]
		if key, tier, ok := watch.ParseTierRow(row.Name()); ok && calls > 0 {
			if all[key] == nil {
				all[key] = map[string]uint64{}
			}
			all[key][tier] = calls
		}
	}
	return all
}

func limitStatus(l policy.Limit, recent *watch.Interval, idle time.Duration) LimitStatus {
	// Use covers only the time in use. Averaging in the idle time since then makes
	// the share fall once calls stop.
	used := recent.Use(l) * recent.Active.Seconds() / max(recent.Active+idle, watch.MinActive).Seconds()
	// An inferred rate has no bucket whose level could be known.
	if l.Limit > 0 && (l.Source != policy.Inferred || l.Burst == 0) {
		used = max(used, 1-l.Remaining/l.Limit)
	}
	return LimitStatus{
		Text: watch.DescribeLimit(l), Unit: l.Unit.String(), Source: l.Source.String(),
		Limit: l.Limit, Remaining: l.Remaining, PerSeconds: l.Per.Seconds(), Used: min(used, 1),
	}
}

func figuresOf(t *watch.Totals) Figures {
	f := Figures{
		Counts: Counts(t.Counts()), HalfOpenSeconds: t.Duration(state.HalfOpenMicroseconds).Seconds(),
		CallOutcomes: map[string]uint64{}, AttemptOutcomes: map[string]uint64{},
		Latency: histogramOf(t, state.Latencies, state.LatencyMicroseconds),
		Wait:    histogramOf(t, state.Waits, state.WaitedMicroseconds),
	}
	add := func(to map[string]uint64, name string, c state.Counter) {
		if t[c] > 0 {
			to[name] += t[c]
		}
	}
	add(f.CallOutcomes, watch.OutcomeRefused, state.Refused)
	add(f.CallOutcomes, watch.OutcomeFallback, state.Fallbacks)
	add(f.CallOutcomes, OK.String(), state.FastSuccesses)
	add(f.AttemptOutcomes, OK.String(), state.FastSuccesses)
	for o := range policy.Outcome(policy.Outcomes) {
		add(f.CallOutcomes, o.String(), state.Calls(o))
		add(f.AttemptOutcomes, o.String(), state.Attempts(o))
	}
	return f
}

func ratesOf(in *watch.Interval) Rates {
	c, minutes := in.Counts(), max(in.Active.Minutes(), 1)
	return Rates{
		CallsPerMinute: float64(c.Calls) / minutes, ErrorsPerMinute: float64(c.Errors) / minutes,
		TripsPerMinute: float64(c.Trips) / minutes, ErrorRate: watch.Share(c.Errors, c.Attempts),
	}
}

func publicPoint(p watch.Point) Point {
	return Point{Time: p.Time, Counts: Counts(p.Counts), ErrorRate: watch.Share(p.Errors, p.Attempts), Demand: p.Demand()}
}

// histogramOf returns the histogram whose first bucket and whose sum are these counters.
func histogramOf(t *watch.Totals, first, microseconds state.Counter) Histogram {
	h := Histogram{Seconds: t.Duration(microseconds).Seconds()}
	h.Buckets, h.Count = t.Histogram(first)
	h.Median, h.P95 = h.quantile(0.5), h.quantile(0.95)
	return h
}

// quantile takes the durations in each bucket to be spread evenly over it.
func (h *Histogram) quantile(q float64) float64 {
	rank, low := q*float64(h.Count), 0.0
	for i, high := range watch.Bounds {
		n := float64(h.Buckets[i])
		if rank <= n {
			return low + (high-low)*rank/max(n, 1)
		}
		rank, low = rank-n, high
	}
	return low
}

// convertAll converts each element of from. Only a nil slice gives a nil one.
func convertAll[From, To any](from []From, convert func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i := range from {
		to[i] = convert(from[i])
	}
	return to
}
