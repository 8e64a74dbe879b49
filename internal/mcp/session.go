package mcp

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
)

// The client does not know when its server is restarted. To keep it that way, what
// the client has set up is replayed to the new server, and what the old server had
// asked of the client is cancelled.

// session records what the client has set up with the primary. It is safe for
// concurrent use.
type session struct {
	mu sync.Mutex
	// initializeParams is the client's handshake, in the revisions that have one.
	initializeParams json.RawMessage
	// baseParams is taken from the client's first request, in the stateless revisions.
	baseParams json.RawMessage
	// lasting holds the requests whose effect lasts: each subscription under its
	// URI, and the log level under "".
	lasting map[string]*jsonrpc.Request
	// listChanged is the server's capability of announcing changes to its tools.
	listChanged bool
}

// record takes note of a request that has succeeded.
func (s *session) record(req *jsonrpc.Request, result json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch req.Method {
	case methodInitialize:
		s.initializeParams = req.Params
		s.listChanged = gjson.GetBytes(result, "capabilities.tools.listChanged").Bool()
	case methodSetLevel, methodSubscribe:
		if s.lasting == nil {
			s.lasting = map[string]*jsonrpc.Request{}
		}
		s.lasting[gjson.GetBytes(req.Params, "uri").Raw] = req
	case methodUnsubscribe:
		delete(s.lasting, gjson.GetBytes(req.Params, "uri").Raw)
	}
	if s.baseParams == nil && s.initializeParams == nil && statelessVersion(req.Params) != "" {
		s.baseParams = baseParamsOf(req.Params)
	}
}

// replay sets up a new server as the client set up the old one. A stateless server
// needs no setup, but is still sent one request to prove that it runs: a write
// sent to a server that then fails to start could not be retried.
func (s *session) replay(conn *connection, limit timeout) error {
	s.mu.Lock()
	initializeParams, baseParams, lasting := s.initializeParams, s.baseParams, slices.Collect(maps.Values(s.lasting))
	s.mu.Unlock()

	if initializeParams == nil {
		if baseParams == nil { // The client has set up nothing yet.
			return nil
		}
		_, err := conn.query(conn.ctx, methodDiscover, baseParams, limit)
		return ignoreRPCError(err)
	}
	if err := conn.handshake(initializeParams, limit); err != nil {
		return err
	}
	for _, req := range lasting {
		if _, err := conn.query(conn.ctx, req.Method, req.Params, limit); ignoreRPCError(err) != nil {
			return err
		}
	}
	return nil
}

// ignoreRPCError drops an error response, which still shows that the server runs.
func ignoreRPCError(err error) error {
	if isRPCError(err) {
		return nil
	}
	return err
}

// hasHandshake reports whether the client has had an answer to initialize.
func (s *session) hasHandshake() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.initializeParams != nil
}

// announcesToolChanges reports whether the client expects to be notified when the
// list of tools changes.
func (s *session) announcesToolChanges() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listChanged
}

// serverRequests tracks the primary's requests that the client has yet to answer,
// such as those for sampling or elicitation. It is safe for concurrent use.
type serverRequests struct {
	mu      sync.Mutex
	pending map[jsonrpc.ID]serverRequest // by the id that the client sees
	// restarted says that a server has ended. Its successor will use the same ids
	// again, so from then on they are replaced. Otherwise a late answer to the old
	// server's question could be taken as the answer to the new one's.
	restarted bool
	// unanswerable says that the client has closed its output.
	unanswerable bool
}

type serverRequest struct {
	conn           *connection
	id             jsonrpc.ID // the id that the server gave it
	resumeTimeouts func()
}

// toClient returns a server's request or notification as the client should see it,
// or nil if it should be dropped.
func (s *serverRequests) toClient(conn *connection, msg *jsonrpc.Request) *jsonrpc.Request {
	switch {
	case msg.IsCall():
		return s.add(conn, msg)
	case msg.Method == notificationCancelled:
		return s.cancel(conn, msg)
	}
	return msg
}

// add starts to track a request. It returns nil if conn has ended already, or the
// client cannot answer.
func (s *serverRequests) add(conn *connection, msg *jsonrpc.Request) *jsonrpc.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn.ctx.Err() != nil {
		return nil
	}
	if s.unanswerable {
		go conn.sendOneWay(noAnswer(msg.ID))
		return nil
	}
	forClient := *msg
	if s.restarted {
		forClient.ID = newID()
	}
	if s.pending == nil {
		s.pending = map[jsonrpc.ID]serverRequest{}
	}
	req := serverRequest{conn, msg.ID, func() {}}
	if msg.Method != methodPing { // No tool call waits for the answer to a ping.
		req.resumeTimeouts = conn.pauseTimeouts()
	}
	s.pending[forClient.ID] = req
	return &forClient
}

// cancel forgets the request that the server cancels with msg, and returns the
// cancellation with the id that the client knows.
func (s *serverRequests) cancel(conn *connection, msg *jsonrpc.Request) *jsonrpc.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, req := range s.pending {
		if req.conn == conn && req.id == cancelledID(msg.Params) {
			delete(s.pending, id)
			req.resumeTimeouts()
			return cancellation(id, msg.Params)
		}
	}
	return msg
}

// respond passes the client's response to the server that asked, if it still runs.
func (s *serverRequests) respond(resp *jsonrpc.Response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if req, ok := s.pending[resp.ID]; ok {
		delete(s.pending, resp.ID)
		req.resumeTimeouts()
		resp.ID = req.id
		go req.conn.sendOneWay(resp)
	}
}

// refuseAll answers the pending requests, and all later ones, with an error. The client has
// closed its output, and a call that waited for its answer would never end.
func (s *serverRequests) refuseAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswerable = true
	for id, req := range s.pending {
		delete(s.pending, id)
		req.resumeTimeouts()
		go req.conn.sendOneWay(noAnswer(req.id))
	}
}

func noAnswer(id jsonrpc.ID) *jsonrpc.Response {
	return &jsonrpc.Response{ID: id, Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "weir: the client has closed its output, and cannot answer"}}
}

// cancelAll forgets the requests of a connection that has ended, and returns the
// cancellations to send to the client.
func (s *serverRequests) cancelAll(conn *connection) (cancellations []*jsonrpc.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restarted = true
	for id, req := range s.pending {
		if req.conn == conn {
			delete(s.pending, id)
			cancellations = append(cancellations, cancellation(id, setField(nil, "reason", "the server has ended")))
		}
	}
	return cancellations
}
