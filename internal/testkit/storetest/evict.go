package storetest

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
)

// served returns a change that counts a success, and n calls against a cap of five a day.
func served(n float64) func(*record.Record, policy.Instant) {
	return func(r *record.Record, clock policy.Instant) {
		limits, now := policy.Limits{Requests: policy.Rate{N: 5, Per: 24 * time.Hour}}, r.Touch(clock)
		r.Buckets.Refresh(&limits, now)
		r.Buckets.Take(&limits, &policy.Cost{policy.Requests: n}, now)
		r.Traffic.Latency = time.Second
	}
}

func floodOfDependenciesSparesADailyCap(t *testing.T, open func() state.Store) {
	first := open()
	state.NewReplica(first, first.Cell(state.ID{Upstream: "capped"})).Update(served(5))
	state.NewReplica(first, first.Cell(state.ID{Upstream: "real"})).Update(served(0))
	first.Close()

	// flood makes more dependencies than there is room for, and returns the names that stay.
	flood := func(name string, change func(*record.Record, policy.Instant)) (kept []string) {
		s := open()
		for i := range state.MaxCells + 100 {
			c := s.Cell(state.ID{Upstream: name, Account: strconv.Itoa(i)})
			state.NewReplica(s, c).Update(change)
			c.Add(state.Retries, 1)
		}
		s.Close()
		for _, c := range open().Cells() {
			kept = append(kept, c.Name())
		}
		if len(kept) > state.MaxCells {
			t.Errorf("%d cells stay after the flood of %s", len(kept), name)
		}
		slices.Sort(kept)
		return slices.Compact(kept)
	}
	if kept := flood("wrong keys", func(*record.Record, policy.Instant) {}); !slices.Equal(kept, []string{"capped", "real", "wrong keys"}) {
		t.Errorf("there stay %q", kept)
	}
	if kept := flood("good keys", served(1)); !slices.Equal(kept, []string{"capped", "good keys", "wrong keys"}) {
		t.Errorf("there stay %q", kept)
	}
}
