package watch

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/words"
)

// An agent goes round a cycle: it waits, its call is answered, and it thinks.
// By Little's law, an allowance of X calls a second keeps X times the unhindered
// cycle of agents at work. Any more only wait.

const (
	// leastForAdvice is the fewest successes from which anything is concluded.
	leastForAdvice = 10
	// From these shares of their time spent waiting, agents are held back at
	// all, and so much that all of the allowance must be in use.
	heldBack, saturated = 0.05, 0.25
	// binding is the share of a limit in use from which it explains waiting.
	binding = 0.75
	// bunching is the share of their time that agents may wait under an inferred
	// limit only because their calls come in bunches.
	bunching = 0.1
	// spare is the agents that it takes to make up for each call of a bunch that waits.
	spare = 0.7
	// unwell is the share of time open, or of attempts failed, from which
	// waiting says nothing about limits.
	unwell = 0.2
)

// Settling is how long calls must go on before their rate means anything.
const Settling = 10 * time.Second

// Advice is what a dependency's figures say of the size of the swarm. An agent
// that makes several calls at once counts as several.
type Advice struct {
	// Text says it all in plain words.
	Text string `json:"text"`
	// Limit is the one that binds, or would first, if it is known.
	Limit string `json:"limit,omitempty"`
	// WaitingShare is how much of their time agents spent waiting.
	WaitingShare float64 `json:"waiting_share"`
	// Agents is how many there were on average, and Sustains about how many the
	// allowance keeps at work. Each is zero if the figures do not tell.
	Agents   int `json:"agents"`
	Sustains int `json:"sustains"`
	// Allowance is the calls a minute that can be served, or zero if unknown.
	Allowance float64 `json:"allowance_per_minute"`
	// Crowded says that fewer agents would get as much done.
	Crowded bool `json:"crowded"`
}

// cycle returns the seconds that one call takes an agent who never waits.
func (t *Totals) cycle() float64 {
	latency := t.histogram(state.Latencies, state.LatencyMicroseconds)
	return latency.Mean() + t.time(state.ThinkingMicroseconds).Seconds()/float64(max(t.counts().Calls, 1))
}

// Use returns the share of l that s used on average, or zero if it cannot tell.
func (s *Stretch) Use(l policy.Limit) float64 {
	if l.Limit <= 0 || s.Active <= 0 {
		return 0
	}
	input := float64(s.Totals[state.InputTokens]) - float64(s.Totals[state.FreeTokens])
	output := float64(s.Totals[state.OutputTokens])
	var used float64
	switch l.Unit {
	case policy.Requests:
		used = float64(s.served())
	case policy.Tokens:
		used = input + output
	case policy.InputTokens:
		used = input
	case policy.OutputTokens:
		used = output
	case policy.InFlight:
		return s.time(state.LatencyMicroseconds).Seconds() / s.Active.Seconds() / l.Limit
	}
	return used / s.Active.Seconds() * l.Per.Seconds() / l.Limit
}

// Advise judges s under the limits in force. It returns nil if there is nothing
// to say: too few calls, or neither a limit nor any waiting.
func Advise(s *Stretch, limits []policy.Limit) *Advice {
	served, waited := float64(s.served()), s.time(state.WaitedMicroseconds).Seconds()
	work := served * s.cycle()
	if served < leastForAdvice || s.Active <= 0 || work <= 0 {
		return nil
	}
	a := &Advice{WaitingShare: waited / (waited + work)}
	nearest, use := s.nearest(limits, a.WaitingShare)
	if use > 0 {
		a.Limit = sourced(nearest)
	}
	perMinute := served / s.Active.Minutes()
	if use > 0 {
		a.Allowance = perMinute / use
	}
	waits := "Agents spend " + words.Percent(a.WaitingShare) + " of their time waiting"

	switch {
	case a.WaitingShare < heldBack && (use == 0 || s.Active < Settling || s.unwell()):
		return nil
	case a.WaitingShare >= heldBack && s.unwell():
		a.Text = waits + ", while it is down or failing. Fewer agents would not cure that."
		return a
	case a.WaitingShare < bunching && use == 0 && slices.ContainsFunc(limits, inferred):
		return nil
	case a.WaitingShare >= saturated && use < binding, use == 0:
		use, a.Limit = 1, drained(limits)
	case a.WaitingShare >= saturated:
		use = max(use, 1)
	}
	working := work / s.Active.Seconds()
	a.Allowance, a.Agents, a.Sustains = perMinute/use, whole(working/(1-a.WaitingShare)), whole(staffed(working/use, nearest.Burst))
	a.Crowded = a.WaitingShare >= heldBack && a.Agents > a.Sustains
	a.Text = a.explain(waits, use)
	return a
}

// nearest returns the limit that is most used, and the share of it that is, while
// agents spend a share of their time waiting.
func (s *Stretch) nearest(limits []policy.Limit, waiting float64) (nearest policy.Limit, use float64) {
	for _, l := range limits {
		u := s.Use(l)
		// An inferred limit is a guess. It counts only while it holds agents back,
		// and for little more, and no less, than has in fact been served.
		if inferred(l) && waiting < bunching {
			continue
		} else if inferred(l) {
			u = min(max(u, 1-bunching), 1)
		}
		if u > use {
			nearest, use = l, u
		}
	}
	return nearest, use
}

func inferred(l policy.Limit) bool { return l.Source == policy.Inferred }

// staffed returns the agents that it takes to keep busy of them at work. Their
// calls bunch up by about the square root of that number. A limit that takes only
// a smaller burst has the rest wait, and then goes unused for want of them.
func staffed(busy, burst float64) float64 {
	if burst == 0 {
		return busy
	}
	return busy + spare*max(math.Sqrt(busy)-(burst-1), 0)
}

func (s *Stretch) unwell() bool {
	// Throttles can open a circuit too, and those are a limit's doing.
	c := s.counts()
	limited := c.Throttles > c.Errors/2
	return share(s.faults(), c.Attempts) > unwell || !limited && s.time(openMicroseconds).Seconds() > unwell*s.Active.Seconds()
}

// drained names a limit that is used up though these agents took little of it,
// as when others share the account, or requests reserve more than they use.
func drained(limits []policy.Limit) string {
	for _, l := range limits {
		if l.Remaining < l.Limit/10 {
			return sourced(l)
		}
	}
	return ""
}

func (a *Advice) explain(waits string, use float64) string {
	sustains := "It sustains about " + words.Count(a.Sustains, "agent")
	switch {
	case a.WaitingShare < heldBack && use > 1:
		return fmt.Sprintf("Agents hardly wait yet, but are using %s faster than it refills. %s.", a.Limit, sustains)
	case a.WaitingShare < heldBack:
		return fmt.Sprintf("Agents hardly wait. The nearest limit is %s, %s in use. %s.", a.Limit, words.Percent(use), sustains)
	case a.Limit == "":
		waits += ", for a cap on calls at once or a limit that is not announced."
	default:
		waits += " for " + a.Limit + "."
	}
	if a.Crowded {
		return fmt.Sprintf("%s %s; you run about %d, and fewer would get as much done.", waits, sustains, a.Agents)
	}
	return waits + " " + sustains + "."
}

func whole(agents float64) int { return int(min(max(math.Round(agents), 1), 1e9)) }

func sourced(l policy.Limit) string { return DescribeLimit(l) + " (" + l.Source.String() + ")" }

// DescribeLimit writes l like "500 requests/min".
func DescribeLimit(l policy.Limit) string {
	text := words.Amount(l.Limit) + " " + strings.ReplaceAll(l.Unit.String(), "_", " ")
	if l.Per > 0 {
		text += "/" + words.Period(l.Per)
	}
	return text
}
