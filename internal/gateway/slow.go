package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 256 << 10
	// idleTimeout outlasts clients' own, so that they close first and never send
	// a call on a connection that is being closed.
	idleTimeout = 10 * time.Minute
	// timePerByte is the slowest that a request's body may keep arriving.
	timePerByte = time.Millisecond
)

// watchedBody fails a request whose body stops or only trickles. It counts
// only the time spent in Read, so a call's wait for its turn costs nothing.
type watchedBody struct {
	io.ReadCloser
	stall time.Duration
	left  time.Duration

	// An upload may still be read after its handler has returned, when the
	// connection's deadline has become the next request's.
	mu   sync.Mutex
	conn *http.ResponseController // nil once released
}

func watchBody(w http.ResponseWriter, body io.ReadCloser, stall time.Duration) *watchedBody {
	b := &watchedBody{ReadCloser: body, stall: stall, left: stall, conn: http.NewResponseController(w)}
	// If nothing reads the body, this bounds the server's own attempt to skip it.
	b.setDeadline(time.Now().Add(stall))
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	start := time.Now()
	b.setDeadline(start.Add(b.left))
	n, err := b.ReadCloser.Read(p)
	b.left = min(b.stall, b.left-time.Since(start)+time.Duration(n)*timePerByte)
	if errors.Is(err, io.EOF) {
		// The server now reads on to notice a hang-up, and would take a
		// deadline for one.
		b.setDeadline(time.Time{})
		b.release()
	}
	return n, err
}

func (b *watchedBody) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil {
		_ = b.conn.SetReadDeadline(t) // fails only if the connection is closed, as Read then does
	}
}

func (b *watchedBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conn = nil
}

// listener yields connections that give up on a caller who has stopped reading,
// and would otherwise keep its place among the calls in flight for ever.
type listener struct {
	net.Listener
	stall time.Duration
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if tcp, ok := c.(*net.TCPConn); ok {
		return &gatheringConn{halfCloser: watchConn(tcp, l.stall)}, nil
	}
	return c, err
}

// halfCloser keeps CloseWrite in view. The server needs it to get a refusal to
// a caller who is still sending.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// watchedConn fails a write that gets nowhere for stall. It always has a deadline,
// but moves it only once that has passed, since a stream makes many writes.
type watchedConn struct {
	halfCloser
	stall time.Duration
}

func watchConn(c halfCloser, stall time.Duration) *watchedConn {
	w := &watchedConn{c, stall}
	w.extend()
	return w
}

func (c *watchedConn) extend() {
	_ = c.halfCloser.SetWriteDeadline(time.Now().Add(c.stall)) // fails only if it is closed, as Write then does
}

func (c *watchedConn) Write(p []byte) (int, error) {
	for written, extended := 0, false; ; extended = true {
		n, err := c.halfCloser.Write(p[written:])
		written += n
		if extended && n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		c.extend()
	}
}

// The server would clear the deadline after each request, and at an upgrade.

func (*watchedConn) SetWriteDeadline(time.Time) error { return nil }
func (c *watchedConn) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
