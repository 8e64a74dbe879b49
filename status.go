package weir

import (
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/watch"
)

// Status describes every dependency and agent, over all processes and all time.
func (w *Weir) Status() Status { return w.engine().Status() }

// StatusSince is Status with the figures of the last d alone, from a whole minute
// on, and with their history by the minute. About a day is kept.
func (w *Weir) StatusSince(d time.Duration) Status {
	return w.engine().StatusOver(engine.Span{Last: max(d, 1), Step: time.Minute})
}

// Events returns the events of all processes that the shared log still holds,
// oldest first. [Options.OnEvent] gets them as they come.
func (w *Weir) Events() []Event { return watch.Follow(w.engine().Store(), 0).Next() }

// What [Weir.Status] returns. Their JSON form is that of "weir status --json".
type (
	// Status is the whole swarm at one moment.
	Status = engine.Status
	// DependencyStatus is one dependency's circuit, figures and limits.
	DependencyStatus = engine.DependencyStatus
	// Figures is a dependency's Counts, outcomes, latency and waits.
	Figures = watch.Figures
	// Counts is a dependency's calls, errors, retries, trips, fallbacks and tokens.
	Counts = watch.Counts
	// Rates is a dependency's calls, errors and trips a minute.
	Rates = watch.Rates
	// Histogram sums up some durations.
	Histogram = watch.Histogram
	// Point is one minute of a dependency's history.
	Point = watch.Point
	// Advice says which limit binds, and about how many agents it sustains.
	Advice = watch.Advice
	// LimitStatus is one limit in force: configured, announced or inferred.
	LimitStatus = engine.LimitStatus
	// AgentStatus is one agent's calls, tokens and time waited.
	AgentStatus = engine.AgentStatus
	// Waiting is the calls of one agent that wait for one thing.
	Waiting = engine.Waiting
	// Hold is a [Weir.Trip] that is still in force.
	Hold = engine.Hold
	// Alarm is one that has been raised and not yet cleared.
	Alarm = watch.Alarm
)

// Alarms holds the thresholds of alarms, and a Webhook or a Command to send them
// to. Each alarm is sent once, and once more when it clears, however many
// processes share the state and the destination.
type Alarms = watch.Alarms

type (
	// Event is a trip, a recovery, a fallback, an alarm or an all-clear, and why it
	// happened. Its JSON form is that of "weir events --json".
	Event = watch.Event
	// EventKind is which of those an Event is.
	EventKind = watch.Kind
	// Skip is why a tier did not answer a call that fell back.
	Skip = watch.Skip
)

// The kinds of Event.
const (
	EventTrip     = watch.Trip
	EventRecovery = watch.Recovery
	EventFallback = watch.Fallback
	EventAlarm    = watch.Raised
	EventAllClear = watch.Cleared
)
