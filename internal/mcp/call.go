package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

// maxCrashes is how many times a server may die during one call before the call
// is given up. The call may be the cause, and each crash fails other calls too.
const maxCrashes = 3

// call is a request to call a tool, with all that has been tried for it.
type call struct {
	*request
	arguments gjson.Result
	progress  progressFilter
	// tiers has the tool that the client asked for, and then its fallbacks.
	tiers []*tierState
}

// tierState is what one tier of a call is sent, and what came of that.
type tierState struct {
	backend   *backend // nil for the cache
	tool      string
	arguments gjson.Result
	toolInfo

	// The last attempt ended in a response or an error, which reply classifies.
	response *jsonrpc.Response
	err      error
	reply    engine.Reply

	cached     cache.Entry // the answer, if this tier is the cache
	mayHaveRun bool        // a failed attempt may have been carried out
	crashes    int         // how often the server died during an attempt
}

// callTool handles a request of tools/call. The engine paces and retries each
// tier, and decides when to move on to the next.
func (req *request) callTool() {
	r, name := req.relay, gjson.GetBytes(req.Params, "name").Str
	if name == "" { // It is malformed, and the server's own error will say so best.
		req.forward()
		return
	}
	c := &call{request: req, arguments: gjson.GetBytes(req.Params, "arguments")}
	primary := &tierState{backend: r.primary, tool: name, arguments: c.arguments}
	primary.toolInfo = r.primary.lookUpTool(req.ctx, name, func(*connection) json.RawMessage { return baseParamsOf(req.Params) }, req.unblock)
	c.tiers = []*tierState{primary}
	chain := []engine.Tier{{Name: primary.name(), Prepare: func() (engine.Target, error) {
		return c.target(primary, func(*connection) *exchange { return req.newExchange(r.Server.toolTimeouts(name)) }), nil
	}}}

	var fallbacks []Tier
	if primary.effect == ReadOnly && r.Fallbacks != nil && c.isSelfContained() {
		fallbacks = r.Fallbacks(name)
	}
	for _, tier := range fallbacks {
		chain = append(chain, c.addFallback(tier))
	}

	report, err := engine.Chain(req.ctx, chain)
	switch {
	case req.ctx.Err() != nil: // A cancelled request gets no response.
	case err == nil && report.Tier > 0:
		req.respond(c.degradedResult(c.tiers[report.Tier], report.Failures[0].Err), nil)
	case err == nil && primary.response != nil && !primary.reply.Outcome.IsError():
		// The tool succeeded, or reported an error that is the caller's fault.
		if primary.reply.Outcome == policy.OK {
			r.session.record(req.Request, nil)
			c.cacheAnswer(fallbacks)
		}
		req.respond(primary.response.Result, primary.response.Error)
	default:
		c.giveUp(err)
	}
}

// primary returns the tier of the tool that the client asked for.
func (c *call) primary() *tierState { return c.tiers[0] }

// isSelfContained reports whether another server could answer the call. It could
// not if the call starts a task on its server, or continues an earlier call.
func (c *call) isSelfContained() bool {
	for _, field := range gjson.GetManyBytes(c.Params, "task", "requestState", "inputResponses") {
		if field.Exists() {
			return false
		}
	}
	return true
}

func (t *tierState) name() string {
	if t.backend == nil {
		return "cache"
	}
	return t.backend.Name + "/" + t.tool
}

// target tells the engine how to call t's tool. newExchange makes the request of
// each attempt.
func (c *call) target(t *tierState, newExchange func(*connection) *exchange) engine.Target {
	return engine.Target{
		Dep: t.backend.dependencies.tool(t.tool),
		Call: engine.Call{
			Pool: t.backend.dependencies.wholeServer, Repeatable: t.effect != Write,
			OnWait: func(engine.Wait) { c.unblock() },
		},
		Send: func(ctx context.Context, _ *engine.Attempt) engine.Reply {
			t.response, t.err = c.attempt(ctx, t, newExchange)
			t.reply = c.classifyAttempt(t)
			t.mayHaveRun = t.mayHaveRun || t.reply.Outcome == policy.Failed
			if t.reply.Outcome.IsError() {
				c.unblock()
			}
			return t.reply
		},
	}
}

// attempt sends the call to t's server once.
func (c *call) attempt(ctx context.Context, t *tierState, newExchange func(*connection) *exchange) (*jsonrpc.Response, error) {
	conn, err := t.backend.await(ctx, c.unblock)
	if err != nil {
		return nil, err
	}
	x := newExchange(conn)
	x.progress = &c.progress
	if conn.http != nil && statelessVersion(x.Params) != "" {
		ctx = withParamHeaders(ctx, t.inputSchema, t.arguments)
	}
	if t.effect != ReadOnly {
		conn.unansweredWrites.Add(1)
	}
	resp, err := conn.do(ctx, x)
	if err == nil && t.effect != ReadOnly {
		conn.unansweredWrites.Add(-1)
	}

	if _, timedOut := errors.AsType[timeoutError](err); timedOut && conn.http == nil {
		go conn.endIfHung(t.backend.Timeouts.FirstByte)
	} else if err != nil && conn.diedDuringCall.Load() {
		t.crashes++
	}
	return resp, err
}

// classifyAttempt returns the outcome of t's last attempt, for the engine.
func (c *call) classifyAttempt(t *tierState) (reply engine.Reply) {
	switch {
	case c.ctx.Err() != nil:
		reply.Outcome = policy.CallersFault
	case t.err != nil:
		reply = classifyFailure(t.err)
		reply.Final = reply.Final || t.crashes >= maxCrashes
	default:
		reply = t.backend.Errors.classify(t.response, t.arguments, t.effect)
		// The client would send its input to the primary, so a fallback cannot ask for any.
		if reply.Outcome == policy.OK && t != c.primary() && !isComplete(t.response.Result) {
			reply.Outcome, reply.Message = policy.CallersFault, "it asked for more input"
		}
	}
	return reply
}

// isComplete reports whether a result is an answer, and not a request for more
// input or the handle of a task.
func isComplete(result json.RawMessage) bool {
	kind := gjson.GetBytes(result, "resultType")
	return gjson.ParseBytes(result).IsObject() && (!kind.Exists() || kind.Str == "complete")
}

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
