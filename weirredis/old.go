package weirredis

import (
	"time"

	"github.com/weir/weir/internal/state"
)

// The old names, which go with internal/state/old.go.

func (m *member) Ledger(t state.Table, name string) state.CounterSet { return m.CounterSet(t, name) }
func (m *member) Ledgers(t state.Table) []state.CounterSet           { return m.CounterSets(t) }
func (m *member) Post(report []byte)                                 { m.SetReport(report) }
func (m *member) Notes() [][]byte                                    { return m.Reports() }
func (l *ledger) Mark(log state.Log, step time.Duration, entry []byte) {
	l.AppendOnce(log, step, entry)
}
