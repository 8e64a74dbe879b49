package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/state"
)

func counterSetsGoByTableAndName(t *testing.T, open func() state.Store) {
	a, b := open(), open()
	long := strings.Repeat("x", 5000)
	mine := a.CounterSet(state.Agents, long)
	mine.Add(state.Retries, 2)
	b.CounterSet(state.Agents, long).Add(state.Retries, 3)
	others := []state.CounterSet{b.CounterSet(state.Tiers, long), b.Cell(state.ID{Upstream: long})}

	Eventually(t, "the table lists one counter set with both counts", func() bool {
		all := b.CounterSets(state.Agents)
		return len(all) == 1 && all[0].Count(state.Retries) == 5 && all[0].Key() == mine.Key() &&
			all[0].Name() == long[:state.MaxName] && b.Now().Sub(all[0].Used()).Abs() < time.Minute
	})
	for _, other := range others {
		if other.Key() == mine.Key() || other.Count(state.Retries) != 0 {
			t.Errorf("%T of the same name is not apart", other)
		}
	}
	if got := len(b.Cells()); got != 1 {
		t.Errorf("listed %d cells, want 1", got)
	}
}

func fullTableEvictsOnlyItsOwn(t *testing.T, open func() state.Store) {
	s := open()
	s.Cell(id).Add(state.Retries, 1)
	s.CounterSet(state.Agents, "agent").Add(state.Retries, 1)
	for i := range 2 * state.Leases.Size() {
		l := s.CounterSet(state.Leases, fmt.Sprint(i))
		if l.Count(state.Retries) != 0 || !l.SwapWord(0, 0, 1) {
			t.Fatalf("counter set %d began with another's figures", i)
		}
		l.Add(state.Retries, 1)
	}
	Eventually(t, "the table is full and the rest is kept", func() bool {
		return len(s.CounterSets(state.Leases)) == state.Leases.Size() &&
			s.Cell(id).Count(state.Retries) == 1 && s.CounterSet(state.Agents, "agent").Count(state.Retries) == 1
	})
}

func oneSwapOfAWordWins(t *testing.T, open func() state.Store) {
	const last, top = state.NumWords - 1, 1 << 63
	var won atomic.Uint64
	var wg sync.WaitGroup
	open().Cell(id).SwapWord(last, 0, top)
	for range 4 {
		c := open().Cell(id)
		wg.Go(func() {
			for range 200 {
				if from := c.Word(last); c.SwapWord(last, from, from+1) {
					won.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if c := open().Cells()[0]; c.Word(last) != top+won.Load() || won.Load() == 0 || c.Word(0) != 0 {
		t.Errorf("the word is %d after %d swaps, and its neighbour %d", c.Word(last)-top, won.Load(), c.Word(0))
	}
}

func texts(entries []state.Entry) (all []string) {
	for _, e := range entries {
		all = append(all, string(e.Data))
	}
	return all
}

func appendOnceAppendsOnceAStep(t *testing.T, open func() state.Store) {
	const century = 100 * 365 * 24 * time.Hour
	a, b := open(), open()
	for _, s := range []state.Store{a, b, a} {
		s.Cell(id).AppendOnce(state.MinuteLog, century, []byte("cell"))
		s.CounterSet(state.Agents, "agent").AppendOnce(state.MinuteLog, century, []byte("agent"))
	}
	Eventually(t, "each step has its entry", func() bool {
		a.Cell(id).AppendOnce(state.RecentLog, 5*time.Millisecond, []byte("again"))
		return len(b.Entries(state.RecentLog, 0)) >= 3
	})
	got := texts(b.Entries(state.MinuteLog, 0))
	if slices.Sort(got); !slices.Equal(got, []string{"agent", "cell"}) {
		t.Errorf("the entries of one step are %q", got)
	}
}

func followerGetsEachEntryOnceInOrder(t *testing.T, open func() state.Store) {
	const writers, each = 4, 300
	var wg sync.WaitGroup
	defer wg.Wait()
	for w := range writers {
		s := open()
		wg.Go(func() {
			for i := range each {
				s.Append(state.EventLog, fmt.Appendf(nil, "%d %d %*s", w, i, i, ""))
			}
		})
	}
	reader, seen := open(), [writers]int{}
	var place state.Cursor
	Eventually(t, "every entry has come", func() bool {
		for _, e := range reader.Entries(state.EventLog, place) {
			var w, i int
			if _, err := fmt.Sscan(string(e.Data), &w, &i); err != nil || i != seen[w] || e.Next <= place {
				t.Fatalf("got %q up to %d, after %v up to %d", e.Data, e.Next, seen, place)
			}
			seen[w], place = i+1, e.Next
		}
		return seen == [writers]int{each, each, each, each}
	})
}

func seekFindsATime(t *testing.T, open func() state.Store) {
	s := open()
	empty := s.Seek(state.EventLog, s.Now())
	words := []string{"one", "two", "three"}
	for i, word := range words {
		s.Append(state.EventLog, []byte(word))
		Eventually(t, "the entry is some way in the past", func() bool {
			all := s.Entries(state.EventLog, empty)
			return len(all) == i+1 && s.Now().Sub(all[i].At) > 5*time.Millisecond
		})
	}
	for i, e := range s.Entries(state.EventLog, 0) {
		if got := texts(s.Entries(state.EventLog, s.Seek(state.EventLog, e.At))); !slices.Equal(got, words[i:]) {
			t.Errorf("from the time of %q on: %q", e.Data, got)
		}
	}
	if got := s.Entries(state.EventLog, s.Seek(state.EventLog, s.Now())); len(got) != 0 {
		t.Errorf("from now on: %q", texts(got))
	}
}

func fullLogDropsOnlyItsOwnOldest(t *testing.T, open func() state.Store) {
	s := open()
	s.Append(state.EventLog, []byte("trip"))
	s.Append(state.EventLog, make([]byte, state.MaxEntry+1))
	const size = 700
	entry := func(i int) []byte { return fmt.Appendf(nil, "%*d", size, i) }
	room := state.FallbackLog.Size() / size
	for i := range 5 * room {
		s.Append(state.FallbackLog, entry(i))
	}
	var kept []state.Entry
	Eventually(t, "the last entry is kept", func() bool {
		kept = s.Entries(state.FallbackLog, 0)
		return len(kept) > 0 && bytes.Equal(kept[len(kept)-1].Data, entry(5*room-1))
	})
	if len(kept) < room/2 || len(kept) > 2*room {
		t.Errorf("kept %d entries, want about %d", len(kept), room)
	}
	for i, e := range kept {
		if want := entry(5*room - len(kept) + i); !bytes.Equal(e.Data, want) {
			t.Fatalf("entry %d is %s, want %s", i, bytes.TrimSpace(e.Data), bytes.TrimSpace(want))
		}
	}
	if got := texts(s.Entries(state.EventLog, 0)); !slices.Equal(got, []string{"trip"}) {
		t.Errorf("the other log holds %q", got)
	}
}
