package watch

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

func TestHistoryThatHasGivenWaySaysWhereItBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := state.OpenFile(t.TempDir(), slog.Default())
		defer s.Close()
		c, began := s.Cell(state.ID{Upstream: "up"}), s.Now()
		const moments = 8000
		for range moments {
			MarkCell(c, &policy.View{})
			for counter := range state.Counters {
				c.Add(counter, 1000)
			}
			time.Sleep(Moment)
		}
		retries := func(l state.Log) (policy.Instant, uint64) {
			h := ReadHistory(s, l, began, 0)
			return h.From, h.Close(c, TotalsOf(c, &policy.View{}), policy.Closed, s.Now(), 0).Totals[state.Retries]
		}
		if from, got := retries(state.MinuteLog); from != began || got != 1000*moments {
			t.Errorf("by the minute, %d from %v on", got, from.Sub(began))
		}
		if from, got := retries(state.MomentLog); from == began || got != 1000*uint64(s.Now().Sub(from)/Moment) {
			t.Errorf("by the moment, %d from %v on", got, from.Sub(began))
		}
	})
}
