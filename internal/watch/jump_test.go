package watch

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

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
		r := row{key: 1, open: true, Totals: Totals{openMicroseconds: uint64(int64(i) * jump.Microseconds())}}
		log.entries = append(log.entries, state.Entry{At: log.now.Add(at), Data: r.encode()})
	}
	if n := len(ReadHistory(log, state.MomentLog, log.now.Add(-span), step).stretches[1].Points); n == 0 || n > int(span/step)+1 {
		t.Errorf("%v has %d steps of %v", span, n, step)
	}
}
