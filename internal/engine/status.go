package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// Status is the whole swarm at one moment.
type Status struct {
	Time time.Time `json:"time"`
	// Since is when the figures begin. Zero means that they cover all time.
	Since        time.Time          `json:"since,omitzero"`
	Alarms       []watch.Alarm      `json:"alarms"`
	Dependencies []DependencyStatus `json:"dependencies"`
	// Agents lists those that have made calls, the latest first.
	Agents []AgentStatus `json:"agents"`
	// Waiting names who waits. A process names its longest dozen or so.
	Waiting []Waiting `json:"waiting"`
	Holds   []Hold    `json:"holds"`
	// Events is the last few since Since, if that is set, oldest first.
	Events []watch.Event `json:"events,omitempty"`
	// Warning says why the state is not shared, if it is not.
	Warning string `json:"warning,omitempty"`
}

// DependencyStatus is one dependency, over all processes past and present.
type DependencyStatus struct {
	// Name is Upstream, and then a slash and Model if there is one.
	Name     string `json:"name"`
	Upstream string `json:"upstream"`
	Model    string `json:"model,omitempty"`
	// Account tells apart dependencies of one name. It gives no credential away.
	Account string `json:"account,omitempty"`
	// Circuit is closed, open or half-open.
	Circuit string `json:"circuit"`
	// Reason is what all calls are waiting for, if anything, and RetryAt the
	// earliest that the next can leave, if that is known.
	Reason  string    `json:"reason,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
	// ResetAt is when a spent quota returns, if the dependency has said.
	ResetAt time.Time `json:"reset_at,omitzero"`

	watch.Figures
	// Rates covers the last five minutes, if the figures cover all time.
	watch.Rates
	// FallbackTiers counts the Fallbacks by the tier that answered.
	FallbackTiers map[string]uint64 `json:"fallback_tiers,omitempty"`

	InFlight int           `json:"in_flight"`
	Waiting  int           `json:"waiting"`
	Limits   []LimitStatus `json:"limits"`
	LastUsed time.Time     `json:"last_used,omitzero"`
	// Advice is on the last five minutes, or failing that on the time since Since.
	Advice *watch.Advice `json:"advice,omitempty"`
	// History is the steps since Since in which something happened.
	History []watch.Point `json:"history,omitempty"`
}

// LimitStatus is one limit in force.
type LimitStatus struct {
	// Text is the limit in words, like "500 requests/min".
	Text string `json:"text"`
	Unit string `json:"unit"`
	// Source is configured, announced or inferred.
	Source    string  `json:"source"`
	Limit     float64 `json:"limit"`
	Remaining float64 `json:"remaining"`
	// PerSeconds is the period of the limit. Zero means at any one time.
	PerSeconds float64 `json:"per_seconds,omitempty"`
	// Used is the share in use: what is missing from the allowance now, or what
	// was taken of it in the last five minutes, whichever is more.
	Used float64 `json:"used"`
}

// AgentStatus is what one agent has done, on all dependencies.
type AgentStatus struct {
	Name          string    `json:"name"`
	Calls         uint64    `json:"calls"`
	InputTokens   uint64    `json:"input_tokens"`
	OutputTokens  uint64    `json:"output_tokens"`
	WaitedSeconds float64   `json:"waited_seconds"`
	LastSeen      time.Time `json:"last_seen"`
}

// Hold is a trip by hand that is still in force.
type Hold struct {
	Pattern string `json:"pattern"`
	// Until is zero for a hold that lasts until it is reset.
	Until time.Time `json:"until,omitzero"`
}

// Span is the time that a Status covers. The zero Span is all time.
type Span struct {
	// Last is how far back it goes.
	Last time.Duration
	// Step is that of each dependency's History. Zero means none.
	Step time.Duration
}

// A Status names this many events at most, and the last fallback.
const eventsInStatus, fallbacksInStatus = 40, 1

// Status describes the swarm over all time.
func (e *Engine) Status() Status { return e.StatusOver(Span{}) }

// StatusOver describes the swarm with the figures of one span of time.
func (e *Engine) StatusOver(span Span) Status {
	r := newReading(e.store, span)
	s := Status{
		Time: watch.TimeOf(r.now), Alarms: []watch.Alarm{}, Dependencies: []DependencyStatus{},
		Agents: r.agents(), Waiting: e.waiting(), Holds: []Hold{},
	}
	if r.cells != nil {
		s.Since = watch.TimeOf(r.cells.From)
		s.Events = watch.Follow(e.store, r.cells.From).Latest(eventsInStatus, fallbacksInStatus)
	}
	tiers := r.tiers()
	for c, record := range watch.Records(e.store.Cells()) {
		if !c.Label().Hold {
			d := r.describe(c, record)
			d.FallbackTiers = tiers[c.Key()]
			s.Dependencies, s.Alarms = append(s.Dependencies, d), append(s.Alarms, watch.AlarmsOf(c)...)
		} else if v := record.CircuitVerdict(e.store.Now()); v.Reason == policy.Held {
			s.Holds = append(s.Holds, Hold{c.Label().Upstream, after(v.Wait)})
		}
	}
	if err := e.store.Problem(); err != nil {
		s.Warning, s.Alarms = err.Error(), append(s.Alarms, watch.StateAlarm(err))
	}
	slices.SortFunc(s.Dependencies, func(a, b DependencyStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Account, b.Account))
	})
	slices.SortFunc(s.Holds, func(a, b Hold) int { return cmp.Compare(a.Pattern, b.Pattern) })
	slices.SortFunc(s.Alarms, func(a, b watch.Alarm) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Text, b.Text)) })
	return s
}

// Store returns the shared state, for those that watch it.
func (e *Engine) Store() state.Store { return e.store }

// after returns the time when wait is over, or zero if there is no wait or no end.
func after(wait time.Duration) time.Time {
	if wait <= 0 || wait > policy.Forever/2 {
		return time.Time{}
	}
	return time.Now().Add(wait).Round(time.Millisecond)
}
