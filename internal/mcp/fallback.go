package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// addTier gives the call a stop for t, and returns it as the engine sees it.
func (c *call) addTier(t Tier) engine.Tier {
	s := &stop{tool: t.Tool}
	c.stops = append(c.stops, s)
	if t.Server == nil {
		return engine.Tier{Name: s.name(), Prepare: func() (engine.Target, error) { return c.recall(s), nil }}
	}
	return engine.Tier{Name: t.Server.Name + "/" + t.Tool, Prepare: func() (engine.Target, error) {
		c.yield()
		if s.backend = c.relay.backup(t.Server); s.backend == nil {
			return engine.Target{}, errClientLeft
		}
		s.arguments = rename(c.arguments, t.Args)
		s.listing = s.backend.describe(c.ctx, s.tool, c.envelopeFor(s.backend), c.yield)
		target := c.target(s, func(l *link) *exchange {
			params := set(c.envelopeFor(s.backend)(l), "name", s.tool)
			params = copyField(set(params, "arguments", json.RawMessage(s.arguments.Raw)), c.Params, "_meta.progressToken")
			return &exchange{
				Request:  &jsonrpc.Request{ID: newID(), Method: methodCallTool, Params: params},
				timeouts: s.backend.timeouts(s.tool),
			}
		})
		target.Call.Cap = s.backend.guards.fallbackCap(t.Server)
		return target, nil
	}}
}

// envelopeFor returns what gives the params that a request to b starts from.
func (c *call) envelopeFor(b *backend) func(*link) json.RawMessage {
	return func(l *link) json.RawMessage {
		if b == c.relay.primary || l == nil {
			return envelope(c.Params)
		}
		return l.envelope
	}
}

// rename returns the arguments under the names that a fallback knows.
func rename(arguments gjson.Result, names map[string]string) gjson.Result {
	renamed := map[string]json.RawMessage{}
	given := arguments.Map()
	for name, value := range given {
		if _, listed := names[name]; !listed {
			renamed[name] = json.RawMessage(value.Raw)
		}
	}
	for name, to := range names {
		if value, ok := given[name]; ok && to != "" {
			renamed[to] = json.RawMessage(value.Raw)
		}
	}
	data, _ := json.Marshal(renamed) // its values came from valid JSON
	return gjson.ParseBytes(data)
}

// recall returns the cache as a target.
func (c *call) recall(s *stop) engine.Target {
	return engine.Target{Send: func(context.Context, *engine.Attempt) engine.Reply {
		var found bool
		if s.entry, found = c.relay.shelf.get(c.cacheKey()); !found {
			return engine.Reply{Result: policy.Result{Outcome: policy.Unavailable}, Message: "it holds no answer to this call"}
		}
		return engine.Reply{}
	}}
}

// keep stores the tool's own answer, if the cache is among its tiers.
func (c *call) keep(tiers []Tier) {
	result := c.stops[0].response.Result
	if slices.ContainsFunc(tiers, func(t Tier) bool { return t.Server == nil }) && isComplete(result) {
		c.relay.shelf.put(c.cacheKey(), result)
	}
}

func (c *call) cacheKey() cache.Key {
	return cache.NewKey(methodCallTool, c.stops[0].tool, c.arguments.Get(`@pretty:{"sortKeys":true}`).Raw)
}

// backup returns the backend of a fallback's server, which starts when it is first
// wanted. It returns nil once the relay is ending.
func (r *relay) backup(s *Server) *backend {
	if s.Name == r.Server.Name {
		return r.primary
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.backups[s.Name]
	if b == nil && r.backups != nil {
		role := &understudy{relay: r}
		b = r.newBackend(s, role, basicEnvironment())
		role.patience, r.backups[s.Name] = b.startTimeout(), b
		r.supervisors.Go(func() {
			l, err := b.start(r.ctx)
			b.supervise(r.ctx, l, err)
		})
	}
	return b
}

// understudy is the role of a fallback's server. The client never chose to trust
// it, so its client is weir, which offers it nothing.
type understudy struct {
	relay    *relay
	patience time.Duration
}

// prepare tries the last revision with a handshake, and then the first without.
func (u *understudy) prepare(l *link) error {
	const client = `{"name":"weir","version":"1"}`
	l.envelope = json.RawMessage("{}")
	err := shakeHands(l, json.RawMessage(`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":`+client+`}`), u.patience)
	if _, refused := errors.AsType[*jsonrpc.Error](err); !refused {
		return err
	}
	l.envelope = set(l.envelope, metaPath(sdk.MetaKeyProtocolVersion), "2026-07-28")
	l.envelope = set(l.envelope, metaPath(sdk.MetaKeyClientInfo), json.RawMessage(client))
	l.envelope = set(l.envelope, metaPath(sdk.MetaKeyClientCapabilities), struct{}{})
	_, err = l.ask(l.ctx, methodDiscover, l.envelope, u.patience)
	return err
}

func (*understudy) ready(*link) bool { return true }

func (*understudy) lost(*link) {}

func (u *understudy) hear(l *link, msg *jsonrpc.Request) {
	switch {
	case msg.Method == noteProgress:
		u.relay.write(msg)
	case msg.Method == methodPing:
		go l.tell(&jsonrpc.Response{ID: msg.ID, Result: json.RawMessage("{}")})
	case msg.IsCall():
		go l.tell(&jsonrpc.Response{ID: msg.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}})
	}
}
