package engine

import (
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
)

// Handle lets this module's other packages reach what is behind a public
// *weir.Weir, without the public API naming an internal type. weir.Weir embeds
// one, and [Of], [PolicyFor] and [StatusOver] read it back.
//
// P and S are weir.Policy and weir.Status. They are type parameters because
// package weir imports this one, so this one cannot import it.
type Handle[P, S any] struct {
	engine  *Engine
	convert func(P) policy.Policy
	status  func(*Engine, watch.Span) S
}

// NewHandle returns a Handle on e. convert turns a public policy into the
// engine's form, and status reads the public status.
func NewHandle[P, S any](e *Engine, convert func(P) policy.Policy, status func(*Engine, watch.Span) S) Handle[P, S] {
	return Handle[P, S]{e, convert, status}
}

func (h *Handle[P, S]) handle() *Handle[P, S] { return h }

// holder is any type that embeds a Handle.
type holder[P, S any] interface{ handle() *Handle[P, S] }

// Of returns the engine behind w, which is a *weir.Weir.
func Of[P, S any](w holder[P, S]) *Engine { return w.handle().engine }

// PolicyFor returns the public policy p in the form that w's engine takes.
// [Engine.Dependency] recognises a policy by its address, so keep the result.
func PolicyFor[P, S any](w holder[P, S], p P) *policy.Policy { return new(w.handle().convert(p)) }

// StatusOver returns w's status over any span. The live views need steps that the
// public API does not offer.
func StatusOver[P, S any](w holder[P, S], span watch.Span) S { return w.handle().status(Of(w), span) }
