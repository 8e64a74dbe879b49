package gateway

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// net/http sends a chunk that outgrows its buffer in up to three system calls: what
// fills the buffer, the rest, and the chunk's end, which waits for a flush. A chunk
// between these sizes is worth a copy to send in one.
const leastGathered, mostGathered = 4 << 10, 64 << 10

var gatherings = sync.Pool{New: func() any { return new([]byte) }}

// gatheringConn is a connection that can hold writes back until the next.
type gatheringConn struct {
	halfCloser
	holding bool
	held    *[]byte
}

func (c *gatheringConn) Write(p []byte) (int, error) {
	if c.held == nil {
		if !c.holding {
			return c.halfCloser.Write(p)
		}
		c.held = gatherings.Get().(*[]byte)
	}
	held, before := c.held, len(*c.held)
	if *held = append(*held, p...); c.holding {
		return len(p), nil
	}
	n, err := c.halfCloser.Write(*held)
	*held, c.held = (*held)[:0], nil
	gatherings.Put(held)
	return max(n-before, 0), err
}

type connKey struct{}

// rememberConn is an http.Server's ConnContext.
func rememberConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// gathering returns w with each large chunk sent in one system call. It returns w
// itself under TLS, which also writes of its own accord, and where there are no chunks.
func gathering(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if conn, ok := r.Context().Value(connKey{}).(*gatheringConn); ok && r.ProtoAtLeast(1, 1) {
		return &gatheringWriter{w, conn}
	}
	return w
}

type gatheringWriter struct {
	http.ResponseWriter
	conn *gatheringConn
}

func (w *gatheringWriter) Write(p []byte) (int, error) {
	// A body of known length has no chunk's end to follow and release what is held.
	if len(p) >= leastGathered && len(p) <= mostGathered && w.conn.held == nil && w.Header()["Content-Length"] == nil {
		w.conn.holding = true
		defer func() { w.conn.holding = false }()
	}
	return w.ResponseWriter.Write(p)
}

// Unwrap is for http.ResponseController.
func (w *gatheringWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
