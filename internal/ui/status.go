package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/words"
)

const noCalls = `No calls yet. Dependencies appear here once an agent has called them:

  weir run -- CMD    run an agent behind weir
  weir drill         watch a simulated swarm, with no key
`

// Status returns st as it stands at now, laid out for the screen.
func (s Screen) Status(st engine.Status, now time.Time) string {
	names := labels(st.Dependencies)
	var heading string
	if !st.Since.IsZero() {
		heading = s.paint(cell{"Since " + clock(st.Since, now) + ", " + since(st.Since, now) + " ago", bold}) + "\n"
	}
	parts := []string{
		heading,
		s.alarms(st.Alarms, now),
		cmp.Or(figuresTable(st.Dependencies, names, now).render(s), noCalls),
		s.historyTable(&st, names).render(s),
		troubleTable(st, names, now).render(s),
		limitsTable(st.Dependencies, names).render(s),
		s.remarks(st.Dependencies, names),
		waitingTable(st.Waiting, now).render(s),
		s.agents(st.Agents, now),
		s.latestEvents(st.Events, now),
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

// labels names each dependency, with its account if another has the same name.
func labels(deps []engine.DependencyStatus) []string {
	uses := make(map[string]int)
	for _, d := range deps {
		uses[d.Name]++
	}
	names := make([]string, len(deps))
	for i, d := range deps {
		if names[i] = d.Name; uses[d.Name] > 1 && d.Account != "" {
			names[i] += " (" + d.Account + ")"
		}
	}
	return names
}

func figuresTable(deps []engine.DependencyStatus, names []string, now time.Time) *table {
	t := &table{columns: []column{
		{title: "DEPENDENCY"}, {title: "CIRCUIT"},
		{"CALLS", true, 0}, {"FAILED", true, 0}, {"ERRORS", true, 1}, {"RETRIES", true, 3}, {"TRIPS", true, 4},
		{"IN FLIGHT", true, 6}, {"LATENCY", true, 5}, {"WAITED", true, 2}, {"TIME OPEN", true, 8}, {"LAST USED", true, 7},
	}}
	for i, d := range deps {
		lastUsed := none
		if !d.LastUsed.IsZero() {
			lastUsed = cell{text: since(d.LastUsed, now) + " ago"}
		}
		t.add(cell{text: names[i]}, circuit(&d),
			count(d.Calls, plain), count(d.FailedCalls, red), count(d.Errors, plain), count(d.Retries, plain), count(d.Trips, plain),
			count(d.InFlight, plain), elapsed(d.Latency.Mean()), elapsed(d.WaitedSeconds), elapsed(d.OpenSeconds), lastUsed)
	}
	return t
}

func circuit(d *engine.DependencyStatus) cell {
	return cell{d.Circuit, map[string]style{"closed": green, "half-open": yellow, "open": red}[d.Circuit]}
}

// troubleTable says why calls are not leaving: for each dependency with a
// reason, and for each hold.
func troubleTable(st engine.Status, names []string, now time.Time) *table {
	t := &table{columns: []column{{title: "PAUSED"}, {title: "WAITING FOR"}, {title: "UNTIL"}}}
	for i, d := range st.Dependencies {
		if d.Reason != "" && d.Reason != policy.Held.String() {
			t.add(cell{text: names[i]}, cell{text: d.Reason}, until(cmp.Or(d.ResetAt, d.RetryAt), now))
		}
	}
	for _, h := range st.Holds {
		end := cell{text: "weir reset"}
		if !h.Until.IsZero() {
			end = until(h.Until, now)
		}
		t.add(cell{text: h.Pattern}, cell{text: policy.Held.String()}, end)
	}
	return t
}

func limitsTable(deps []engine.DependencyStatus, names []string) *table {
	t := &table{columns: []column{
		{title: "DEPENDENCY"}, {title: "LIMIT"}, {title: "USED", spare: 2}, {title: "LEFT", figure: true}, {title: "SOURCE", spare: 1},
	}}
	for i, d := range deps {
		name := names[i]
		for _, l := range d.Limits {
			t.add(cell{text: name}, cell{text: l.Text}, gauge(l), cell{text: words.Amount(max(0, l.Remaining))}, cell{l.Source, dim})
			name = ""
		}
	}
	return t
}

func gauge(l engine.LimitStatus) cell {
	const steps = 10
	if l.Limit <= 0 {
		return none
	}
	used := min(max(int(steps*l.Used+0.5), 0), steps)
	bar := cell{strings.Repeat("█", used) + strings.Repeat("░", steps-used), green}
	if used >= steps-1 {
		bar.style = yellow
	}
	return bar
}

func waitingTable(waiting []engine.Waiting, now time.Time) *table {
	t := &table{columns: []column{
		{title: "AGENT"}, {"CALLS", true, 2}, {title: "ON"}, {title: "WAITING FOR"}, {"SO FAR", true, 1}, {title: "UNTIL"},
	}}
	for _, w := range waiting {
		t.add(cell{text: w.Agent}, count(w.Calls, plain), cell{text: w.Dependency}, cell{w.Reason, yellow},
			cell{text: since(w.Since, now)}, until(w.Until, now))
	}
	return t
}

// none stands where there is nothing to report.
var none = cell{"-", dim}

func count[N int | uint64](n N, s style) cell {
	if n == 0 {
		s = dim
	}
	return cell{fmt.Sprint(n), s}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func elapsed(s float64) cell {
	if seconds(s) < time.Millisecond {
		return none
	}
	return cell{text: words.Duration(seconds(s))}
}

func since(t, now time.Time) string { return words.Duration(max(0, now.Sub(t)).Round(time.Second)) }

func until(t, now time.Time) cell {
	if !t.After(now) {
		return none
	}
	return cell{text: FutureTime(t, now)}
}

// FutureTime writes a time to come, by the clock and as a wait: 14:05:30 (in 1m30s).
func FutureTime(t, now time.Time) string {
	layout := time.TimeOnly
	if t.Sub(now) > 12*time.Hour {
		layout = "Jan 2 15:04"
	}
	return t.In(now.Location()).Format(layout) + " (in " + words.Duration(t.Sub(now)) + ")"
}
