package mcp

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// maxCrashes is how many servers one call may see die. It may be what kills
// them, and each takes the other tools' calls along.
const maxCrashes = 3

// call is a client's call of a tool, on its way down the tiers.
type call struct {
	*request
	arguments gjson.Result
	meter     meter
	// stops holds what came of each tier. The first is the tool's own.
	stops []*stop
}

// stop is one tier of a call.
type stop struct {
	backend   *backend // nil for the cache
	tool      string
	arguments gjson.Result
	listing

	// What came of its last attempt: a response or an error, and what that means.
	response *jsonrpc.Response
	err      error
	reply    engine.Reply

	entry   cache.Entry // what the cache held
	doubt   bool        // an attempt may have been carried out
	crashes int
}

// callTool guards a call of tools/call.
func (q *request) callTool() {
	r, name := q.relay, gjson.GetBytes(q.Params, "name").Str
	if name == "" { // The server knows best how to say so.
		q.forward()
		return
	}
	c := &call{request: q, arguments: gjson.GetBytes(q.Params, "arguments")}
	own := &stop{backend: r.primary, tool: name, arguments: c.arguments}
	own.listing = r.primary.describe(q.ctx, name, func(*link) json.RawMessage { return envelope(q.Params) }, q.yield)
	c.stops = []*stop{own}
	tiers := []engine.Tier{{Name: own.name(), Prepare: func() (engine.Target, error) {
		return c.target(own, func(*link) *exchange { return q.newExchange(r.Server.timeouts(name)) }), nil
	}}}

	var fallbacks []Tier
	if own.effect == ReadOnly && r.Fallbacks != nil && c.standsAlone() {
		fallbacks = r.Fallbacks(name)
	}
	for _, fallback := range fallbacks {
		tiers = append(tiers, c.addTier(fallback))
	}

	passage, err := engine.Chain(q.ctx, tiers)
	switch {
	case q.ctx.Err() != nil:
	case err == nil && passage.Tier > 0:
		q.respond(c.degraded(c.stops[passage.Tier], passage), nil)
	case err == nil && own.response != nil && !own.reply.Outcome.IsError():
		if own.reply.Outcome == policy.OK {
			r.session.note(q.Request, nil)
			c.keep(fallbacks)
		}
		q.respond(own.response.Result, own.response.Error)
	default:
		c.giveUp(err)
	}
}

// standsAlone reports whether the call means the same anywhere: it neither starts
// a task on its server nor goes on with an earlier call.
func (c *call) standsAlone() bool {
	for _, field := range gjson.GetManyBytes(c.Params, "task", "requestState", "inputResponses") {
		if field.Exists() {
			return false
		}
	}
	return true
}

func (s *stop) name() string {
	if s.backend == nil {
		return "cache"
	}
	return s.backend.Name + "/" + s.tool
}

// target returns s as the engine sees it. next returns each send.
func (c *call) target(s *stop, next func(*link) *exchange) engine.Target {
	return engine.Target{
		Dep: s.backend.guards.tool(s.tool),
		Call: engine.Call{
			Pool: s.backend.guards.pool, Repeatable: s.effect != Write,
			OnWait: func(engine.Wait) { c.yield() },
		},
		Send: func(ctx context.Context, _ *engine.Attempt) engine.Reply {
			s.response, s.err = c.send(ctx, s, next)
			s.reply = c.judge(s)
			if s.reply.Outcome.IsError() {
				c.yield()
			}
			return s.reply
		},
	}
}

// send makes one attempt.
func (c *call) send(ctx context.Context, s *stop, next func(*link) *exchange) (*jsonrpc.Response, error) {
	l, err := s.backend.await(ctx, c.yield)
	if err != nil {
		return nil, err
	}
	x := next(l)
	x.meter = &c.meter
	if l.remote != nil && statelessVersion(x.Params) != "" {
		ctx = withParamHeaders(ctx, s.schema, s.arguments)
	}
	if s.effect != ReadOnly {
		l.writes.Add(1)
	}
	resp, err := l.do(ctx, x)
	if err == nil && s.effect != ReadOnly {
		l.writes.Add(-1)
	}

	if _, silent := errors.AsType[timeoutError](err); silent && l.remote == nil {
		go l.endIfHung(s.backend.Timeouts.FirstByte)
	} else if err != nil && l.felled.Load() {
		s.crashes++
	}
	return resp, err
}

// judge reads what came of s's last attempt.
func (c *call) judge(s *stop) (reply engine.Reply) {
	switch {
	case c.ctx.Err() != nil:
		reply.Outcome = policy.CallersFault
	case s.err != nil:
		reply = failure(s.err)
		reply.Final = reply.Final || s.crashes >= maxCrashes
	default:
		reply = s.backend.Errors.judge(s.response, s.arguments, s.effect)
		if reply.Outcome == policy.OK && s != c.stops[0] && !isComplete(s.response.Result) {
			reply.Outcome, reply.Message = policy.CallersFault, "it asked for more input"
		}
	}
	s.doubt = s.doubt || reply.Outcome == policy.Failed
	return reply
}

// isComplete reports whether a result is an answer, and not a question or a task.
func isComplete(result json.RawMessage) bool {
	kind := gjson.GetBytes(result, "resultType")
	return gjson.ParseBytes(result).IsObject() && (!kind.Exists() || kind.Str == "complete")
}
