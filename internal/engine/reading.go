package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// reading is one look at the store, from which a Status is made.
type reading struct {
	store  state.Store
	now    policy.Instant
	recent *watch.History
	// cells and books are the histories of the span, or nil for all time.
	cells, books *watch.History
}

func newReading(s state.Store, span Span) *reading {
	r := &reading{store: s, now: s.Now()}
	r.recent = watch.ReadHistory(s, state.MinuteLog, r.now.Add(-watch.Recent), 0)
	if span.Last > 0 {
		log, from := state.MinuteLog, max(r.now.Add(-span.Last), 0)
		if 0 < span.Step && span.Step < time.Minute {
			log = state.MomentLog
		}
		r.cells = watch.ReadHistory(s, log, from, span.Step)
		r.books = watch.ReadHistory(s, state.BookLog, from, 0)
	}
	return r
}

func (r *reading) describe(c state.Cell, record *record.Record) DependencyStatus {
	now, l := r.store.Now(), c.Label()
	view, idle := record.View(now), record.Idle(now)
	s := DependencyStatus{
		Name: l.Name(), Upstream: l.Upstream, Model: l.Model, Account: watch.AccountOf(l),
		Circuit: view.State.String(), RetryAt: after(view.Verdict.Wait),
		InFlight: view.InFlight, Waiting: view.Waiting, Limits: []LimitStatus{},
	}
	if view.Verdict.Reason != policy.Admitted {
		s.Reason = view.Verdict.Reason.String()
	}
	if v := &view.Verdict; v.Reason == policy.Quota && !v.Futile {
		s.ResetAt = after(v.AtLeast)
	}
	if !record.Unused() {
		s.LastUsed = time.Now().Add(-idle).Round(time.Second)
	}

	totals := watch.TotalsOf(c, &view)
	recent := r.recent.Close(c, totals, view.State, now, idle)
	s.Rates, s.Advice = recent.Rates(), watch.Advise(recent, view.Limits)
	for _, limit := range view.Limits {
		s.Limits = append(s.Limits, limitStatus(limit, recent, idle))
	}
	if r.cells != nil {
		span := r.cells.Close(c, totals, view.State, now, idle)
		totals, s.Rates, s.History = &span.Totals, span.Rates(), span.Points
		if s.Advice == nil && !record.Unused() {
			// Limits that go unused fade, so they are taken as they last stood.
			s.Advice = watch.Advise(span, record.View(now.Add(-idle)).Limits)
		}
	}
	s.Figures = totals.Figures()
	return s
}

func limitStatus(l policy.Limit, recent *watch.Stretch, idle time.Duration) LimitStatus {
	used := recent.Use(l) * recent.Active.Seconds() / max(recent.Active+idle, watch.Settling).Seconds()
	// An inferred rate has no bucket whose level could be known.
	if l.Limit > 0 && (l.Source != policy.Inferred || l.Burst == 0) {
		used = max(used, 1-l.Remaining/l.Limit)
	}
	return LimitStatus{watch.DescribeLimit(l), l.Unit.String(), l.Source.String(), l.Limit, l.Remaining, l.Per.Seconds(), min(used, 1)}
}

// totals returns what was added to a ledger of a book within the span.
func (r *reading) totals(l state.Ledger) *watch.Totals {
	totals := watch.TotalsOf(l, &policy.View{})
	if r.books == nil {
		return totals
	}
	return &r.books.Close(l, totals, policy.Closed, r.now, 0).Totals
}

func (r *reading) agents() []AgentStatus {
	all := []AgentStatus{}
	for _, l := range r.store.Ledgers(state.Agents) {
		if t := r.totals(l); t[watch.Calls] > 0 {
			all = append(all, AgentStatus{
				Name: l.Name(), Calls: t[watch.Calls], InputTokens: t[state.InputTokens], OutputTokens: t[state.OutputTokens],
				WaitedSeconds: float64(t[state.WaitedMicroseconds]) / 1e6, LastSeen: watch.TimeOf(l.Used()),
			})
		}
	}
	// To the minute, so that those at work do not keep changing places.
	idle := func(a AgentStatus) time.Duration { return watch.TimeOf(r.now).Sub(a.LastSeen).Truncate(time.Minute) }
	slices.SortFunc(all, func(a, b AgentStatus) int { return cmp.Or(cmp.Compare(idle(a), idle(b)), cmp.Compare(a.Name, b.Name)) })
	return all
}

// A tier's ledger is named by the key of the cell that it answered for, and then
// by its own name.
const keyDigits = 16

func tierLedger(cell state.Cell, tier string) string {
	return fmt.Sprintf("%0*x%s", keyDigits, cell.Key(), tier)
}

// tiers returns the calls that each tier answered, by the key of their cell.
func (r *reading) tiers() map[uint64]map[string]uint64 {
	all := map[uint64]map[string]uint64{}
	for _, l := range r.store.Ledgers(state.Tiers) {
		name, calls := l.Name(), r.totals(l)[watch.Calls]
		split := min(keyDigits, len(name))
		if key, err := strconv.ParseUint(name[:split], 16, 64); err == nil && calls > 0 {
			if all[key] == nil {
				all[key] = map[string]uint64{}
			}
			all[key][name[split:]] = calls
		}
	}
	return all
}
