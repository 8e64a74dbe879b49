package drill

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// A figure is one of a result's numbers, as people read it.
type figure struct {
	label string
	// text is empty where the figure does not apply.
	text func(Result) string
}

// figures lists what there is to say about a swarm.
func figures() []figure {
	return append([]figure{
		{"failed calls", func(r Result) string { return fmt.Sprintf("%d of %d", r.Failed, r.Calls) }},
		{"slowest call", func(r Result) string { return format("%.1f s", &r.Slowest, 1) }},
		{"allowance used", func(r Result) string { return format("%.1f%%", r.AllowanceUsed, 100) }},
		{"high-priority wait", func(r Result) string { return format("%.2f s", r.UrgentWait, 1) }},
		{"degraded answers that said so", func(r Result) string {
			if r.FellBack == nil || *r.FellBack == 0 {
				return ""
			}
			return fmt.Sprintf("%d of %d", r.Disclosed, *r.FellBack)
		}},
	}, providerFigures()...)
}

// providerFigures lists the figures that the provider measures by itself.
func providerFigures() []figure {
	return []figure{
		{"429s per 100 served", func(r Result) string { return format("%.1f", r.RefusedPer100, 1) }},
		{"calls to the dead provider", func(r Result) string { return formatCount(r.ReachedDead) }},
		{"served by the fallback", func(r Result) string { return formatCount(r.FellBack) }},
		{"time to recover", func(r Result) string { return format("%.1f s", r.Recovery, 1) }},
		{"time taken", func(r Result) string { return format("%.2f s", &r.Seconds, 1) }},
	}
}

func formatCount(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

func format(form string, value *float64, times float64) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(form, *value*times)
}

// WriteComparison writes results side by side, and why any calls failed.
func WriteComparison(w io.Writer, results []Result) error {
	if err := writeTable(w, figures(), results); err != nil {
		return err
	}
	gap := "\n"
	for _, r := range results {
		for _, cause := range slices.Sorted(maps.Keys(r.Errors)) {
			fmt.Fprintf(w, "%s%s: %d failed with %s\n", gap, r.Name, r.Errors[cause], cause)
			gap = ""
		}
	}
	return nil
}

// writeTable gives each result a column, and each figure that applies a row.
func writeTable(w io.Writer, rows []figure, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 4, ' ', 0)
	for _, f := range append([]figure{{"", func(r Result) string { return r.Name }}}, rows...) {
		row, applies := []string{f.label}, false
		for _, r := range results {
			text := f.text(r)
			row, applies = append(row, cmp.Or(text, "-")), applies || text != ""
		}
		if applies {
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
	}
	return table.Flush()
}

// PlainProgress returns a watcher for [Run] that writes a line for each trial
// every few seconds, as suits a pipe or a log.
func PlainProgress(w io.Writer) func([]Progress) {
	const every = 5 * time.Second
	next := every
	return func(trials []Progress) {
		if trials[0].Elapsed < next {
			return
		}
		next += every
		for _, p := range trials {
			fmt.Fprintf(w, "%3.0f s  %-12s  %s, provider %s\n", trials[0].Elapsed.Seconds(), p.Name, p.counts(), p.health())
		}
	}
}

// LiveProgress returns a watcher for [Run] that redraws a coloured bar for each
// trial on a terminal.
func LiveProgress(w io.Writer) func([]Progress) {
	// Wrapping is off while it draws, or a narrow terminal would add lines that
	// the next frame does not go back over.
	const wrapOff, wrapOn, clearLine = "\x1b[?7l", "\x1b[?7h", "\x1b[K"
	up := ""
	return func(trials []Progress) {
		var frame strings.Builder
		fmt.Fprintf(&frame, "%.0f s, provider %s%s\n", trials[0].Elapsed.Seconds(), trials[0].health(), clearLine)
		for _, p := range trials {
			fmt.Fprintf(&frame, "%-12s %s %s%s\n", p.Name, p.bar(), p.counts(), clearLine)
		}
		fmt.Fprint(w, up, wrapOff, frame.String(), wrapOn)
		up = fmt.Sprintf("\x1b[%dF", len(trials)+1)
	}
}

func (p Progress) counts() string {
	return fmt.Sprintf("%3d answered, %3d failed, %4d 429s, %3d 503s", p.Answered, p.Failed, p.Refused, p.ReachedDead)
}

func (p Progress) health() string {
	if p.Down {
		return "DOWN"
	}
	return "up"
}

func (p Progress) bar() string {
	const width, green, red, normal = 20, "\x1b[32m", "\x1b[31m", "\x1b[0m"
	answered, done := width*p.Answered/p.Calls, width*(p.Answered+p.Failed)/p.Calls
	return green + strings.Repeat("█", answered) + red + strings.Repeat("▒", done-answered) + normal + strings.Repeat("·", width-done)
}
