package watch

import (
	"cmp"
	"errors"
	"net/url"
	"time"

	"github.com/weir/weir/internal/policy"
)

// Alarms says when a person is needed, and how to reach one. Spent credit and an
// unusable state always raise an alarm. All alarms go to the event log.
type Alarms struct {
	// OpenFor is how long a circuit may stay open. Zero means three minutes, and
	// Forever no alarm.
	OpenFor time.Duration
	// Trips is how many trips of one circuit in 15 minutes raise an alarm. Zero
	// means five, and Off no alarm.
	Trips int
	// ErrorRate is the share of five minutes' attempts, or calls, whose failure
	// raises an alarm. Zero means 0.25, and Off no alarm.
	ErrorRate float64
	// FallbackRate is the share of five minutes' calls whose falling back raises
	// an alarm. Zero means 0.25, and Off no alarm.
	FallbackRate float64

	// Webhook is a URL to which each alarm and all-clear is posted as JSON.
	Webhook string
	// Command is a program and its arguments. It is run for each alarm and
	// all-clear, and gets the same JSON as its input.
	Command []string
}

// WithDefaults returns a with its zero thresholds filled in.
func (a Alarms) WithDefaults() Alarms {
	a.OpenFor, a.Trips = cmp.Or(a.OpenFor, 3*time.Minute), cmp.Or(a.Trips, 5)
	a.ErrorRate, a.FallbackRate = cmp.Or(a.ErrorRate, 0.25), cmp.Or(a.FallbackRate, 0.25)
	return a
}

// thresholds is the same for all Alarms that judge alike.
func (a Alarms) thresholds() string { return digest(a.OpenFor, a.Trips, a.ErrorRate, a.FallbackRate) }

// Validate reports a setting that makes no sense. It never quotes the webhook.
func (a *Alarms) Validate() error {
	isShare := func(s float64) bool { return s >= 0 && s <= 1 || s == policy.Off }
	u, err := url.Parse(a.Webhook)
	switch {
	case a.OpenFor < 0 || a.Trips < 0:
		return errors.New("neither OpenFor nor Trips may be negative")
	case !isShare(a.ErrorRate) || !isShare(a.FallbackRate):
		return errors.New("each of ErrorRate and FallbackRate must be from 0 to 1, or Off")
	case a.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return errors.New("the Webhook is not an http or https URL")
	case len(a.Command) > 0 && a.Command[0] == "":
		return errors.New("the Command names no program")
	}
	return nil
}
