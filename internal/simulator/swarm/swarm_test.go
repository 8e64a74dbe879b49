package swarm

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed = flag.Uint64("first-seed", 1_000_000, "the first seed; tuning uses those under 1000")
	processes = flag.String("processes", "1,8", "the numbers of processes to run weir in")
	trace     = flag.Bool("trace", false, "print every attempt")
)

// simulate runs a scenario on a simulated clock and a new state.
func simulate(t *testing.T, s Scenario, o Options) (r Result) {
	t.Helper()
	if *trace {
		o.Trace = os.Stdout
		fmt.Printf("--- seed %d, %s: %v\n", s.Seed, side(o.Processes), s)
	}
	synctest.Test(t, func(t *testing.T) {
		if o.Processes > 0 {
			o.State = t.TempDir()
		}
		var err error
		if r, err = Run(s, o); err != nil {
			t.Fatal(err)
		}
	})
	return r
}

func processCounts(t *testing.T) (counts []int) {
	t.Helper()
	for field := range strings.SplitSeq(*processes, ",") {
		n, err := strconv.Atoi(field)
		if err != nil || n < 1 {
			t.Fatalf("-processes: %q is not a number of processes", field)
		}
		counts = append(counts, n)
	}
	return counts
}

// side names the way in which a scenario was run.
func side(processes int) string {
	if processes == 0 {
		return "backoff"
	}
	return fmt.Sprintf("weir x%d", processes)
}

// describe puts a result in a line. The counts are for each 100 answers.
func describe(r Result) string {
	line := fmt.Sprintf("time %6.1fm  task %6.1fm  bill %7.2fM  uncached %6.2fM  used %3.0f%%  per 100: refused %5.1f hedged %3.1f seen by agents %5.1f",
		r.Time.Minutes(), r.MeanTask.Minutes(), r.Bill/1e6, float64(r.Uncached)/1e6, 100*r.Used,
		r.Per100(r.Refusals), r.Per100(r.Hedges), r.Per100(r.AgentFailures))
	if r.InOutage > 0 {
		line += fmt.Sprintf("  calls in the outage %d", r.InOutage)
	}
	if r.Unfinished > 0 {
		line += fmt.Sprintf("  UNFINISHED %d", r.Unfinished)
	}
	return line
}

func ratio[T time.Duration | float64](a, b T) float64 { return float64(a) / float64(b) }
