package engine

import (
	"errors"
	"strings"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
	"github.com/weir/weir/internal/words"
)

// describeChange returns the kind and text of the event for a change to r's circuit.
// Both are empty if it neither tripped nor recovered.
func describeChange(change record.Change, p *policy.Policy, r *record.Record, now policy.Instant) (watch.Kind, string) {
	switch change {
	case record.Tripped:
		return watch.Trip, "tripped: " + r.Circuit.TripReason(&p.Breaker, r.Time(now))
	case record.Recovered:
		return watch.Recovery, "recovered after " + words.Duration(r.View(now).Lasted) + ": a canary succeeded"
	}
	return "", ""
}

// updateCircuit applies change to the record of c from outside any call. If that
// opens or closes the circuit, it records an event that gives why as the reason.
func (e *Engine) updateCircuit(c state.Cell, why string, change func(*record.Record, policy.Instant)) {
	replica := e.replica(c)
	if c.Label().Hold {
		replica.Update(change)
		return
	}
	r, now := replica.Read()
	view := r.View(now)
	watch.SampleCell(c, &view)

	var wasOpen, isOpen bool
	replica.Update(func(r *record.Record, now policy.Instant) {
		wasOpen = r.CircuitVerdict(now).Reason.Open()
		change(r, now)
		isOpen = r.CircuitVerdict(now).Reason.Open()
	})
	if isOpen && !wasOpen {
		e.monitor.Load().Record(watch.NewEvent(c.Label(), watch.Trip, "tripped: "+why))
	} else if wasOpen && !isOpen {
		e.monitor.Load().Record(watch.NewEvent(c.Label(), watch.Recovery, "recovered: "+why))
	}
}

// recordFallback records the event for a call that left its first tier. answered is
// the tier that served it, or nil if none did.
func (c *chain) recordFallback(answered *tierState) {
	first := c.tiers[0].run
	e, text := first.dep.engine, "had no tier that could answer"
	var tier string
	if answered != nil {
		tier, text = answered.Name, "fell back to "+answered.Name
		e.tiers.sampled(watch.TierRow(first.dep.cell, tier)).Add(watch.TableCalls, 1)
	}
	var skipped []watch.Skip
	var reasons []string
	for i := range c.tiers {
		if s := &c.tiers[i]; s.prepared && s != answered {
			skipped = append(skipped, watch.Skip{Tier: s.Name, Reason: s.whyNot()})
			reasons = append(reasons, s.Name+": "+s.whyNot())
		}
	}
	event := watch.NewEvent(first.dep.cell.Label(), watch.Fallback, text+" ("+strings.Join(reasons, "; ")+")")
	event.Agent, event.Tier, event.Skipped = first.caller.Agent, tier, skipped
	e.monitor.Load().Record(event)
}

// whyNot says why s did not answer. It is for the shared log, so unlike a TierFailure
// it never quotes the tier, whose words may quote the request.
func (s *tierState) whyNot() string {
	refusal, refused := errors.AsType[*Refusal](refusalIn(s.err))
	switch {
	case s.run == nil && s.Send != nil:
		return "it has no answer"
	case refused:
		return refusal.explainInEvent(s.run.report.Attempts)
	case s.err != nil:
		return s.err.Error() // weir's own words
	case s.run.last.Timeout:
		return "it timed out"
	}
	return strings.ReplaceAll(s.run.last.Outcome.String(), "_", " ") + withStatus(s.run.last.Status)
}
