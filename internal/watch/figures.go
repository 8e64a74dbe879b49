package watch

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// Counts is the main figures of a dependency over some time.
type Counts struct {
	// Calls is those that have ended, and FailedCalls those among them that got
	// no answer, through no fault of the caller's.
	Calls       uint64 `json:"calls"`
	FailedCalls uint64 `json:"failed_calls"`
	// Errors is the attempts that were throttled, unavailable, failed or spent,
	// whether or not a retry rescued the call.
	Attempts  uint64 `json:"attempts"`
	Errors    uint64 `json:"errors"`
	Throttles uint64 `json:"throttles"`
	Retries   uint64 `json:"retries"`
	Trips     uint64 `json:"trips"`
	// Fallbacks is the calls that another tier answered.
	Fallbacks uint64 `json:"fallbacks"`

	InputTokens  uint64 `json:"input_tokens"`
	OutputTokens uint64 `json:"output_tokens"`
	// OpenSeconds is the time for which the circuit was not closed.
	OpenSeconds   float64 `json:"open_seconds"`
	WaitedSeconds float64 `json:"waited_seconds"`
}

// Add adds d to c.
func (c *Counts) Add(d *Counts) {
	c.Calls += d.Calls
	c.FailedCalls += d.FailedCalls
	c.Attempts += d.Attempts
	c.Errors += d.Errors
	c.Throttles += d.Throttles
	c.Retries += d.Retries
	c.Trips += d.Trips
	c.Fallbacks += d.Fallbacks
	c.InputTokens += d.InputTokens
	c.OutputTokens += d.OutputTokens
	c.OpenSeconds += d.OpenSeconds
	c.WaitedSeconds += d.WaitedSeconds
}

// Figures is all the figures of a dependency over some time.
type Figures struct {
	Counts
	// HalfOpenSeconds is the part of OpenSeconds in which a canary could leave.
	HalfOpenSeconds float64 `json:"half_open_seconds"`
	// CallOutcomes counts calls by the outcome of their last attempt, or as
	// "refused" by weir or answered by a "fallback". Neither map holds zeros.
	CallOutcomes    map[string]uint64 `json:"call_outcomes"`
	AttemptOutcomes map[string]uint64 `json:"attempt_outcomes"`
	// Latency covers successful attempts, up to their last byte.
	Latency Histogram `json:"latency"`
	// Wait covers the calls that waited at all.
	Wait Histogram `json:"wait"`
}

// Figures names what t holds.
func (t *Totals) Figures() Figures {
	f := Figures{
		Counts: t.counts(), HalfOpenSeconds: t.time(halfOpenMicroseconds).Seconds(),
		CallOutcomes: map[string]uint64{}, AttemptOutcomes: map[string]uint64{},
		Latency: t.histogram(state.Latencies, state.LatencyMicroseconds),
		Wait:    t.histogram(state.Waits, state.WaitedMicroseconds),
	}
	f.OpenSeconds = t.time(openMicroseconds).Seconds()
	add := func(to map[string]uint64, name string, c state.Counter) {
		if t[c] > 0 {
			to[name] += t[c]
		}
	}
	add(f.CallOutcomes, Refused, state.Refused)
	add(f.CallOutcomes, FellBack, state.Fallbacks)
	add(f.CallOutcomes, policy.OK.String(), state.Bypassed)
	add(f.AttemptOutcomes, policy.OK.String(), state.Bypassed)
	for o := range policy.Outcome(policy.Outcomes) {
		add(f.CallOutcomes, o.String(), state.Calls(o))
		add(f.AttemptOutcomes, o.String(), state.Attempts(o))
	}
	return f
}

// The ways in which a call can end, besides an attempt's outcome.
const (
	Refused  = "refused"
	FellBack = "fallback"
)

// Bounds is the upper bound, in seconds, of each bucket of a Histogram but the last.
var Bounds = [state.Buckets - 1]float64{0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 60, 120, 300}

// Observe counts d in the histogram of l that begins at first, and in its sum.
func Observe(l state.Ledger, first, microseconds state.Counter, d time.Duration) {
	bucket, _ := slices.BinarySearch(Bounds[:], d.Seconds())
	l.Add(first+state.Counter(bucket), 1)
	l.Add(microseconds, uint64(max(d.Microseconds(), 0)))
}

// Histogram sums up some durations.
type Histogram struct {
	Count   uint64  `json:"count"`
	Seconds float64 `json:"sum_seconds"`
	// Median and P95 are estimated from the buckets.
	Median  float64               `json:"p50_seconds"`
	P95     float64               `json:"p95_seconds"`
	Buckets [state.Buckets]uint64 `json:"-"`
}

func (t *Totals) histogram(first, microseconds state.Counter) Histogram {
	h := Histogram{Seconds: t.time(microseconds).Seconds(), Buckets: [state.Buckets]uint64(t[first:])}
	for _, n := range h.Buckets {
		h.Count += n
	}
	h.Median, h.P95 = h.quantile(0.5), h.quantile(0.95)
	return h
}

// Mean returns the average in seconds, or zero if there is nothing to average.
func (h *Histogram) Mean() float64 { return h.Seconds / float64(max(h.Count, 1)) }

// quantile takes durations to be spread evenly within each bucket.
func (h *Histogram) quantile(q float64) float64 {
	rank, low := q*float64(h.Count), 0.0
	for i, high := range Bounds {
		n := float64(h.Buckets[i])
		if rank <= n {
			return low + (high-low)*rank/max(n, 1)
		}
		rank, low = rank-n, high
	}
	return low
}
