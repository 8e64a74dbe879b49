package simulator

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", 0, "print a report over this many seeds for each row")
	firstSeed = flag.Uint64("first-seed", 1_000_000, "the report's first seed; tuning uses those under 1000")
)

// summary is many results of one kind, each figure sorted.
type summary struct {
	used, refused, slowest []float64
	failed                 int
}

func summarise(k Kind, load func(seed uint64) Load, hint bool, first, n uint64) (s summary) {
	for seed := first; seed < first+n; seed++ {
		l := load(seed)
		r := Run(k.Case(l, hint, seed))
		if l.Agents != Usual(0, 0).Agents {
			r.Refused -= r.Blind
		}
		s.used = append(s.used, 100*r.Used())
		s.refused = append(s.refused, r.RefusedPer100())
		s.slowest = append(s.slowest, r.Slowest.Seconds())
		s.failed += r.Failed
	}
	slices.Sort(s.used)
	slices.Sort(s.refused)
	slices.Sort(s.slowest)
	return s
}

func quantile(sorted []float64, q float64) float64 { return sorted[int(q*float64(len(sorted)-1)+0.5)] }

func short(seed uint64) Load { return Usual(24*time.Second, seed) }
func long(seed uint64) Load  { return Usual(10*time.Minute, seed) }

// TestReport prints the figures in docs/internals/figures.md.
func TestReport(t *testing.T) {
	if *seeds == 0 {
		t.Skip("run with -seeds N")
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, set := range []struct {
		name string
		load func(uint64) Load
	}{{"24 seconds", short}, {"ten minutes", long}, {"any load", Any}} {
		fmt.Fprintf(w, "\n%s\thint\tused: median\t5%%\tworst\t429s per 100: median\t95%%\tworst\tslowest call: 95%%\n", set.name)
		for _, k := range Kinds() {
			for _, hint := range []bool{false, true} {
				s := summarise(k, set.load, hint, *firstSeed, *seeds)
				fmt.Fprintf(w, "%s\t%v\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\n", k.Name, hint,
					quantile(s.used, 0.5), quantile(s.used, 0.05), s.used[0],
					quantile(s.refused, 0.5), quantile(s.refused, 0.95), quantile(s.refused, 1), quantile(s.slowest, 0.95))
				if s.failed > 0 {
					t.Errorf("%s, %s: %d calls failed", set.name, k.Name, s.failed)
				}
			}
		}
	}
	w.Flush()
}
