package weir

import (
	"time"

	"github.com/weir/weir/internal/watch"
)

// Status describes every dependency and agent, over all processes and all time.
func (w *Weir) Status() Status { return readStatus(w.engine(), watch.Span{}) }

// StatusSince is Status with the figures of the last d alone, from a whole minute
// on, and with their history by the minute. About a day is kept.
func (w *Weir) StatusSince(d time.Duration) Status {
	return readStatus(w.engine(), watch.Span{Last: max(d, 1), Step: time.Minute})
}

// Status is the whole swarm at one moment. Its JSON form is that of
// "weir status --json".
type Status struct {
	// Time is when it was read.
	Time time.Time `json:"time"`
	// Since is when the figures begin. Zero means that they cover all time.
	Since time.Time `json:"since,omitzero"`
	// Alarms lists those that are raised, oldest first.
	Alarms []Alarm `json:"alarms"`
	// Dependencies lists every dependency that the state knows, by name.
	Dependencies []DependencyStatus `json:"dependencies"`
	// Agents lists those that have made calls, the most recently seen first.
	Agents []AgentStatus `json:"agents"`
	// Waiting says who is waiting, longest first. Each process reports only its
	// dozen or so longest waits.
	Waiting []Waiting `json:"waiting"`
	// Holds lists the trips by hand that are in force.
	Holds []Hold `json:"holds"`
	// Events is the last 40 events after Since, and the last fallback, oldest
	// first. It is empty if the figures cover all time.
	Events []Event `json:"events,omitempty"`
	// Warning says why the state is not shared, if it is not.
	Warning string `json:"warning,omitempty"`
}

// DependencyStatus is one dependency's circuit, figures and limits, over all
// processes past and present.
type DependencyStatus struct {
	// Name is Upstream, and then a slash and Model if there is one.
	Name string `json:"name"`
	// Upstream is the upstream's name, or the name given to [Weir.Dependency].
	Upstream string `json:"upstream"`
	// Model is the model, or the tool of an MCP server. It may be empty.
	Model string `json:"model,omitempty"`
	// Account is a short hash that tells apart dependencies of the same name. It
	// gives no credential away.
	Account string `json:"account,omitempty"`
	// Circuit is "closed", "open" or "half-open".
	Circuit string `json:"circuit"`
	// Reason is what all calls are waiting for, if anything.
	Reason string `json:"reason,omitempty"`
	// RetryAt is the earliest that the next call can leave, if that is known.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// ResetAt is when a spent quota returns, if the dependency has said.
	ResetAt time.Time `json:"reset_at,omitzero"`

	// Figures covers the time from [Status.Since] on.
	Figures
	// Rates covers the same time, or the last five minutes if that is all time.
	Rates
	// FallbackTiers counts the Fallbacks by the tier that answered.
	FallbackTiers map[string]uint64 `json:"fallback_tiers,omitempty"`

	// InFlight counts the attempts that have left and not yet ended.
	InFlight int `json:"in_flight"`
	// Waiting counts the calls that are queueing for a turn.
	Waiting int `json:"waiting"`
	// Limits lists the limits in force.
	Limits []LimitStatus `json:"limits"`
	// LastUsed is when it was last called. Zero means never.
	LastUsed time.Time `json:"last_used,omitzero"`
	// Advice is based on the last five minutes, or failing that on the time from
	// [Status.Since] on. It is nil if there is nothing to say.
	Advice *Advice `json:"advice,omitempty"`
	// History has a point for each minute from [Status.Since] on in which something
	// happened. It is empty if the figures cover all time.
	History []Point `json:"history,omitempty"`
}

// Counts is the main figures of a dependency over some time.
type Counts struct {
	// Calls counts the calls that have ended.
	Calls uint64 `json:"calls"`
	// FailedCalls counts those that got no answer, through no fault of the caller's.
	FailedCalls uint64 `json:"failed_calls"`
	// Attempts counts the sends that have ended. A call may make several, or none.
	Attempts uint64 `json:"attempts"`
	// Errors counts the attempts that were throttled, unavailable, failed or spent,
	// whether or not a retry rescued the call.
	Errors uint64 `json:"errors"`
	// Throttles counts the attempts that were throttled.
	Throttles uint64 `json:"throttles"`
	// Retries counts the attempts after each call's first.
	Retries uint64 `json:"retries"`
	// Hedges counts those of them that were second copies of a stream that seemed to hang.
	Hedges uint64 `json:"hedges"`
	// Trips counts the times that the circuit opened.
	Trips uint64 `json:"trips"`
	// Fallbacks counts the calls that another tier answered.
	Fallbacks uint64 `json:"fallbacks"`

	// InputTokens counts the input tokens that replies reported.
	InputTokens uint64 `json:"input_tokens"`
	// CachedTokens counts those of them that were read from the provider's prompt cache.
	CachedTokens uint64 `json:"cached_tokens"`
	// OutputTokens counts the output tokens that replies reported.
	OutputTokens uint64 `json:"output_tokens"`
	// OpenSeconds is the time for which the circuit was not closed.
	OpenSeconds float64 `json:"open_seconds"`
	// WaitedSeconds is the time that calls spent queueing and backing off.
	WaitedSeconds float64 `json:"waited_seconds"`
}

// Add adds d to c.
func (c *Counts) Add(d *Counts) { (*watch.Counts)(c).Add((*watch.Counts)(d)) }

// Figures is all the figures of a dependency over some time.
type Figures struct {
	// Counts is the main ones.
	Counts
	// HalfOpenSeconds is the part of OpenSeconds in which a canary could leave.
	HalfOpenSeconds float64 `json:"half_open_seconds"`
	// CallOutcomes counts calls by the name of their last attempt's [Outcome], or as
	// "refused" by weir, or as answered by a "fallback". It holds no zeros.
	CallOutcomes map[string]uint64 `json:"call_outcomes"`
	// AttemptOutcomes counts attempts by the name of their [Outcome]. It holds no zeros.
	AttemptOutcomes map[string]uint64 `json:"attempt_outcomes"`
	// Latency covers successful attempts, up to their last byte.
	Latency Histogram `json:"latency"`
	// Wait covers the calls that waited at all.
	Wait Histogram `json:"wait"`
}

// Rates is how fast things happened to a dependency while it was in use. Less than
// a minute's use counts as a minute, so that a few quick calls do not give a high rate.
type Rates struct {
	// CallsPerMinute is the rate of [Counts.Calls].
	CallsPerMinute float64 `json:"calls_per_minute"`
	// ErrorsPerMinute is the rate of [Counts.Errors].
	ErrorsPerMinute float64 `json:"errors_per_minute"`
	// TripsPerMinute is the rate of [Counts.Trips].
	TripsPerMinute float64 `json:"trips_per_minute"`
	// ErrorRate is errors as a share of attempts, from 0 to 1.
	ErrorRate float64 `json:"error_rate"`
}

// Histogram sums up some durations.
type Histogram struct {
	// Count is how many there were.
	Count uint64 `json:"count"`
	// Seconds is their sum.
	Seconds float64 `json:"sum_seconds"`
	// Median is in seconds, and is estimated from the buckets.
	Median float64 `json:"p50_seconds"`
	// P95 is the 95th percentile, estimated in the same way.
	P95 float64 `json:"p95_seconds"`
	// Buckets counts the durations by size, each in one bucket. The upper bounds
	// are 5, 25, 50, 100, 250 and 500 ms, and then 1, 2.5, 5, 10, 20, 40, 60, 120
	// and 300 seconds. The last bucket has none.
	Buckets [16]uint64 `json:"-"`
}

// Mean returns the average in seconds, or zero if there is nothing to average.
func (h *Histogram) Mean() float64 { return h.Seconds / float64(max(h.Count, 1)) }

// Point is one minute of a dependency's history.
type Point struct {
	// Time is when the minute began.
	Time time.Time `json:"time"`
	// Counts is what happened in it.
	Counts
	// ErrorRate is Errors as a share of Attempts.
	ErrorRate float64 `json:"error_rate"`
	// Demand estimates the calls that would have been served if none had had to wait.
	Demand float64 `json:"demand"`
}

// Advice says which limit holds agents back, and about how many it sustains. An
// agent that makes several calls at once counts as several.
type Advice struct {
	// Text is the advice in words.
	Text string `json:"text"`
	// Limit is the one that holds agents back, or would first, if it is known.
	Limit string `json:"limit,omitempty"`
	// WaitingShare is how much of their time agents spent waiting, from 0 to 1.
	WaitingShare float64 `json:"waiting_share"`
	// Agents is how many there were on average, or zero if unknown.
	Agents int `json:"agents"`
	// Sustains is about how many the limit keeps at work, or zero if unknown.
	Sustains int `json:"sustains"`
	// Allowance is the calls a minute that can be served, or zero if unknown.
	Allowance float64 `json:"allowance_per_minute"`
	// Crowded says that fewer agents would get as much done.
	Crowded bool `json:"crowded"`
}

// LimitStatus is one limit in force.
type LimitStatus struct {
	// Text is the limit in words, like "500 requests/min".
	Text string `json:"text"`
	// Unit is what it counts, such as "requests" or "input_tokens".
	Unit string `json:"unit"`
	// Source is how weir knows it: "configured", "announced" or "inferred".
	Source string `json:"source"`
	// Limit is the allowance in each period.
	Limit float64 `json:"limit"`
	// Remaining is what is left of it now. It is negative if more has been taken.
	Remaining float64 `json:"remaining"`
	// PerSeconds is the period. Zero means that the limit is on calls at once.
	PerSeconds float64 `json:"per_seconds,omitempty"`
	// Used is the share in use: what is missing from the allowance now, or what
	// was taken of it in the last five minutes, whichever is more.
	Used float64 `json:"used"`
}

// AgentStatus is what one agent has done, on all dependencies.
type AgentStatus struct {
	// Name is as in [Caller.Agent].
	Name string `json:"name"`
	// Calls counts its calls. One that tried several tiers counts once.
	Calls uint64 `json:"calls"`
	// InputTokens counts the input tokens that its replies reported.
	InputTokens uint64 `json:"input_tokens"`
	// CachedTokens counts those of them that were read from a provider's prompt cache.
	CachedTokens uint64 `json:"cached_tokens"`
	// OutputTokens counts the output tokens that its replies reported.
	OutputTokens uint64 `json:"output_tokens"`
	// WaitedSeconds is the time that its calls spent queueing and backing off.
	WaitedSeconds float64 `json:"waited_seconds"`
	// LastSeen is about when it last made a call.
	LastSeen time.Time `json:"last_seen"`
}

// Waiting is the calls of one agent that wait for one thing.
type Waiting struct {
	// Agent is whose calls they are.
	Agent string `json:"agent"`
	// Dependency is the name of what they are calling.
	Dependency string `json:"dependency"`
	// Reason completes the words "waiting for", as in "an outage to end".
	Reason string `json:"reason"`
	// Calls is how many there are.
	Calls int `json:"calls"`
	// Since is when the one that has waited longest began to wait.
	Since time.Time `json:"since"`
	// Until is the earliest that its wait can end. Zero means unknown.
	Until time.Time `json:"until,omitzero"`
}

// Hold is a [Weir.Trip] that is still in force.
type Hold struct {
	// Pattern is the one that was given to Trip.
	Pattern string `json:"pattern"`
	// Until is when it ends. Zero means that it lasts until [Weir.Reset].
	Until time.Time `json:"until,omitzero"`
}
