package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/policy"
)

// request is one of the client's messages, from its arrival to its response.
// Messages keep their order in both directions, unless one has to wait.
type request struct {
	*jsonrpc.Request
	relay  *relay
	ctx    context.Context
	cancel context.CancelCauseFunc

	// standAside lets the client's next message go on.
	standAside func()
	// handled, until closed, holds back what the server said after its response.
	handled chan struct{}
	sends   int
}

// newExchange returns the next send of q to its own server.
func (q *request) newExchange(timeouts Timeouts) *exchange {
	q.release()
	q.handled = make(chan struct{})
	x := &exchange{Request: q.Request, timeouts: timeouts, sent: q.standAside, handled: q.handled}
	if q.Method == methodInitialize { // What follows it needs the session that it opens.
		x.sent = nil
	}
	// A subscription is known by its request's id.
	if q.sends++; q.sends > 1 && q.Method != methodListen {
		x.Request = &jsonrpc.Request{ID: newID(), Method: q.Method, Params: q.Params}
	}
	return x
}

// release lets the server's next message go on.
func (q *request) release() {
	if q.handled != nil {
		close(q.handled)
		q.handled = nil
	}
}

// yield holds nothing else back, as q is about to wait.
func (q *request) yield() {
	q.standAside()
	q.release()
}

func (q *request) end() {
	q.yield()
	q.cancel(nil)
	r := q.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.requests[q.ID] == q {
		delete(r.requests, q.ID)
	}
}

// respond answers q, unless the client has cancelled it.
func (q *request) respond(result json.RawMessage, err error) {
	if q.ctx.Err() == nil {
		q.relay.write(&jsonrpc.Response{ID: q.ID, Result: result, Error: err})
	}
}

// fail answers q with an error of weir's own.
func (q *request) fail(message string) {
	q.respond(nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: message})
}

// forward relays a request that is not a tool's call. It is neither paced nor
// timed, but outlasts a restart if it is safe to repeat.
func (q *request) forward() {
	b := q.relay.primary
	if b.current() == nil && q.standIn() {
		return
	}
	call := policy.Call{Repeatable: isRepeatable(q.Method)}
	for deadline := time.Now().Add(b.Policy.MaxWait); ; {
		err := q.forwardOnce()
		if err == nil || q.ctx.Err() != nil {
			return
		}
		q.yield()
		reply := failure(err)
		if reply.Outcome.IsError() && q.standIn() {
			return
		}
		if q.Method == methodListen { // It stands for as long as the server takes.
			call, deadline = policy.Call{Repeatable: true}, time.Now().Add(policy.Forever)
		}
		backoff, again := call.Retry(b.guards.policies[""], &reply.Result, rand.Float64())
		// A server that has never been there is a mistake, and not worth a wait.
		mistake := q.opens() && reply.Outcome == policy.Unavailable && reply.Status == 0
		if !again || mistake || backoff > time.Until(deadline) {
			if reply.Outcome == policy.Failed && !call.Repeatable {
				err = fmt.Errorf("outcome unknown, as %w", err)
			}
			q.fail(fmt.Sprintf("weir: %s: %v", b.Name, err))
			return
		}
		if !sleep(q.ctx, backoff) {
			return
		}
	}
}

// forwardOnce sends q, and passes on the response if one comes.
func (q *request) forwardOnce() error {
	b := q.relay.primary
	l, err := b.await(q.ctx, q.yield)
	if err != nil {
		return err
	}
	resp, err := l.do(q.ctx, q.newExchange(Timeouts{policy.Forever, policy.Forever}))
	if err != nil {
		return err
	}
	if resp.Error != nil {
		q.respond(nil, resp.Error)
		return nil
	}
	if q.Method == methodInitialize {
		l.greet(resp.Result)
	}
	if q.opens() || q.Method == methodListTools {
		b.copies.keep(q.Method, q.Params, resp.Result)
	}
	q.succeed(resp.Result)
	return nil
}

// standIn answers for a server that is down, if it can.
func (q *request) standIn() bool {
	if q.Method == methodPing {
		q.respond(json.RawMessage("{}"), nil)
		return true
	}
	if !q.opens() && q.Method != methodListTools {
		return false
	}
	result := q.relay.primary.copies.find(q.Method, q.Params)
	if result == nil {
		return false
	}
	if gjson.GetBytes(result, "ttlMs").Exists() {
		result = set(result, "ttlMs", 0)
	}
	q.relay.stale.Store(true)
	q.succeed(result)
	return true
}

// succeed takes note of q's result, and gives it to the client.
func (q *request) succeed(result json.RawMessage) {
	q.relay.session.note(q.Request, result)
	if q.Method == methodListTools {
		q.relay.primary.catalog.learn(result)
		result = q.relay.loosenSchemas(result)
	}
	q.respond(result, nil)
}

// opens reports whether q is how a client begins.
func (q *request) opens() bool { return q.Method == methodInitialize || q.Method == methodDiscover }

// isRepeatable reports whether the protocol's method is safe to send twice.
func isRepeatable(method string) bool {
	return slices.Contains([]string{
		methodInitialize, methodDiscover, methodPing, methodListTools, methodListen, methodSetLevel, methodSubscribe, methodUnsubscribe,
		"resources/list", "resources/templates/list", "resources/read", "prompts/list", "prompts/get", "completion/complete",
		"tasks/get", "tasks/list", "tasks/result",
	}, method)
}
