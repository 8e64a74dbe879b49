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

// providerFigures need no word from the agents.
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
