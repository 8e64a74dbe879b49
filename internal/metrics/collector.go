package metrics

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
)

// status adds the series of every dependency.
func (s *sheet) status(status engine.Status) {
	alarms := map[[2]string][]string{}
	for _, a := range status.Alarms {
		of := [2]string{a.Dependency, a.Account}
		alarms[of] = append(alarms[of], a.Name)
	}
	dependencies := make([]*engine.DependencyStatus, len(status.Dependencies))
	for i := range dependencies {
		dependencies[i] = &status.Dependencies[i]
	}
	slices.SortFunc(dependencies, func(a, b *engine.DependencyStatus) int {
		return cmp.Or(cmp.Compare(a.Upstream, b.Upstream), cmp.Compare(a.Model, b.Model))
	})
	for _, d := range dependencies {
		s.about("upstream", d.Upstream, "model", d.Model)
		s.counters(d)
		s.gauges(d)
		for _, name := range alarms[[2]string{d.Name, d.Account}] {
			s.worst("weir_alarm", "1 for each alarm that stands.", 1, "alarm", name)
		}
	}
}

func (s *sheet) counters(d *engine.DependencyStatus) {
	// Zeros are given too, since rate() misses a series' first rise from nothing.
	const calls = "Calls that have ended: by their last attempt's outcome, or refused by weir, or answered by a fallback."
	for o := range policy.Outcome(policy.Outcomes) {
		s.counter("weir_calls_total", calls, float64(d.CallOutcomes[o.String()]), "outcome", o.String())
		s.counter("weir_attempts_total", "Attempts that have ended.", float64(d.AttemptOutcomes[o.String()]), "outcome", o.String())
	}
	for _, o := range []string{watch.Refused, watch.FellBack} {
		s.counter("weir_calls_total", calls, float64(d.CallOutcomes[o]), "outcome", o)
	}
	s.counter("weir_retries_total", "Attempts after a call's first.", float64(d.Retries))
	s.counter("weir_circuit_trips_total", "Times that the circuit has opened.", float64(d.Trips))
	s.counter("weir_circuit_open_seconds_total", "Time for which the circuit has been open or half-open.", d.OpenSeconds)
	s.counter("weir_circuit_half_open_seconds_total", "Time for which the circuit has been half-open.", d.HalfOpenSeconds)
	s.counter("weir_fallbacks_total", "Calls that another tier answered.", float64(d.Fallbacks))
	for tier, n := range d.FallbackTiers {
		s.counter("weir_tier_answers_total", "Calls that another tier answered, by that tier.", float64(n), "tier", tier)
	}
	const tokens = "Tokens that replies reported."
	s.counter("weir_tokens_total", tokens, float64(d.InputTokens), "direction", "input")
	s.counter("weir_tokens_total", tokens, float64(d.OutputTokens), "direction", "output")

	wait := d.Wait
	wait.Buckets[0] += d.Calls - min(d.Calls, wait.Count) // those that did not wait
	s.histogram("weir_wait_seconds", "Time that each call spent queueing and backing off.", &wait)
	s.histogram("weir_latency_seconds", "Time that successful attempts took, to their last byte.", &d.Latency)
}

func (s *sheet) gauges(d *engine.DependencyStatus) {
	severity := slices.Index([]string{policy.Closed.String(), policy.HalfOpen.String(), policy.Open.String()}, d.Circuit)
	s.worst("weir_circuit_state", "0 if the circuit is closed, 1 if half-open, 2 if open.", float64(severity))
	s.gauge("weir_waiting_calls", "Calls that are queueing for a turn.", float64(d.Waiting))
	s.gauge("weir_in_flight_attempts", "Attempts that have left and not ended.", float64(d.InFlight))
	for _, l := range d.Limits {
		which := labels{"unit", l.Unit, "source", l.Source, "per_seconds", period(l)}
		s.gauge("weir_limit", "The allowance in each period, or at once if that is 0.", l.Limit, which...)
		s.worst("weir_limit_used_ratio", "The share of the allowance in use.", l.Used, which...)
	}
	if a := d.Advice; a != nil {
		s.worst("weir_waiting_ratio", "The share of their time that agents spent waiting, over five minutes.", a.WaitingShare)
		if a.Sustains > 0 {
			s.gauge("weir_sustainable_agents", "About how many agents the allowance keeps at work.", float64(a.Sustains))
		}
	}
}

// period writes l's period as a label. One that weir has worked out wavers, so it is
// rounded to keep its series, though never to 0, which means at once.
func period(l engine.LimitStatus) string {
	seconds := l.PerSeconds
	if l.Source != policy.Configured.String() && seconds >= 1 {
		seconds = math.Round(seconds)
	}
	return strconv.FormatFloat(seconds, 'f', -1, 64)
}

func flag(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
