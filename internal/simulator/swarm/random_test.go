package swarm

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"
)

var (
	random  = flag.Int("random", 0, "compare weir with backoff on this many random providers")
	worst   = flag.Int("worst", 5, "how many of the worst random providers to describe, for each measure")
	repeats = flag.Uint64("repeats", 4, "how many more times to run a random provider on which weir seems to lose")
	control = flag.Bool("control", false, "on random providers, put backoff with other jitter in weir's place")
)

// A comparison is one scenario's results with and without weir.
type comparison struct {
	scenario     Scenario
	processes    int
	got, backoff Result
}

// measure runs both sides n times, with the jitter of the runs from first on. It
// keeps the means of the times and of the bill, and the last run's other figures.
func (c *comparison) measure(t *testing.T, g rig, first, n uint64) {
	var got, backoff []Result
	for run := first; run < first+n; run++ {
		b := g.run(t, c.scenario, Options{JitterSeed: 2 * run})
		o := Options{Processes: c.processes, JitterSeed: 2*run + 1, Deadline: time.Duration(*deadline * float64(b.Time))}
		got, backoff = append(got, g.run(t, c.scenario, o)), append(backoff, b)
	}
	c.got, c.backoff = mean(got), mean(backoff)
}

func mean(results []Result) Result {
	m, n := results[len(results)-1], len(results)
	m.Time, m.MeanTask, m.Bill = 0, 0, 0
	for _, r := range results {
		m.Time += r.Time / time.Duration(n)
		m.MeanTask += r.MeanTask / time.Duration(n)
		m.Bill += r.Bill / float64(n)
		m.Unfinished = max(m.Unfinished, r.Unfinished)
	}
	return m
}

// TestRandomProviders checks that weir's time and bill are within 1.1 times
// backoff's on 99% of random providers, and never over 1.5 times. The seeds take
// turns at the numbers of processes, so a seed is rerun with -first-seed N -random 1.
//
// By jitter alone, one run of backoff takes over 1.1 times as long as another on
// about 3% of these providers. So one that seems to be lost is measured afresh,
// over several runs.
func TestRandomProviders(t *testing.T) {
	if *random == 0 {
		t.Skip("pass -random 1000")
	}
	g, counts := newRig(t), processCounts(t, 1, 8)
	var all []comparison
	repeated := 0
	for i := range uint64(*random) {
		seed := *firstSeed + i
		c := comparison{scenario: Random(seed), processes: counts[seed%uint64(len(counts))]}
		if *control {
			c.processes = 0
		}
		c.measure(t, g, 0, 1)
		if *repeats > 0 && max(timeRatio(c.got, c.backoff), billRatio(c.got, c.backoff)) > 1.1 {
			c.measure(t, g, 1, *repeats)
			repeated++
		}
		all = append(all, c)
	}
	fmt.Fprintf(t.Output(), "%d were over 1.1 in time or bill on one run, and are given as the mean of %d more\n", repeated, *repeats)

	for _, m := range []struct {
		name    string
		ratio   func(got, backoff Result) float64
		bounded bool
	}{{"time", timeRatio, true}, {"mean task", taskRatio, false}, {"bill", billRatio, true}} {
		slices.SortStableFunc(all, func(a, b comparison) int { return cmp.Compare(m.ratio(a.got, a.backoff), m.ratio(b.got, b.backoff)) })
		var ratios []float64
		for _, c := range all {
			ratios = append(ratios, m.ratio(c.got, c.backoff))
		}
		printDistribution(t.Output(), m.name, ratios)
		for _, c := range slices.Backward(all[max(len(all)-*worst, 0):]) {
			fmt.Fprintf(t.Output(), "  %.2f seed %d: %v\n       %s  %s\n       %s  %s\n", m.ratio(c.got, c.backoff), c.scenario.Seed, c.scenario,
				side(0), describe(c.backoff), side(c.processes), describe(c.got))
		}
		if slightly, far := countOver(ratios, 1.1), countOver(ratios, 1.5); m.bounded && (slightly > len(all)/100 || far > 0) {
			t.Errorf("%s: of %d, %d are over 1.1 times backoff's and %d over 1.5; want at most 1%% and none", m.name, len(all), slightly, far)
		}
	}
}

func TestWrongGuessesAtALimitDoNotLast(t *testing.T) {
	for name, c := range map[string]struct {
		seeds     []uint64
		processes int
	}{
		// Many 429s come at random, and a few unlucky runs of them look like a limit. Pacing under it
		// must not hide how common they are, or weir takes twice backoff's time.
		"random refusals": {[]uint64{220, 851, 1393, 2036, 2091, 3860, 6_000_062}, 1},
		// A limit on tokens is used up once, and looks like a cap on the calls that were in flight.
		"a false cap": {[]uint64{7_000_923}, 8},
		// Five keys share a limit, so each learns a rate of a call or two a minute. Then their
		// prompts are cached, and no longer count toward it.
		"a slow rate that ends": {[]uint64{8_000_680}, 1},
		// An announced sliding minute has room for two calls, and a silent cap refuses the second
		// while the first is in flight. That attempt has used none of the minute.
		"a refusal in a sliding window": {[]uint64{9_000_438}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			for _, seed := range c.seeds {
				c := comparison{scenario: Random(seed), processes: c.processes}
				if c.measure(t, g, 0, 1); timeRatio(c.got, c.backoff) > 1.4 {
					t.Errorf("seed %d: weir took %v, and backoff %v", seed, c.got.Time, c.backoff.Time)
				}
			}
		})
	}
}

func printDistribution(w io.Writer, name string, sorted []float64) {
	fmt.Fprintf(w, "%s over backoff's:", name)
	for _, percentile := range []int{0, 1, 10, 50, 90, 95, 99, 100} {
		fmt.Fprintf(w, "  p%d %.2f", percentile, sorted[max((len(sorted)*percentile+99)/100-1, 0)])
	}
	fmt.Fprintf(w, "  over 1.1: %d  over 1.5: %d  of %d\n", countOver(sorted, 1.1), countOver(sorted, 1.5), len(sorted))
}

func countOver(ratios []float64, bound float64) (n int) {
	for _, r := range ratios {
		if r > bound {
			n++
		}
	}
	return n
}
