package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/policy"
)

// request is one of the client's messages, from its arrival to its response.
//
// Each request has its own goroutine, yet messages must keep their order in both
// directions, as they would without weir. So a request blocks the client's next
// message until it has been sent itself, and its response blocks the server's next
// message until it has been passed on. A request that is about to wait, for a rate
// limit, a retry or a restart, unblocks both, so that it delays nothing else.
type request struct {
	*jsonrpc.Request
	relay  *relay
	ctx    context.Context
	cancel context.CancelCauseFunc

	// unblockClient lets the client's next message through. It may be called twice.
	unblockClient func()
	// handled is closed to let through what the server sent after its response.
	handled chan struct{}
	// attempts counts the exchanges made with the primary.
	attempts  int
	responded atomic.Bool
}

// newExchange returns the next attempt at sending req to the primary.
func (req *request) newExchange(limits timeouts) *exchange {
	req.unblockServer()
	req.handled = make(chan struct{})
	x := &exchange{Request: req.Request, timeouts: limits, onSent: req.unblockClient, handled: req.handled}
	if req.Method == methodInitialize {
		// Later messages need the session that it opens, so they wait for its response.
		x.onSent = nil
	}
	// A retry gets a new id, so that a late response to an earlier attempt is not
	// taken for its own. A subscription keeps its id, by which the client knows it.
	if req.attempts++; req.attempts > 1 && req.Method != methodListen {
		x.Request = &jsonrpc.Request{ID: newID(), Method: req.Method, Params: req.Params}
	}
	return x
}

// unblockServer lets the server's next message through.
func (req *request) unblockServer() {
	if req.handled != nil {
		close(req.handled)
		req.handled = nil
	}
}

// unblock lets other messages overtake req in both directions.
func (req *request) unblock() {
	req.unblockClient()
	req.unblockServer()
}

// finish releases all that req holds.
func (req *request) finish() {
	req.unblock()
	req.cancel(nil)
	r := req.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.requests[req.ID] == req { // The client may have used the id again already.
		delete(r.requests, req.ID)
	}
}

// respond answers req, unless it has been answered or cancelled.
func (req *request) respond(result json.RawMessage, err error) {
	if req.ctx.Err() == nil && !req.responded.Swap(true) {
		req.relay.writeClient(&jsonrpc.Response{ID: req.ID, Result: result, Error: err})
	}
}

// fail answers req with a JSON-RPC error of weir's own.
func (req *request) fail(message string) {
	req.respond(nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: message})
}

// forward relays a request that is not a tool call. Such a request is not paced,
// has no timeout and counts toward no circuit, so it does not go through the
// engine. It is still retried by the server's policy, and so survives a restart
// if it is safe to repeat.
func (req *request) forward() {
	primary := req.relay.primary
	if primary.current() == nil && req.answerWithoutServer() {
		return
	}
	retries := policy.Call{Repeatable: isRepeatable(req.Method)}
	for deadline := time.Now().Add(primary.Policy.MaxWait); ; {
		err := req.forwardOnce()
		if err == nil || req.ctx.Err() != nil {
			return
		}
		req.unblock()
		reply := classifyFailure(err)
		if reply.Outcome.IsError() && req.answerWithoutServer() {
			return
		}
		if req.Method == methodListen { // A subscription is renewed however long the server is down.
			retries, deadline = policy.Call{Repeatable: true}, time.Now().Add(policy.Forever)
		}
		backoff, again := retries.Retry(primary.dependencies.defaultPolicy, &reply.Result, rand.Float64())
		// If even the first request cannot reach the server, its address is probably
		// wrong, and waiting would only delay the error.
		misconfigured := req.opensSession() && reply.Outcome == policy.Unavailable && reply.Status == 0
		if !again || misconfigured || backoff > time.Until(deadline) {
			if reply.Outcome == policy.Failed && !retries.Repeatable {
				err = fmt.Errorf("outcome unknown, as %w", err)
			}
			req.fail(fmt.Sprintf("weir: %s: %v", primary.Name, err))
			return
		}
		if !sleep(req.ctx, backoff) {
			return
		}
	}
}

// forwardOnce makes one attempt, and passes on the response if one comes.
func (req *request) forwardOnce() error {
	primary := req.relay.primary
	conn, err := primary.await(req.ctx, primary.timeouts().first, req.unblock)
	if err != nil {
		return err
	}
	never := timeout{after: policy.Forever}
	resp, err := conn.do(req.ctx, req.newExchange(timeouts{never, never}))
	if err != nil {
		return err
	}
	if resp.Error != nil {
		req.respond(nil, resp.Error)
		return nil
	}
	if req.Method == methodInitialize {
		conn.setInitialized(resp.Result)
	}
	if req.asksForMetadata() {
		primary.metadata.save(req.Method, req.Params, resp.Result)
	}
	req.succeed(resp.Result)
	return nil
}

// answerWithoutServer answers req while the server is down, and reports whether it
// could. It can answer a ping, and a request for metadata that has been saved.
func (req *request) answerWithoutServer() bool {
	if req.Method == methodPing {
		req.respond(json.RawMessage("{}"), nil)
		return true
	}
	if !req.asksForMetadata() {
		return false
	}
	result := req.relay.primary.metadata.find(req.Method, req.Params)
	if result == nil {
		return false
	}
	if gjson.GetBytes(result, "ttlMs").Exists() { // The client must not cache an old result.
		result = setField(result, "ttlMs", 0)
	}
	req.relay.usedSavedMetadata.Store(true)
	req.succeed(result)
	return true
}

// succeed records what weir needs from req's result, and gives it to the client.
func (req *request) succeed(result json.RawMessage) {
	req.relay.session.record(req.Request, result)
	if req.Method == methodListTools {
		req.relay.primary.catalog.add(result)
		result = req.relay.loosenSchemas(result)
	}
	req.respond(result, nil)
}

// opensSession reports whether req is the request that a client begins with.
func (req *request) opensSession() bool {
	return req.Method == methodInitialize || req.Method == methodDiscover
}

// asksForMetadata reports whether req's result describes the server or its tools.
func (req *request) asksForMetadata() bool {
	return req.opensSession() || req.Method == methodListTools
}

// isRepeatable reports whether a method of the protocol is safe to send twice.
func isRepeatable(method string) bool {
	return slices.Contains([]string{
		methodInitialize, methodDiscover, methodPing, methodListTools, methodListen, methodSetLevel, methodSubscribe, methodUnsubscribe,
		"resources/list", "resources/templates/list", "resources/read", "prompts/list", "prompts/get", "completion/complete",
		"tasks/get", "tasks/list", "tasks/result",
	}, method)
}
