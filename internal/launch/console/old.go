package console

import "github.com/weir/weir/internal/engine"

// Ledger is the former name of DegradedCounts.
//
//go:fix inline
type Ledger = DegradedCounts

// Lend is the former name of AgentStarted.
//
//go:fix inline
func (c *Console) Lend(waits func() []engine.Wait) { c.AgentStarted(waits) }

// Reclaim is the former name of AgentEnded.
//
//go:fix inline
func (c *Console) Reclaim() { c.AgentEnded() }
