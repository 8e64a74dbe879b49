package ui

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
	"github.com/weir/weir/internal/words"
)

// Spans is the times that the live views can cover, shortest first.
var Spans = [...]engine.Span{
	{Last: 2 * time.Minute, Step: watch.Moment},
	{Last: time.Hour, Step: time.Minute},
	{Last: 12 * time.Hour, Step: 10 * time.Minute},
	{Last: 24 * time.Hour, Step: 20 * time.Minute},
}

// Overview is what both live views show: a Status with its dependencies in order
// of urgency, each under a name of its own.
type Overview struct {
	engine.Status
	// Span is an index of Spans.
	Span int `json:"span"`
	// Headline says how things stand, and Mood is ok, busy or down.
	Headline string `json:"headline"`
	Mood     string `json:"mood"`
	// The rest are sums over all dependencies.
	Total    watch.Counts `json:"total"`
	InFlight int          `json:"in_flight"`
	Queued   int          `json:"queued"`
}

// Look returns the Overview of one of Spans. Any other index means the shortest
// that reaches back to the last call.
func Look(e *engine.Engine, span int) Overview {
	chosen := 0 <= span && span < len(Spans)
	if !chosen {
		span = 0
	}
	st := e.StatusOver(Spans[span])
	if !chosen && len(st.Dependencies) > 0 {
		last := slices.MaxFunc(st.Dependencies, func(a, b engine.DependencyStatus) int { return a.LastUsed.Compare(b.LastUsed) })
		if i := slices.IndexFunc(Spans[:], func(s engine.Span) bool { return st.Time.Sub(last.LastUsed) < s.Last }); i > 0 {
			span, st = i, e.StatusOver(Spans[i])
		}
	}
	return NewOverview(st, span)
}

// NewOverview returns the Overview of st, which it takes over.
func NewOverview(st engine.Status, span int) Overview {
	o := Overview{Status: st, Span: span}
	var down, crowded []string
	for i, name := range labels(st.Dependencies) {
		d := &o.Dependencies[i]
		d.Name = name
		o.Total.Add(&d.Counts)
		o.InFlight, o.Queued = o.InFlight+d.InFlight, o.Queued+d.Waiting
		if d.Circuit != policy.Closed.String() {
			down = append(down, name)
		} else if d.Advice != nil && d.Advice.Crowded && d.Waiting > 0 {
			crowded = append(crowded, name)
		}
	}
	slices.SortStableFunc(o.Dependencies, func(a, b engine.DependencyStatus) int { return cmp.Compare(urgency(&b), urgency(&a)) })

	switch {
	case len(down) > 0:
		o.Mood, o.Headline = "down", subject(down)+" down"
	case len(st.Alarms) > 0:
		o.Mood, o.Headline = "down", words.Count(len(st.Alarms), "alarm")
	case len(crowded) > 0:
		o.Mood, o.Headline = "busy", subject(crowded)+" at the limit"
	case len(st.Dependencies) == 0:
		o.Mood, o.Headline = "ok", "No calls yet"
	default:
		o.Mood, o.Headline = "ok", "All is well"
	}
	return o
}

func subject(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return fmt.Sprint(len(names), " dependencies are")
}

// urgency has few grades, so that dependencies seldom change places.
func urgency(d *engine.DependencyStatus) int {
	switch {
	case d.Circuit != policy.Closed.String():
		return 3
	case d.Errors > 0 || d.Fallbacks > 0 || d.Advice != nil && d.Advice.Crowded:
		return 2
	case d.Calls > 0 || d.InFlight > 0:
		return 1
	}
	return 0
}
