package gateway

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// This file saves system calls on streamed replies. net/http writes a chunk that
// is larger than its buffer in up to three calls: the part that fills the
// buffer, the remainder, and on the next flush the CRLF that ends the chunk. For
// a chunk between these sizes it is cheaper to copy the parts into one buffer
// and write once.
const minCoalesced, maxCoalesced = 4 << 10, 64 << 10

var coalescingBuffers = sync.Pool{New: func() any { return new([]byte) }}

// coalescingConn is a connection that buffers writes while holding is set, and
// sends them together with the first write after it is cleared.
type coalescingConn struct {
	halfCloser
	holding bool
	held    *[]byte
}

func (c *coalescingConn) Write(p []byte) (int, error) {
	if c.held == nil {
		if !c.holding {
			return c.halfCloser.Write(p)
		}
		c.held = coalescingBuffers.Get().(*[]byte)
	}
	held, before := c.held, len(*c.held)
	if *held = append(*held, p...); c.holding {
		return len(p), nil
	}
	n, err := c.halfCloser.Write(*held)
	*held, c.held = (*held)[:0], nil
	coalescingBuffers.Put(held)
	return max(n-before, 0), err
}

type connKey struct{}

// rememberConn is an http.Server's ConnContext.
func rememberConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// coalescing wraps w so that each large chunk is sent in one system call. It
// returns w unchanged for HTTP/1.0, which has no chunks, and under TLS, which
// makes writes of its own that must not be held back.
func coalescing(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if conn, ok := r.Context().Value(connKey{}).(*coalescingConn); ok && r.ProtoAtLeast(1, 1) {
		return &coalescingWriter{w, conn}
	}
	return w
}

// coalescingWriter has its connection buffer what net/http writes during a large
// Write. The CRLF that ends the chunk then sends it all.
type coalescingWriter struct {
	http.ResponseWriter
	conn *coalescingConn
}

func (w *coalescingWriter) Write(p []byte) (int, error) {
	// A body with a Content-Length is not chunked, so no later write would be sure
	// to send what was buffered.
	if len(p) >= minCoalesced && len(p) <= maxCoalesced && w.conn.held == nil && w.Header()["Content-Length"] == nil {
		w.conn.holding = true
		defer func() { w.conn.holding = false }()
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap is for http.ResponseController.
func (w *coalescingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
