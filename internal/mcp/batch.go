package mcp

import (
	"bytes"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// batches gathers the responses to calls that came together, as revision 2025-03-26
// allows. They must leave together.
type batches struct {
	mu sync.Mutex
	of map[jsonrpc.ID]*batch // by the calls that are yet to be answered
}

type batch struct {
	open      int // calls that are neither answered nor cancelled
	responses [][]byte
}

func (bs *batches) expect(messages []jsonrpc.Message) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.of == nil {
		bs.of = map[jsonrpc.ID]*batch{}
	}
	b := new(batch)
	for _, msg := range messages {
		if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && bs.of[req.ID] == nil {
			bs.of[req.ID] = b
			b.open++
		}
	}
}

// answer returns what is to be written for a response, which may be nothing yet.
// A nil response stands for one that will never come.
func (bs *batches) answer(id jsonrpc.ID, response []byte) []byte {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	b := bs.of[id]
	if b == nil {
		return response
	}
	delete(bs.of, id)
	if response != nil {
		b.responses = append(b.responses, response)
	}
	if b.open--; b.open > 0 || len(b.responses) == 0 {
		return nil
	}
	return slices.Concat([]byte("["), bytes.Join(b.responses, []byte(",")), []byte("]"))
}
