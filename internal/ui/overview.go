package ui

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
	"github.com/weir/weir/internal/words"
)

// Spans is the times that the live views can cover, shortest first.
var Spans = [...]watch.Span{
	{Last: 2 * time.Minute, Step: watch.FineStep},
	{Last: time.Hour, Step: time.Minute},
	{Last: 12 * time.Hour, Step: 10 * time.Minute},
	{Last: 24 * time.Hour, Step: 20 * time.Minute},
}

// Overview is what weir top and the dashboard show: a Status whose dependencies are
// in order of urgency, and have unique names.
type Overview struct {
	weir.Status
	// Span is an index of Spans.
	Span int `json:"span"`
	// Headline says how things stand, and Mood is ok, busy or down.
	Headline string `json:"headline"`
	Mood     string `json:"mood"`
	// The rest are sums over all dependencies.
	Total    weir.Counts `json:"total"`
	InFlight int         `json:"in_flight"`
	Queued   int         `json:"queued"`
}

// ReadOverview returns the Overview of Spans[span]. An index out of range means the
// shortest span that reaches back to the last call.
func ReadOverview(w *weir.Weir, span int) Overview {
	valid := 0 <= span && span < len(Spans)
	if !valid {
		span = 0
	}
	st := engine.StatusOver(w, Spans[span])
	if !valid && len(st.Dependencies) > 0 {
		last := slices.MaxFunc(st.Dependencies, func(a, b weir.DependencyStatus) int { return a.LastUsed.Compare(b.LastUsed) })
		if i := slices.IndexFunc(Spans[:], func(s watch.Span) bool { return st.Time.Sub(last.LastUsed) < s.Last }); i > 0 {
			span, st = i, engine.StatusOver(w, Spans[i])
		}
	}
	return NewOverview(st, span)
}

// NewOverview returns the Overview of st. It renames and reorders the dependencies
// in place.
func NewOverview(st weir.Status, span int) Overview {
	o := Overview{Status: st, Span: span}
	var down, crowded []string
	for i, name := range uniqueNames(st.Dependencies) {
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
	slices.SortStableFunc(o.Dependencies, func(a, b weir.DependencyStatus) int { return cmp.Compare(urgency(&b), urgency(&a)) })

	switch {
	case len(down) > 0:
		o.Mood, o.Headline = "down", subjectAndVerb(down)+" down"
	case len(st.Alarms) > 0:
		o.Mood, o.Headline = "down", words.Count(len(st.Alarms), "alarm")
	case len(crowded) > 0:
		o.Mood, o.Headline = "busy", subjectAndVerb(crowded)+" at the limit"
	case len(st.Dependencies) == 0:
		o.Mood, o.Headline = "ok", "No calls yet"
	default:
		o.Mood, o.Headline = "ok", "All is well"
	}
	return o
}

func subjectAndVerb(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return fmt.Sprint(len(names), " dependencies are")
}

// urgency ranks a dependency, the most troubled highest. It has few grades, so that
// dependencies seldom change places on the screen.
func urgency(d *weir.DependencyStatus) int {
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
