package drill

import (
	"fmt"
	"io"
	"strings"
	"time"
)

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
