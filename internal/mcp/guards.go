package mcp

import (
	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

// guards is a server's dependencies: a circuit for each tool, and one bucket.
type guards struct {
	weir   *weir.Weir
	engine *engine.Engine
	id     engine.ID
	pool   *engine.Dependency
	// policies holds those of the tools with settings, and under "" the rest's.
	policies map[string]*policy.Policy
}

func newGuards(w *weir.Weir, s *Server) *guards {
	g := &guards{weir: w, engine: engine.Of(w), id: s.identity()}
	g.policies = map[string]*policy.Policy{"": g.limited(s, weir.Limits{})}
	g.pool = g.engine.Dependency(g.id, engine.PolicyFor(w, s.Policy))
	for name, tool := range s.Tools {
		g.policies[name] = g.limited(s, tool.Limits)
	}
	return g
}

// limited returns s's policy with other limits.
func (g *guards) limited(s *Server, limits weir.Limits) *policy.Policy {
	p := s.Policy
	p.Limits = limits
	return engine.PolicyFor(g.weir, p)
}

func (g *guards) tool(name string) *engine.Dependency {
	id := g.id
	id.Model = name
	p, ok := g.policies[name]
	if !ok {
		p = g.policies[""]
	}
	return g.engine.Dependency(id, p)
}

// fallbackCap returns what limits s as a fallback, or nil if nothing does.
func (g *guards) fallbackCap(s *Server) *engine.Dependency {
	if s.FallbackLimit == (weir.Limits{}) {
		return nil
	}
	id := g.id
	id.Model = fallback.Cap
	return g.engine.Dependency(id, g.limited(s, s.FallbackLimit))
}
