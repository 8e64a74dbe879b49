package engine

import "github.com/weir/weir/internal/policy"

// Handle lets this module's other packages reach the engine behind a public
// *weir.Weir, without the public API naming an internal type. weir.Weir embeds
// one, and [Of] and [PolicyFor] read it back.
//
// P is the public weir.Policy. It is a type parameter because package weir
// imports this one, so this one cannot import it.
type Handle[P any] struct {
	engine  *Engine
	convert func(P) policy.Policy
}

// NewHandle returns a Handle on e. convert turns a public policy into the
// engine's form.
func NewHandle[P any](e *Engine, convert func(P) policy.Policy) Handle[P] {
	return Handle[P]{e, convert}
}

func (h *Handle[P]) handle() *Handle[P] { return h }

// holder is any type that embeds a Handle.
type holder[P any] interface{ handle() *Handle[P] }

// Of returns the engine behind w, which is a *weir.Weir.
func Of[P any](w holder[P]) *Engine { return w.handle().engine }

// PolicyFor returns the public policy p in the form that w's engine takes.
// [Engine.Dependency] recognises a policy by its address, so keep the result.
func PolicyFor[P any](w holder[P], p P) *policy.Policy { return new(w.handle().convert(p)) }
