package mcp

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
)

// session is what the client has set up with its server, and a new one must be told.
type session struct {
	mu sync.Mutex
	// handshake is the params of initialize, in the revisions that have it.
	handshake json.RawMessage
	// envelope is that of the first request, in those that do not.
	envelope json.RawMessage
	// standing is the requests whose effect lasts, by what each is about.
	standing map[string]*jsonrpc.Request
	// announces says that the client expects to hear when the tools change.
	announces bool
}

// note records a request that has succeeded.
func (s *session) note(req *jsonrpc.Request, result json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch req.Method {
	case methodInitialize:
		s.handshake = req.Params
		s.announces = gjson.GetBytes(result, "capabilities.tools.listChanged").Bool()
	case methodSetLevel, methodSubscribe:
		if s.standing == nil {
			s.standing = map[string]*jsonrpc.Request{}
		}
		s.standing[gjson.GetBytes(req.Params, "uri").Raw] = req
	case methodUnsubscribe:
		delete(s.standing, gjson.GetBytes(req.Params, "uri").Raw)
	}
	if s.envelope == nil && s.handshake == nil && statelessVersion(req.Params) != "" {
		s.envelope = envelope(req.Params)
	}
}

// replay sets a new server up as the client did the old. It returns when the
// server has shown that it is running, so that no write is lost to a bad start.
func (s *session) replay(l *link, patience time.Duration) error {
	s.mu.Lock()
	handshake, envelope, standing := s.handshake, s.envelope, slices.Collect(maps.Values(s.standing))
	s.mu.Unlock()

	if handshake == nil {
		if envelope == nil {
			return nil
		}
		_, err := l.ask(l.ctx, methodDiscover, envelope, patience)
		return unlessRefused(err)
	}
	if err := shakeHands(l, handshake, patience); err != nil {
		return err
	}
	for _, req := range standing {
		if _, err := l.ask(l.ctx, req.Method, req.Params, promptly); unlessRefused(err) != nil {
			return err
		}
	}
	return nil
}

// ready reports whether l has had the handshake, if there has been one.
func (s *session) ready(l *link) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handshake == nil || l.greeted.Load()
}

func (s *session) announcesChanges() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.announces
}

func shakeHands(l *link, params json.RawMessage, patience time.Duration) error {
	result, err := l.ask(l.ctx, methodInitialize, params, patience)
	if err != nil {
		return err
	}
	l.greet(result)
	l.initialized(&jsonrpc.Request{Method: noteInitialized})
	return nil
}

// unlessRefused drops an error that is the answer of a running server.
func unlessRefused(err error) error {
	if _, own := errors.AsType[*jsonrpc.Error](err); own {
		return nil
	}
	return err
}
