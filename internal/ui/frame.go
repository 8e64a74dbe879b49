package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/words"
)

// Frame is one screenful of weir top.
type Frame struct {
	Screen
	Height int
	Overview
	// Selected is the index of the dependency that is shown in detail.
	Selected int
}

// Render returns at most Height lines, none wider than the screen. The parts take
// their lines in order of importance, and one that does not fit is left out.
func (f *Frame) Render() string {
	head := slices.Concat([]string{f.headline()}, f.cut(linesOf(f.alarms(f.Alarms, f.Time)), 3))
	if len(f.Dependencies) == 0 {
		return f.fit(slices.Concat(head, []string{""}, linesOf(noCalls)))
	}
	room := f.Height - len(head) - 1
	// take gives lines as much of the remaining room as they need, after a blank
	// line. It gives them none if fewer than least of them would fit.
	take := func(lines []string, least int) []string {
		if len(lines) == 0 || room-1 < min(least, len(lines)) {
			return nil
		}
		lines = f.cut(lines, room-1)
		room -= len(lines) + 1
		return append([]string{""}, lines...)
	}
	list := take(f.list(max(room/3, 2)), 2)
	detail := f.detail(&f.Dependencies[f.Selected], min(max((room-9)/3, 1), 6))
	detail = take(detail, len(detail))
	waiting := take(f.cut(linesOf(waitingTable(f.Waiting, f.Time).render(f.Screen)), max(room/2, 3)), 3)
	events := linesOf(f.Events(f.Overview.Events, f.Time))
	slices.Reverse(events)
	return f.fit(slices.Concat(head, list, detail, waiting, take(events[:max(min(len(events), room-1), 0)], 1)))
}

func linesOf(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// cut returns at most n lines, the last of which counts those left out.
func (s Screen) cut(lines []string, n int) []string {
	if len(lines) <= n {
		return lines
	}
	return append(lines[:n-1:n-1], s.paint(cell{fmt.Sprintf("and %d more", len(lines)-n+1), dim}))
}

// fit pads or cuts lines to the size of the screen, and puts the help on the last
// line.
func (f *Frame) fit(lines []string) string {
	screen := make([]string, max(f.Height-1, 0), f.Height+1)
	copy(screen, lines)
	var spans []string
	for i, span := range Spans {
		name := cell{" " + words.Duration(span.Last) + " ", dim}
		if i == f.Span {
			name = cell{"[" + words.Duration(span.Last) + "]", bold}
		}
		spans = append(spans, f.paint(name))
	}
	screen = append(screen, strings.Join(spans, "")+f.paint(cell{"   ←→ time   ↑↓ dependency   q quit", dim}))
	for i, line := range screen {
		screen[i] = ansi.Truncate(line, f.Width, "…")
	}
	return strings.Join(screen, "\n")
}

func (f *Frame) headline() string {
	moods := map[string]style{"ok": green, "busy": yellow, "down": red}
	left := f.paint(cell{"weir", bold}) + "  " + f.paint(cell{Safe(f.Headline), moods[f.Mood]})
	right := fmt.Sprintf("%d in flight · %d waiting · %s", f.InFlight, f.Queued, clock(f.Time, f.Time))
	if space := f.Width - ansi.StringWidth(left+right); space >= gap {
		return left + strings.Repeat(" ", space) + f.paint(cell{right, dim})
	}
	return left
}

// list returns a heading, and a page of dependencies that holds the selected one.
func (f *Frame) list(rows int) []string {
	first := f.Selected / rows * rows
	page := f.Dependencies[first:min(first+rows, len(f.Dependencies))]
	title := "  DEPENDENCY"
	if len(page) < len(f.Dependencies) {
		title += fmt.Sprintf(" %d/%d", f.Selected+1, len(f.Dependencies))
	}
	t := &table{columns: []column{
		{title: title}, {title: "CIRCUIT"}, {title: "LAST " + words.Duration(Spans[f.Span].Last), dropOrder: 3},
		{"CALLS", true, 0}, {"ERRORS", true, 1}, {"FALLBACKS", true, 5}, {"WAITING", true, 2}, {"LATENCY", true, 6}, {title: "LIMIT USED", dropOrder: 4},
	}}
	for i := range page {
		d, name := &page[i], cell{text: "  " + page[i].Name}
		if first+i == f.Selected {
			name = cell{"› " + d.Name, bold}
		}
		used := none
		if len(d.Limits) > 0 {
			used = gauge(slices.MaxFunc(d.Limits, func(a, b weir.LimitStatus) int { return cmp.Compare(a.Used, b.Used) }))
		}
		t.add(name, circuit(d), cell{f.sparkline(f.series(d, min(max(f.Width/7, 10), 30))), prestyled},
			count(d.Calls, plain), count(d.Errors, plain), count(d.Fallbacks, magenta), count(d.Waiting, yellow), elapsed(d.Latency.Mean()), used)
	}
	return linesOf(t.render(f.Screen))
}

func (f *Frame) series(d *weir.DependencyStatus, columns int) series {
	return newSeries(d.History, f.Since, f.Time, Spans[f.Span].Step, columns)
}

// detail shows one dependency's circuit, demand and errors on one axis of time.
func (f *Frame) detail(d *weir.DependencyStatus, demandRows int) []string {
	const labelWidth, noteWidth = 9, 24
	columns := f.Width - labelWidth
	if columns > 2*noteWidth {
		columns -= noteWidth
	}
	data, title := f.series(d, columns), f.paint(cell{Safe(d.Name), bold})
	if d.Reason != "" {
		title += f.paint(cell{"  waiting for " + d.Reason, yellow})
	}
	if d.ResetAt.After(f.Time) {
		title += f.paint(cell{"; due back in " + since(f.Time, d.ResetAt), yellow})
	} else if d.RetryAt.After(f.Time) {
		title += f.paint(cell{"; next try in " + since(f.Time, d.RetryAt), yellow})
	}
	lines := []string{title}
	row := func(label, chart, note string) {
		if columns == f.Width-labelWidth {
			note = ""
		}
		lines = append(lines, f.paint(cell{fmt.Sprintf("%-*s", labelWidth, label), dim})+chart+f.paint(cell{note, dim}))
	}

	row("circuit", f.circuitLine(data), fmt.Sprintf("  %s, open %s", words.Count(d.Trips, "trip"), words.Duration(seconds(d.OpenSeconds))))
	var allowance float64
	if d.Advice != nil {
		allowance = d.Advice.Allowance
	}
	charts, top, limitRow := f.demandLines(data, allowance, demandRows)
	labels, notes := make([]string, demandRows), make([]string, demandRows)
	labels[0], labels[demandRows-1], notes[0] = "demand", "served", "  "+words.Amount(top)+"/min"
	if limitRow >= 0 {
		notes[limitRow] = "  limit " + words.Amount(allowance) + "/min"
	}
	for i, chart := range charts {
		row(labels[i], chart, notes[i])
	}
	row("errors", f.problemLine(data), "  "+words.Percent(d.ErrorRate)+" of attempts")
	if len(d.FallbackTiers) > 0 {
		lines = append(lines, f.paint(cell{"fallback ", dim})+Safe(tiers(d)))
	}
	if d.Advice != nil {
		lines = append(lines, linesOf(f.wrap(d.Advice.Text))...)
	}
	return lines
}

// tiers lists the tiers that have answered for d, the busiest first.
func tiers(d *weir.DependencyStatus) string {
	names := slices.SortedFunc(maps.Keys(d.FallbackTiers), func(a, b string) int {
		return cmp.Or(cmp.Compare(d.FallbackTiers[b], d.FallbackTiers[a]), cmp.Compare(a, b))
	})
	for i, name := range names {
		if names[i] += " once"; d.FallbackTiers[name] > 1 {
			names[i] = fmt.Sprintf("%s %d times", name, d.FallbackTiers[name])
		}
	}
	return strings.Join(names, ", ")
}
