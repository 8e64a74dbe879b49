package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
)

func processesOf(entries []Entry) (ids []uint64) {
	for _, e := range entries {
		ids = append(ids, e.Process)
	}
	return ids
}

func TestFirstGivesTheNextWaitersInOrder(t *testing.T) {
	q := Shared{
		{Process: 1, InFlight: 3},
		{Process: 2, Waiting: 1, Place: 20, Oldest: 1},
		{Process: 3, Waiting: 1, Place: 10, Oldest: 10},
		{Process: 4, Waiting: 1, Place: 30, Oldest: 30, Priority: policy.High},
	}
	if got := processesOf(q.First(2, Order{})); !slices.Equal(got, []uint64{4, 3}) {
		t.Errorf("the first are %v", got)
	}
	if got := processesOf(q.First(9, Order{ByAge: true})); !slices.Equal(got, []uint64{2, 3, 4}) {
		t.Errorf("by age, the first are %v", got)
	}
}

func TestFillLeavesOutTheLastWaiters(t *testing.T) {
	var entries []Entry
	for place := MaxEntries + 10; place > 0; place-- {
		entries = append(entries, Entry{Process: uint64(place), Waiting: 1, Place: policy.Instant(place)})
	}
	var q Shared
	if q.Fill(entries, 0); len(q) != MaxEntries || slices.Max(processesOf(q)) != MaxEntries {
		t.Errorf("it kept %v", processesOf(q))
	}
}

func TestEntriesOfALongQueueLapseLater(t *testing.T) {
	for processes, lasts := range map[int]time.Duration{1: 2 * time.Second, 80: 2 * time.Second, MaxEntries: 3500 * time.Millisecond} {
		var q Shared
		for i := range processes {
			q.Publish(Entry{Process: uint64(i + 1), InFlight: 1}, 0)
		}
		inFlight := func(after time.Duration) int { return q.SeenBy(&Entry{}, Order{}, policy.Instant(after)).InFlight }
		if before, after := inFlight(lasts), inFlight(lasts+1); before != processes || after != 0 {
			t.Errorf("of %d entries, %d count after %v, and %d just after that", processes, before, lasts, after)
		}
	}
}
