package mcp

import (
	"context"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"
)

// copier is what a [watchdog] needs of a [backend] to try a read on a copy of the server.
type copier interface {
	isOverdue(x *exchange) bool
	answersOnCopy(ctx context.Context, x *exchange) bool
}

// isOverdue reports whether x has taken far longer than its tool usually does. Nothing less is
// worth doing its work twice for, so a tool that has never answered is never overdue.
func (b *backend) isOverdue(x *exchange) bool {
	usual := b.dependencies.latency(x.tool)
	return usual > 0 && time.Since(x.started) >= farSlower*usual
}

// answersOnCopy starts a second copy of the server, repeats the read x there, and reports whether
// that succeeds before ctx ends. The client sees nothing of the copy. So its answer, which lacks
// anything that it would have asked the client for, serves only as evidence.
func (b *backend) answersOnCopy(ctx context.Context, x *exchange) bool {
	conn, err := b.open(ctx, func(conn *connection, msg *jsonrpc.Request) {
		if msg.IsCall() {
			go conn.sendOneWay(noAnswer(msg.ID))
		}
	})
	if err != nil {
		return false
	}
	defer func() {
		conn.end(nil)
		conn.transport.Close()
	}()
	if b.role.setUp(conn) != nil {
		return false
	}
	result, err := conn.query(ctx, x.Method, x.Params, x.timeouts.first)
	return err == nil && isComplete(result) && !gjson.GetBytes(result, "isError").Bool()
}
