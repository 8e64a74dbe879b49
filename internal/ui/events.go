package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/watch"
)

// Events returns a line for each of events, or for each run of them that read alike.
func (s Screen) Events(events []watch.Event, now time.Time) string {
	styles := map[watch.Kind]style{watch.Trip: red, watch.Raised: red, watch.Recovery: green, watch.Cleared: green, watch.Fallback: magenta}
	var out strings.Builder
	for len(events) > 0 {
		e, n := events[0], 1
		for n < len(events) && events[n].Text == e.Text {
			n++
		}
		kind := fmt.Sprintf("%-9s", Safe(strings.ReplaceAll(string(e.Kind), "_", " ")))
		fmt.Fprintf(&out, "%s  %s  %s", s.paint(cell{clock(e.Time, now), dim}), s.paint(cell{kind, styles[e.Kind]}), Safe(e.Text))
		if n > 1 {
			out.WriteString(s.paint(cell{fmt.Sprintf(" [%d times, to %s]", n, clock(events[n-1].Time, now)), dim}))
		}
		out.WriteByte('\n')
		events = events[n:]
	}
	return out.String()
}

// clock writes a time gone by, with its date unless that is today's.
func clock(t, now time.Time) string {
	if t = t.In(now.Location()); t.Format(time.DateOnly) == now.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.Stamp)
}
