package mcp

import (
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

// guards is a server's dependencies: a circuit for each tool, and one bucket.
type guards struct {
	engine *engine.Engine
	id     engine.ID
	pool   *engine.Dependency
	// policies holds those of the tools with settings, and under "" the rest's.
	policies map[string]*policy.Policy
}

func newGuards(e *engine.Engine, s *Server) *guards {
	g := &guards{engine: e, id: s.identity(), policies: map[string]*policy.Policy{"": limited(s, policy.Limits{})}}
	g.pool = e.Dependency(g.id, &s.Policy)
	for name, tool := range s.Tools {
		g.policies[name] = limited(s, tool.Limits)
	}
	return g
}

// limited returns s's policy with other limits.
func limited(s *Server, limits policy.Limits) *policy.Policy {
	p := s.Policy
	p.Limits = limits
	return &p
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
	if s.FallbackLimit == (policy.Limits{}) {
		return nil
	}
	id := g.id
	id.Model = fallback.Cap
	return g.engine.Dependency(id, limited(s, s.FallbackLimit))
}
