package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// promptly bounds what a server has no reason to be slow at.
const promptly = 5 * time.Second

// link is one life of a server: one process, or one HTTP session.
type link struct {
	conn   sdk.Connection
	remote *remote // conn, if it is one
	// hear is given the server's requests and notifications, in order.
	hear func(*link, *jsonrpc.Request)

	// ctx ends with the link, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc

	// envelope is the params that each request to a fallback starts from. It is
	// set before the link is used.
	envelope json.RawMessage

	heard   atomic.Bool // the server has answered something
	greeted atomic.Bool // it has had its initialize
	felled  atomic.Bool // it ended in the middle of a tool call
	// writes counts the calls that change something and have had no response.
	writes atomic.Int64

	mu      sync.Mutex
	pending map[jsonrpc.ID]*exchange
}

func newLink(ctx context.Context, conn sdk.Connection, hear func(*link, *jsonrpc.Request)) *link {
	l := &link{conn: conn, hear: hear, pending: map[jsonrpc.ID]*exchange{}}
	l.remote, _ = conn.(*remote)
	l.ctx, l.end = context.WithCancelCause(ctx)
	go l.read()
	return l
}

func (l *link) read() {
	for {
		msg, err := l.conn.Read(l.ctx)
		if err != nil {
			l.felled.Store(slices.ContainsFunc(l.exchanges(), func(x *exchange) bool { return x.Method == methodCallTool }))
			l.end(err)
			return
		}
		l.receive(msg)
	}
}

func (l *link) receive(msg jsonrpc.Message) {
	switch msg := msg.(type) {
	case *jsonrpc.Request:
		if msg.Method != noteProgress || l.progress(msg.Params) {
			l.hear(l, msg)
		}
	case *jsonrpc.Response:
		l.heard.Store(true)
		// With nobody waiting for it, the client has had its answer or wants none.
		if x := l.take(msg.ID); x != nil {
			x.response <- msg
			if x.handled != nil {
				<-x.handled
			}
		}
	}
}

// progress counts a notification as a sign of life, and reports whether it is news.
func (l *link) progress(params json.RawMessage) bool {
	token := gjson.GetBytes(params, "progressToken")
	for _, x := range l.exchanges() {
		if x.token.Exists() && x.token.Type == token.Type && x.token.String() == token.String() {
			x.touch()
			return x.meter == nil || x.meter.advance(x, gjson.GetBytes(params, "progress").Num)
		}
	}
	return true
}

// pause stops the clocks of the requests under way, any of which may be waiting
// for what the server has just asked of the client, and so of a person.
func (l *link) pause() (resume func()) {
	paused := l.exchanges()
	for _, x := range paused {
		x.pauses.Add(1)
	}
	return func() {
		for _, x := range paused {
			x.touch()
			x.pauses.Add(-1)
		}
	}
}

func (l *link) exchanges() []*exchange {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.pending))
}

// take ends the wait for the response to id, and returns who was waiting.
func (l *link) take(id jsonrpc.ID) *exchange {
	l.mu.Lock()
	defer l.mu.Unlock()
	x := l.pending[id]
	delete(l.pending, id)
	return x
}

// write sends msg, and ends the link if that shows it to be broken.
func (l *link) write(ctx context.Context, msg jsonrpc.Message) error {
	err := l.conn.Write(ctx, msg)
	if unsent, ok := errors.AsType[*unsentError](err); ok && unsent.broken && ctx.Err() == nil {
		// A process that has died is about to say how.
		if l.remote != nil || sleep(l.ctx, grace) {
			l.end(unsent.cause)
		}
	}
	return err
}

// tell sends a message that gets no response, and so no error either.
func (l *link) tell(msg jsonrpc.Message) {
	ctx, cancel := context.WithTimeout(l.ctx, promptly)
	defer cancel()
	go func() {
		defer cancel()
		_ = l.write(ctx, msg)
	}()
	<-ctx.Done()
}

// greet notes the result of initialize.
func (l *link) greet(result json.RawMessage) {
	if l.remote != nil {
		l.remote.version.Store(new(gjson.GetBytes(result, "protocolVersion").Str))
	}
	l.greeted.Store(true)
}

// initialized ends the handshake with note. A remote server's own stream is
// opened first, since what it sends before that is lost.
func (l *link) initialized(note *jsonrpc.Request) {
	if l.remote != nil {
		opening, opened := context.WithTimeout(l.ctx, grace)
		go l.remote.listen(l.ctx, opened, l.receive)
		<-opening.Done()
	}
	l.tell(note)
}

// endIfHung ends a server that does not answer even a ping within patience,
// unless it may be in the middle of a write.
func (l *link) endIfHung(patience time.Duration) {
	_, err := l.ask(l.ctx, methodPing, nil, patience)
	if _, silent := errors.AsType[timeoutError](err); silent && l.writes.Load() == 0 {
		l.end(errors.New("its server has hung"))
	}
}

// ask makes a request of weir's own, and returns its result. The error is a
// *jsonrpc.Error if the server refused it.
func (l *link) ask(ctx context.Context, method string, params json.RawMessage, patience time.Duration) (json.RawMessage, error) {
	resp, err := l.do(ctx, &exchange{
		Request:  &jsonrpc.Request{ID: newID(), Method: method, Params: params},
		timeouts: Timeouts{patience, patience},
	})
	if err != nil {
		return nil, err
	}
	return resp.Result, resp.Error
}
