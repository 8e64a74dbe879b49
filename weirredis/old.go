package weirredis

import (
	"time"

	"github.com/weir/weir/internal/state"
)

// The old names, which go with internal/state/old.go.

func (p *process) Ledger(t state.Table, name string) state.CounterSet { return p.CounterSet(t, name) }
func (p *process) Ledgers(t state.Table) []state.CounterSet           { return p.CounterSets(t) }
func (p *process) Post(report []byte)                                 { p.SetReport(report) }
func (p *process) Notes() [][]byte                                    { return p.Reports() }
func (s *counterSet) Mark(log state.Log, step time.Duration, entry []byte) {
	s.AppendOnce(log, step, entry)
}
