package gateway

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
)

// net/http sends a piece of a body that outgrows its buffer in up to three system
// calls: what fills the buffer, the rest, and the end of the chunk. Pieces between
// these sizes are worth a copy to send in one.
const leastGathered, mostGathered = 4 << 10, 64 << 10

var gatherings = sync.Pool{New: func() any { return new([]byte) }}

// gatheringConn is a connection whose writes can be joined.
type gatheringConn struct {
	halfCloser
	gathered *[]byte // nil unless they are being joined
}

func (c *gatheringConn) Write(p []byte) (int, error) {
	if c.gathered == nil {
		return c.halfCloser.Write(p)
	}
	*c.gathered = append(*c.gathered, p...)
	return len(p), nil
}

// gather holds writes back until send.
func (c *gatheringConn) gather() { c.gathered = gatherings.Get().(*[]byte) }

func (c *gatheringConn) send() error {
	gathered := c.gathered
	_, err := c.halfCloser.Write(*gathered)
	if err != nil {
		c.Close() // The server believes that it was sent, and would write on after the gap.
	}
	*gathered, c.gathered = (*gathered)[:0], nil
	gatherings.Put(gathered)
	return err
}

type connKey struct{}

// rememberConn is an http.Server's ConnContext.
func rememberConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// gathering returns w with each large piece sent at once, in one system call. Under
// TLS, which also writes of its own accord, it returns w.
func gathering(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if conn, ok := r.Context().Value(connKey{}).(*gatheringConn); ok {
		return &gatheringWriter{w, conn}
	}
	return w
}

type gatheringWriter struct {
	http.ResponseWriter
	conn *gatheringConn
}

func (w *gatheringWriter) Write(p []byte) (int, error) {
	if len(p) < leastGathered || len(p) > mostGathered {
		return w.ResponseWriter.Write(p)
	}
	w.conn.gather()
	n, err := w.ResponseWriter.Write(p)
	return n, cmp.Or(err, http.NewResponseController(w.ResponseWriter).Flush(), w.conn.send())
}

// Unwrap is for http.ResponseController.
func (w *gatheringWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
