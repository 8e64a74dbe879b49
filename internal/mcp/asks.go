package mcp

import (
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// asks is the server's requests that the client has yet to answer.
type asks struct {
	mu   sync.Mutex
	open map[jsonrpc.ID]ask // by the id that the client knows
	// restarted says that a server has ended. The next uses the same ids again,
	// and must not be given the answers that were meant for the last.
	restarted bool
}

type ask struct {
	link   *link
	id     jsonrpc.ID // the server's
	resume func()
}

// translate returns a server's request or notification as the client is to see
// it, or nil if it is not to.
func (a *asks) translate(l *link, msg *jsonrpc.Request) *jsonrpc.Request {
	if !msg.IsCall() && msg.Method != noteCancelled {
		return msg
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !msg.IsCall() {
		for id, open := range a.open {
			if open.link == l && open.id == cancelledID(msg.Params) {
				delete(a.open, id)
				open.resume()
				return cancellation(id, msg.Params)
			}
		}
		return msg
	}
	if l.ctx.Err() != nil {
		return nil
	}
	shown := *msg
	if a.restarted {
		shown.ID = newID()
	}
	if a.open == nil {
		a.open = map[jsonrpc.ID]ask{}
	}
	open := ask{l, msg.ID, func() {}}
	if msg.Method != methodPing { // which no call waits for
		open.resume = l.pause()
	}
	a.open[shown.ID] = open
	return &shown
}

// answer takes the client's response to the server that asked, if it still runs.
func (a *asks) answer(resp *jsonrpc.Response) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if open, ok := a.open[resp.ID]; ok {
		delete(a.open, resp.ID)
		open.resume()
		resp.ID = open.id
		go open.link.tell(resp)
	}
}

// withdraw forgets what l asked, and returns the cancellations that tell the client.
func (a *asks) withdraw(l *link) (notes []*jsonrpc.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.restarted = true
	for id, open := range a.open {
		if open.link == l {
			delete(a.open, id)
			notes = append(notes, cancellation(id, set(nil, "reason", "the server has ended")))
		}
	}
	return notes
}
