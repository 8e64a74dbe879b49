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
	// defaultStallTimeout is as long as a model may be silent. A caller may be uploading
	// from a slow pipe, or running a tool in the middle of a stream.
	defaultStallTimeout = 10 * time.Minute
	// unadmittedTimeout is shorter, and bounds what a caller can hold open without the
	// token: its headers, and the body of a request that has been refused.
	unadmittedTimeout = time.Minute
	// idleTimeout is longer than clients' own idle timeouts, so that the client
	// closes first and never sends a call on a connection that is being closed.
	idleTimeout = 10 * time.Minute
	// timePerByte sets the slowest rate at which a request's body may arrive: 1,000
	// bytes a second.
	timePerByte = time.Millisecond
)

// timeoutBody fails a request whose body stops arriving or arrives too slowly.
//
// The caller starts with a budget of stallTimeout. Time spent in Read uses it
// up, and each byte earns timePerByte back, up to stallTimeout. Time outside
// Read, such as the call's wait in the queue, does not count.
type timeoutBody struct {
	io.ReadCloser
	stallTimeout time.Duration
	left         time.Duration // of the budget

	// The transport may still read the body after the handler has returned. By then
	// the connection's deadline belongs to the next request, so release stops this
	// body from setting it.
	mu   sync.Mutex
	conn *http.ResponseController // nil once released
}

func newTimeoutBody(w http.ResponseWriter, body io.ReadCloser, stallTimeout time.Duration) *timeoutBody {
	b := &timeoutBody{ReadCloser: body, stallTimeout: stallTimeout, left: stallTimeout, conn: http.NewResponseController(w)}
	// If the handler never reads the body, the server reads and discards it. This
	// deadline bounds that too.
	b.setDeadline(time.Now().Add(min(stallTimeout, unadmittedTimeout)))
	return b
}

func (b *timeoutBody) Read(p []byte) (int, error) {
	start := time.Now()
	b.setDeadline(start.Add(b.left))
	n, err := b.ReadCloser.Read(p)
	b.left = min(b.stallTimeout, b.left-time.Since(start)+time.Duration(n)*timePerByte)
	if errors.Is(err, io.EOF) {
		// From here the server keeps reading in the background to notice a hang-up. It
		// would mistake an expired deadline for one, and cancel the call.
		b.setDeadline(time.Time{})
		b.release()
	}
	return n, err
}

func (b *timeoutBody) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil {
		_ = b.conn.SetReadDeadline(t) // fails only if the connection is closed, as Read then does
	}
}

func (b *timeoutBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conn = nil
}

// listener wraps each accepted connection in a timeoutConn and a coalescingConn.
type listener struct {
	net.Listener
	stallTimeout time.Duration
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if tcp, ok := c.(*net.TCPConn); ok {
		return &coalescingConn{halfCloser: newTimeoutConn(tcp, l.stallTimeout)}, nil
	}
	return c, err
}

// halfCloser is a connection with CloseWrite, which the wrappers must not hide.
// net/http uses it so that a caller who is still sending can read a refusal
// before the connection closes.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// timeoutConn fails a write that makes no progress for stallTimeout. Without it,
// a caller that stopped reading would hold its concurrency slot for ever.
//
// A stream makes many writes, so the deadline is not reset before each. It is
// extended only when it expires, and the write fails if a whole further period
// passes with nothing written.
type timeoutConn struct {
	halfCloser
	stallTimeout time.Duration
}

func newTimeoutConn(c halfCloser, stallTimeout time.Duration) *timeoutConn {
	w := &timeoutConn{c, stallTimeout}
	w.extend()
	return w
}

func (c *timeoutConn) extend() {
	_ = c.halfCloser.SetWriteDeadline(time.Now().Add(c.stallTimeout)) // fails only if it is closed, as Write then does
}

func (c *timeoutConn) Write(p []byte) (int, error) {
	for written, extended := 0, false; ; extended = true {
		n, err := c.halfCloser.Write(p[written:])
		written += n
		if extended && n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		c.extend()
	}
}

// SetWriteDeadline does nothing, because net/http would otherwise clear the
// deadline after each request.
func (*timeoutConn) SetWriteDeadline(time.Time) error { return nil }

// SetDeadline leaves the write deadline alone, which net/http would otherwise
// clear when a connection is hijacked.
func (c *timeoutConn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }
