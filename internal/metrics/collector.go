package metrics

import (
	"math"
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
)

// collector is one scrape.
type collector struct {
	reporting, unusable bool
	status              engine.Status
}

// Gather implements prometheus.Gatherer. A registry would check and sort every
// series again, which takes most of a large scrape.
func (c *collector) Gather() ([]*dto.MetricFamily, error) {
	s := sheet{families: map[string]*family{}}
	s.gauge("weir_reporting", "1 if this gateway gives the swarm's figures. Only one on a state does at a time, unless asked for /metrics?all.", flag(c.reporting))
	s.gauge("weir_state_unusable", "1 if this gateway cannot use the shared state, and keeps its own.", flag(c.unusable))
	byName := map[[2]string]labels{}
	for i := range c.status.Dependencies {
		d := &c.status.Dependencies[i]
		s.about = labels{"upstream", d.Upstream, "model", d.Model}
		byName[[2]string{d.Name, d.Account}] = s.about
		s.counters(d)
		s.gauges(d)
	}
	for _, a := range c.status.Alarms {
		if s.about = byName[[2]string{a.Dependency, a.Account}]; s.about != nil {
			s.worst("weir_alarm", "1 for each alarm that stands.", 1, "alarm", a.Name)
		}
	}
	return s.sorted(), nil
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
