package watch

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

func TestHistoryThatHasDroppedSamplesSaysWhereItBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := state.OpenFile(t.TempDir(), slog.Default())
		defer s.Close()
		c, began := s.Cell(state.ID{Upstream: "up"}), s.Now()
		const steps = 8000
		for range steps {
			SampleCell(c, &policy.View{})
			for counter := range state.NumCounters {
				c.Add(counter, 1000)
			}
			time.Sleep(FineStep)
		}
		retries := func(l state.Log) (policy.Instant, uint64) {
			h := ReadHistory(s, l, began, 0)
			return h.From, h.Finish(c, TotalsOf(c, &policy.View{}), policy.Closed, s.Now(), 0).Totals[state.Retries]
		}
		if from, got := retries(state.MinuteLog); from != began || got != 1000*steps {
			t.Errorf("by the minute, %d from %v on", got, from.Sub(began))
		}
		if from, got := retries(state.RecentLog); from == began || got != 1000*uint64(s.Now().Sub(from)/FineStep) {
			t.Errorf("by the fine step, %d from %v on", got, from.Sub(began))
		}
	})
}

// fixedLog is a store with one time, whose logs all hold the same entries.
type fixedLog struct {
	state.Store
	now     policy.Instant
	entries []state.Entry
}

func (f fixedLog) Now() policy.Instant                           { return f.now }
func (fixedLog) Seek(state.Log, policy.Instant) state.Cursor     { return 0 }
func (f fixedLog) Entries(state.Log, state.Cursor) []state.Entry { return f.entries }

func TestHistoryKeepsToItsSpanThoughTheClockHasJumped(t *testing.T) {
	const jump, span, step = 48 * time.Hour, 5 * time.Minute, 10 * time.Second
	log := fixedLog{now: 1e18}
	for i, at := range []time.Duration{-time.Minute, -jump, -time.Second, jump} {
		r := state.Sample{Key: 1, Open: true, Totals: Totals{state.OpenMicroseconds: uint64(int64(i) * jump.Microseconds())}}
		log.entries = append(log.entries, state.Entry{At: log.now.Add(at), Data: r.Encode()})
	}
	if n := len(ReadHistory(log, state.RecentLog, log.now.Add(-span), step).intervals[1].Points); n == 0 || n > int(span/step)+1 {
		t.Errorf("%v has %d steps of %v", span, n, step)
	}
}
