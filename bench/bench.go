package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/bench/internal/harness"
	"github.com/weir/weir/internal/drill"
)

// startGap is the time between the starts of trials that run side by side. If all their processes made
// their first calls at once, each trial's figures would include its wait for the others' use of the processor.
// The last has started well before the first meets its outage.
const startGap = 200 * time.Millisecond

// A bench is one run's settings.
type bench struct {
	weir     string // the binary
	peer     bool   // Portkey is listening
	redis    *redis // nil if the state is a folder
	rows     []row
	parallel int
	seed     uint64
}

// trials lists the ways through a row's scenario. Plain backoff is the first.
func (b *bench) trials(r row) []drill.Trial {
	trials := []drill.Trial{{Name: "plain backoff"}}
	if b.peer {
		trials = append(trials, drill.Trial{Name: "Portkey", Via: harness.ViaPortkey})
	}
	if b.redis != nil {
		trials = append(trials, b.redis.trials()...)
	} else {
		for _, n := range []int{1, 4, 32} {
			n = min(n, r.Load.Agents)
			trials = append(trials, drill.Trial{Name: fmt.Sprintf("weir x%d", n), Weirs: n})
		}
	}
	for i := range trials {
		trials[i].Scenario, trials[i].Load = r.Scenario, drill.Load{Seed: b.seed}.Or(r.Load)
	}
	return trials
}

// batches groups the trials into those that run at the same time.
func (b *bench) batches() (batches [][]drill.Trial) {
	var together [][]drill.Trial
	for _, r := range b.rows {
		if r.alone {
			batches = slices.AppendSeq(batches, slices.Chunk(b.trials(r), 1))
		} else {
			together = append(together, b.trials(r))
		}
	}
	for rows := range slices.Chunk(together, b.parallel) {
		batches = append(batches, slices.Concat(rows...))
	}
	return batches
}

func (b *bench) measure(ctx context.Context) error {
	results := map[string][]drill.Result{} // by scenario, in the order of its trials
	for _, batch := range b.batches() {
		for i, t := range batch {
			if batch[i].Delay = time.Duration(i) * startGap; t.Weirs == 0 && t.Via == nil {
				log.Printf("running %s", t.Scenario.Name)
			}
		}
		got, err := drill.Run(ctx, b.weir, batch, nil)
		if err != nil {
			return err
		}
		for i, t := range batch {
			results[t.Scenario.Name] = append(results[t.Scenario.Name], got[i])
		}
	}
	return report(os.Stdout, b.rows, results)
}

// report writes a table for each row, and returns an error that lists the misses.
func report(w io.Writer, rows []row, results map[string][]drill.Result) error {
	var misses []string
	for _, r := range rows {
		fmt.Fprintf(w, "\n== %s: the provider %s\n", r.Name, r.About)
		if err := drill.WriteComparison(w, results[r.Name]); err != nil {
			return err
		}
		for _, result := range results[r.Name] {
			if result.Weirs == 0 {
				continue
			}
			for _, miss := range r.misses(result, results[r.Name][0]) {
				misses = append(misses, fmt.Sprintf("%s, %s: %s", r.Name, result.Name, miss))
			}
		}
	}
	if fmt.Fprintln(w); len(misses) > 0 {
		return fmt.Errorf("weir missed these targets:\n  %s", strings.Join(misses, "\n  "))
	}
	fmt.Fprintln(w, "weir met every target.")
	return nil
}
