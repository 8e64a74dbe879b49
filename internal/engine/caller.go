package engine

import (
	"context"

	"github.com/weir/weir/internal/policy"
)

// Caller says whose call it is.
type Caller struct {
	// Agent names who takes turns with other agents, and shows in the status.
	// Empty means the process's own name.
	Agent string
	// Priority puts the call ahead of, or behind, others that wait.
	Priority policy.Priority
}

type callerKey struct{}

// WithCaller returns a context whose calls are made on behalf of c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerFrom returns the Caller that ctx carries, or the zero one.
func CallerFrom(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
