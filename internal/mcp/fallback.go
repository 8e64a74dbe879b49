package mcp

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// addFallback adds a tier to the call, and returns it in the engine's form. The
// engine calls Prepare only if it gets as far as that tier.
func (c *call) addFallback(tier Tier, behind []Tier) engine.Tier {
	t := &tierState{tool: tier.Tool, behind: behind}
	c.tiers = append(c.tiers, t)
	if tier.isCache() {
		return engine.Tier{Name: t.name(), Prepare: func() (engine.Target, error) { return c.cacheTarget(t), nil }}
	}
	return engine.Tier{Name: tier.Server.Name + "/" + tier.Tool, Prepare: func() (engine.Target, error) { return c.fallbackTarget(t, tier) }}
}

// fallbackTarget tells the engine how to send the call to another tool.
func (c *call) fallbackTarget(t *tierState, tier Tier) (engine.Target, error) {
	c.unblock()
	if t.backend = c.relay.fallbackBackend(tier.Server); t.backend == nil {
		return engine.Target{}, errClientLeft
	}
	// Another server may speak another revision of the protocol than the client.
	baseParams := func(conn *connection) json.RawMessage {
		if t.backend == c.relay.primary || conn == nil {
			return baseParamsOf(c.Params)
		}
		return conn.baseParams
	}
	t.arguments = renameArguments(c.arguments, tier.Args)
	t.toolInfo = t.backend.lookUpTool(c.ctx, t.tool, baseParams, c.startLimit(t), c.unblock)
	target := c.target(t, func(conn *connection) *exchange {
		params := setField(baseParams(conn), "name", t.tool)
		params = setField(params, "arguments", json.RawMessage(t.arguments.Raw))
		params = copyField(params, c.Params, "_meta.progressToken")
		return &exchange{
			Request:  &jsonrpc.Request{ID: newID(), Method: methodCallTool, Params: params},
			timeouts: t.backend.toolTimeouts(t.tool),
		}
	})
	target.Call.Cap = t.backend.dependencies.fallbackCap()
	return target, nil
}

// renameArguments applies [Tier.Args] to a call's arguments.
func renameArguments(arguments gjson.Result, names map[string]string) gjson.Result {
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
	data, _ := json.Marshal(renamed) // cannot fail, as the values came from valid JSON
	return gjson.ParseBytes(data)
}

// fallbackBackend returns the backend of a fallback's server, and starts that
// server on first use. It returns nil once the relay is ending.
func (r *relay) fallbackBackend(s *Server) *backend {
	if s.Name == r.Server.Name {
		return r.primary
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.fallbacks[s.Name]
	if b == nil && r.fallbacks != nil {
		b = newBackend(s, &fallbackRole{relay: r, startTimeout: s.startTimeout()}, basicEnvironment(), &r.Options)
		r.fallbacks[s.Name] = b
		r.supervisors.Go(func() {
			conn, err := b.start(r.ctx)
			b.supervise(r.ctx, conn, err)
		})
	}
	return b
}

// basicEnvironment returns the variables that any program needs. A fallback server
// inherits only these, since the others may hold the primary's credentials.
func basicEnvironment() []string {
	isBasic := hasName(
		"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
		"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE",
		"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
		"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
	)
	return slices.DeleteFunc(os.Environ(), func(assignment string) bool { return !isBasic(assignment) })
}

// fallbackRole is the [role] of a fallback server. The client never chose to trust
// this server, so weir acts as its client and offers it no capabilities. Only its
// progress notifications reach the real client.
type fallbackRole struct {
	relay        *relay
	startTimeout timeout
}

// setUp tries the last revision that has a handshake and, if the server rejects
// that, the first stateless one.
func (f *fallbackRole) setUp(conn *connection) error {
	const client = `{"name":"weir","version":"1"}`
	conn.baseParams = json.RawMessage("{}")
	err := conn.handshake(json.RawMessage(`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":`+client+`}`), f.startTimeout)
	if !isRPCError(err) {
		return err
	}
	conn.baseParams = setField(conn.baseParams, metaPath(sdk.MetaKeyProtocolVersion), "2026-07-28")
	conn.baseParams = setField(conn.baseParams, metaPath(sdk.MetaKeyClientInfo), json.RawMessage(client))
	conn.baseParams = setField(conn.baseParams, metaPath(sdk.MetaKeyClientCapabilities), struct{}{})
	_, err = conn.query(conn.ctx, methodDiscover, conn.baseParams, f.startTimeout)
	return err
}

func (*fallbackRole) isSetUp(*connection) bool { return true }

func (f *fallbackRole) onMessage(conn *connection, msg *jsonrpc.Request) {
	switch {
	case msg.Method == notificationProgress:
		f.relay.writeClient(msg)
	case msg.Method == methodPing:
		go conn.sendOneWay(&jsonrpc.Response{ID: msg.ID, Result: json.RawMessage("{}")})
	case msg.IsCall():
		go conn.sendOneWay(&jsonrpc.Response{ID: msg.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}})
	}
}

func (*fallbackRole) onEnd(*connection) {}

// cacheTarget tells the engine how to answer the call from the cache.
func (c *call) cacheTarget(t *tierState) engine.Target {
	return engine.Target{Send: func(context.Context, *engine.Attempt) engine.Reply {
		var found bool
		if t.cached, found = c.relay.cache.get(c.cacheKey()); !found {
			return engine.Reply{Result: policy.Result{Outcome: policy.Unavailable}, Message: "it holds no answer to this call"}
		}
		return engine.Reply{}
	}}
}

// cacheAnswer stores the primary's answer, if the cache is among the fallbacks.
func (c *call) cacheAnswer() {
	result := c.primary().response.Result
	if slices.ContainsFunc(c.primary().behind, Tier.isCache) && isComplete(result) {
		c.relay.cache.put(c.cacheKey(), result)
	}
}

// cacheKey is the same for calls of one tool whose arguments differ only in their
// order or spacing.
func (c *call) cacheKey() cache.Key {
	return cache.NewKey(methodCallTool, c.primary().tool, c.arguments.Get(`@pretty:{"sortKeys":true}`).Raw)
}

// serverCache is the primary's part of the cache that agents share.
type serverCache struct {
	engine   *engine.Engine
	tier     *cache.Tier
	scope    cache.Key
	staleFor time.Duration
}

func newServerCache(o *Options) *serverCache {
	e := engine.Of(o.Weir)
	return &serverCache{
		engine: e, tier: cache.NewTier(e.Cache(), o.Logger),
		scope: o.Server.cacheKey(o.Environ, o.GatewayVariables), staleFor: o.Server.StaleFor,
	}
}

func (s *serverCache) get(k cache.Key) (cache.Entry, bool) {
	return s.tier.Get(s.scope.With(k.String()), s.staleFor)
}

// put stores value in the background.
func (s *serverCache) put(k cache.Key, value []byte) {
	s.engine.Later(func() {
		_ = s.tier.Put(s.scope.With(k.String()), value, s.staleFor) // the tier logs a failure
	})
}
