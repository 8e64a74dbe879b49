package mcp

import (
	"cmp"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// dependencies maps one server onto the engine's dependencies. Each tool is a
// dependency with its own circuit, and one more holds the limits that they share.
type dependencies struct {
	engine      *engine.Engine
	id          engine.ID
	wholeServer *engine.Dependency

	defaultPolicy  *policy.Policy            // of a tool with no settings of its own
	toolPolicies   map[string]*policy.Policy // of the other tools, by name
	fallbackPolicy *policy.Policy            // of Server.FallbackLimit, or nil
}

func newDependencies(w *weir.Weir, s *Server) *dependencies {
	withLimits := func(limits weir.Limits) *policy.Policy {
		p := s.Policy
		p.Limits = limits
		return engine.PolicyFor(w, p)
	}
	d := &dependencies{
		engine: engine.Of(w), id: s.identity(),
		defaultPolicy: withLimits(weir.Limits{}), toolPolicies: map[string]*policy.Policy{},
	}
	d.wholeServer = d.engine.Dependency(d.id, withLimits(s.Policy.Limits))
	for name, tool := range s.Tools {
		d.toolPolicies[name] = withLimits(tool.Limits)
	}
	if s.FallbackLimit != (weir.Limits{}) {
		d.fallbackPolicy = withLimits(s.FallbackLimit)
	}
	return d
}

// tool returns the dependency of one tool.
func (d *dependencies) tool(name string) *engine.Dependency {
	id := d.id
	id.Model = name
	return d.engine.Dependency(id, cmp.Or(d.toolPolicies[name], d.defaultPolicy))
}

// fallbackCap returns the dependency that limits the server's use as a fallback,
// or nil if there is no such limit.
func (d *dependencies) fallbackCap() *engine.Dependency {
	if d.fallbackPolicy == nil {
		return nil
	}
	id := d.id
	id.Model = fallback.Cap
	return d.engine.Dependency(id, d.fallbackPolicy)
}

// latency returns how long a tool's recent answers to any agent took, on average. It is
// zero if there have been none.
func (d *dependencies) latency(name string) time.Duration {
	id, store := d.id, d.engine.Store()
	id.Model = name
	record, _ := state.NewReplica(store, store.Cell(id)).Read()
	return record.Traffic.Latency
}
