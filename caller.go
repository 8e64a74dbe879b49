package weir

import (
	"context"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// Caller says whose call it is.
type Caller struct {
	// Agent names the caller in the status. Agents take turns at a limit, however
	// many calls each has waiting. Empty means [Options.Agent].
	Agent string
	// Priority puts the call ahead of, or behind, others that wait.
	Priority Priority
}

// WithCaller returns a context whose calls are made on behalf of c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return engine.WithCaller(ctx, engine.Caller{Agent: c.Agent, Priority: policy.Priority(c.Priority)})
}

// Priority orders the calls that wait for one dependency.
type Priority int8

// The priorities. A higher one goes first, and a lower one never starves.
const (
	Low Priority = iota - 1
	Normal
	High
)

// String returns "low", "normal" or "high".
func (p Priority) String() string { return policy.Priority(p).String() }

// MarshalText returns the priority's name.
func (p Priority) MarshalText() ([]byte, error) { return policy.Priority(p).MarshalText() }

// UnmarshalText reads a priority by its name, in any case.
func (p *Priority) UnmarshalText(text []byte) error { return (*policy.Priority)(p).UnmarshalText(text) }
