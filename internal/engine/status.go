package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// Status is the whole swarm at one moment.
type Status struct {
	Dependencies []DependencyStatus `json:"dependencies"`
	// Waiting names who waits. A process names its longest dozen or so.
	Waiting []Waiting `json:"waiting"`
	Holds   []Hold    `json:"holds"`
	// Warning says why the state is not shared, if it is not.
	Warning string `json:"warning,omitempty"`
}

// DependencyStatus is one dependency, over all processes past and present.
type DependencyStatus struct {
	Name string `json:"name"`
	// Account tells apart dependencies of one name. It gives no credential away.
	Account string `json:"account,omitempty"`
	// Circuit is closed, open or half-open.
	Circuit string `json:"circuit"`
	// Reason is what all calls are waiting for, if anything, and RetryAt the
	// earliest that the next can leave, if that is known.
	Reason  string    `json:"reason,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`

	// Calls is those that have ended, and FailedCalls those among them that got
	// no answer, through no fault of the caller's. Fallbacks is those among them
	// that another tier answered.
	Calls       uint64 `json:"calls"`
	FailedCalls uint64 `json:"failed_calls"`
	// Errors is the attempts that were throttled, unavailable, failed or spent,
	// whether or not a retry rescued the call.
	Attempts  uint64 `json:"attempts"`
	Errors    uint64 `json:"errors"`
	Throttles uint64 `json:"throttles"`
	Retries   uint64 `json:"retries"`
	Trips     uint64 `json:"trips"`
	Fallbacks uint64 `json:"fallbacks"`

	InputTokens   uint64  `json:"input_tokens"`
	OutputTokens  uint64  `json:"output_tokens"`
	OpenSeconds   float64 `json:"open_seconds"`
	WaitedSeconds float64 `json:"waited_seconds"`

	InFlight int           `json:"in_flight"`
	Waiting  int           `json:"waiting"`
	Limits   []LimitStatus `json:"limits"`
	LastUsed time.Time     `json:"last_used,omitzero"`
}

// LimitStatus is one limit in force.
type LimitStatus struct {
	Unit string `json:"unit"`
	// Source is configured, announced or inferred.
	Source    string  `json:"source"`
	Limit     float64 `json:"limit"`
	Remaining float64 `json:"remaining"`
	// PerSeconds is the period of the limit. Zero means at any one time.
	PerSeconds float64 `json:"per_seconds,omitempty"`
}

// Hold is a trip by hand that is still in force.
type Hold struct {
	Pattern string `json:"pattern"`
	// Until is zero for a hold that lasts until it is reset.
	Until time.Time `json:"until,omitzero"`
}

// Status reads the shared state.
func (e *Engine) Status() Status {
	s := Status{Dependencies: []DependencyStatus{}, Holds: []Hold{}, Waiting: e.waiting()}
	for _, c := range e.store.Cells() {
		r, now := e.replica(c).Read()
		if !c.Label().Hold {
			s.Dependencies = append(s.Dependencies, describe(c, r, now))
		} else if v := r.Circuit(now); v.Reason == policy.Held {
			s.Holds = append(s.Holds, Hold{c.Label().Upstream, after(v.Wait)})
		}
	}
	slices.SortFunc(s.Dependencies, func(a, b DependencyStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Account, b.Account))
	})
	slices.SortFunc(s.Holds, func(a, b Hold) int { return cmp.Compare(a.Pattern, b.Pattern) })
	if err := e.store.Problem(); err != nil {
		s.Warning = err.Error()
	}
	return s
}

// after returns the time when wait is over, or zero if there is no wait or no end.
func after(wait time.Duration) time.Time {
	if wait <= 0 || wait > policy.Forever/2 {
		return time.Time{}
	}
	return time.Now().Add(wait).Round(time.Millisecond)
}

func describe(c state.Cell, r *policy.Record, now policy.Instant) DependencyStatus {
	view, bypassed := r.View(now), c.Count(state.Bypassed)
	s := DependencyStatus{
		Name: c.Label().Name(), Circuit: view.State.String(), RetryAt: after(view.Verdict.Wait),
		Calls: bypassed + c.Count(state.Refused) + c.Count(state.Fallbacks), FailedCalls: c.Count(state.Refused), Attempts: bypassed,
		Throttles: c.Count(state.Attempts(policy.Throttled)),
		Retries:   c.Count(state.Retries), Trips: view.Trips, Fallbacks: c.Count(state.Fallbacks),
		InputTokens: c.Count(state.InputTokens), OutputTokens: c.Count(state.OutputTokens),
		OpenSeconds: view.OpenFor.Seconds(), WaitedSeconds: float64(c.Count(state.WaitedMicroseconds)) / 1e6,
		InFlight: view.InFlight, Waiting: view.Waiting, Limits: []LimitStatus{},
	}
	for o := range policy.Outcome(policy.Outcomes) {
		calls, attempts := c.Count(state.Calls(o)), c.Count(state.Attempts(o))
		s.Calls, s.Attempts = s.Calls+calls, s.Attempts+attempts
		if o.IsError() {
			s.FailedCalls, s.Errors = s.FailedCalls+calls, s.Errors+attempts
		}
	}
	if account := c.Label().Account; account != 0 {
		s.Account = fmt.Sprintf("%06x", account&0xffffff)
	}
	if view.Verdict.Reason != policy.Admitted {
		s.Reason = view.Verdict.Reason.String()
	}
	if !r.Unused() {
		s.LastUsed = time.Now().Add(-r.Idle(now)).Round(time.Second)
	}
	for _, l := range view.Limits {
		s.Limits = append(s.Limits, LimitStatus{l.Unit.String(), l.Source.String(), l.Limit, l.Remaining, l.Per.Seconds()})
	}
	return s
}
