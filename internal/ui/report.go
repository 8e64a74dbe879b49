package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/watch"
	"github.com/weir/weir/internal/words"
)

// How much of a long list the status shows. Its JSON has it all.
const agentsShown, eventsShown = 10, 20

func (s Screen) alarms(alarms []watch.Alarm, now time.Time) string {
	var out strings.Builder
	for _, a := range alarms {
		out.WriteString(s.paint(cell{"ALARM  " + Safe(a.Text), red}))
		if !a.Since.IsZero() {
			out.WriteString(s.paint(cell{" (raised " + since(a.Since, now) + " ago)", dim}))
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// wrap returns text as lines that fit the screen.
func (s Screen) wrap(text string) string { return ansi.Wrap(Safe(text), s.Width, "") + "\n" }

// remarks says in sentences what the tables cannot.
func (s Screen) remarks(deps []engine.DependencyStatus, names []string) string {
	var out strings.Builder
	for i := range deps {
		d := &deps[i]
		if len(d.FallbackTiers) > 0 {
			out.WriteString(s.wrap(names[i] + " fell back to " + tiers(d) + "."))
		}
		if d.Advice != nil {
			out.WriteString(s.wrap(names[i] + ": " + d.Advice.Text))
		}
	}
	return out.String()
}

// historyTable shows when each dependency was busy, failing or open.
func (s Screen) historyTable(st *engine.Status, names []string) *table {
	columns := 48
	if s.Width > 0 {
		columns = min(columns, s.Width/2)
	}
	title := fmt.Sprintf("%-*snow", columns-len("now"), clock(st.Since, st.Time))
	t := &table{columns: []column{{title: "DEPENDENCY"}, {title: title}, {"CALLS/MIN", true, 2}, {"ERROR RATE", true, 1}}}
	for i, d := range st.Dependencies {
		if len(d.History) > 0 {
			t.add(cell{text: names[i]}, cell{s.sparkline(newSeries(d.History, st.Since, st.Time, time.Minute, columns)), drawn},
				cell{text: words.Amount(d.CallsPerMinute)}, cell{text: words.Percent(d.ErrorRate)})
		}
	}
	return t
}

func (s Screen) agents(agents []engine.AgentStatus, now time.Time) string {
	t := &table{columns: []column{
		{title: "AGENT"}, {"CALLS", true, 0}, {"TOKENS IN", true, 1}, {"TOKENS OUT", true, 2}, {"WAITED", true, 0}, {"LAST SEEN", true, 3},
	}}
	for _, a := range agents {
		t.add(cell{text: a.Name}, count(a.Calls, plain), cell{text: words.Amount(float64(a.InputTokens))},
			cell{text: words.Amount(float64(a.OutputTokens))}, elapsed(a.WaitedSeconds), cell{text: since(a.LastSeen, now) + " ago"})
	}
	return textOf(s.cut(linesOf(t.render(s)), 1+agentsShown+1))
}

func (s Screen) latestEvents(events []watch.Event, now time.Time) string {
	lines := linesOf(s.Events(events, now))
	if len(lines) > eventsShown {
		lines = append([]string{s.paint(cell{"weir events lists the earlier ones", dim})}, lines[len(lines)-eventsShown:]...)
	}
	return textOf(lines)
}

func textOf(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}
