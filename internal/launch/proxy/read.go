package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// verifyTime is ample time for a client to check a certificate. Node and others
// do so only after the handshake, and refuse it by hanging up without a word. A
// client that hangs up later than this had merely connected ahead of need.
const verifyTime = 2 * time.Second

// readConn is a client's connection whose TLS the proxy ends.
type readConn struct {
	*clientConn
	proxy   *Proxy
	client  client
	began   time.Time
	used    atomic.Bool // a request has come on it
	reached atomic.Bool // its host has answered one
}

// read answers c's TLS handshake, and passes c to the server that reads requests.
// If c should be tunnelled instead, read reports false, and has consumed nothing.
func (p *Proxy) read(c *clientConn) bool {
	c.accept()
	_ = c.SetDeadline(time.Now().Add(openTimeout)) // fails only if c is closed, as a read then does
	h, isTLS := peekHello(c)
	protocol, isHTTP := h.protocol()
	switch name := hostname(c.host); {
	case len(c.unread) == 0:
		return false // it has said nothing, so there is nothing to report
	case !isTLS || !isHTTP || h.serverName != "" && !strings.EqualFold(h.serverName, name):
		p.clients.noteBypass(Bypass{c.host, NotHTTPS})
		return false
	}
	conn := &readConn{clientConn: c, proxy: p, client: client{c.host, h.library}, began: time.Now()}
	if !p.clients.mayRead(conn.client, c.preloaded) {
		return false
	}

	secure := tls.Server(conn, &tls.Config{
		NextProtos: []string{protocol},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return p.options.Authority.certificate(hostname(c.host))
		},
		// A resumed session would fail once the client was tunnelled to the real host.
		SessionTicketsDisabled: true,
		// Small first records help on a lossy path, and only cost time on loopback.
		DynamicRecordSizingDisabled: true,
	})
	if err := secure.Handshake(); err != nil {
		if isHangUp(err) {
			conn.closedUnused()
		} else {
			p.clients.stopReading(conn.client, RefusedCertificate)
		}
		p.conns.close(c.Conn)
		return true
	}
	_ = c.SetDeadline(time.Time{}) // as above
	p.opened.add(secure)
	return true
}

// isHangUp reports whether a handshake failed with no word from the client.
func isHangUp(err error) bool {
	_, system := errors.AsType[*os.SyscallError](err)
	return system || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed)
}

// closedUnused is called when the client has hung up without making a request.
func (c *readConn) closedUnused() {
	if time.Since(c.began) < verifyTime && c.proxy.conns.has(c.Conn) {
		c.proxy.clients.noteHangUp(c.client)
	}
}

// abandon tunnels c's client from now on, and hangs up so that it connects again.
func (c *readConn) abandon(why Reason) {
	c.proxy.clients.stopReading(c.client, why)
	c.proxy.conns.close(c.Conn)
}

func asReadConn(secure net.Conn) *readConn { return secure.(*tls.Conn).NetConn().(*readConn) }

// trackRead is the ConnState of the server that reads requests.
func (p *Proxy) trackRead(secure net.Conn, state http.ConnState) {
	switch c := asReadConn(secure); state {
	case http.StateNew: // it is still opening, and may never be used
	case http.StateActive, http.StateIdle:
		p.conns.set(c.Conn, open)
	case http.StateHijacked:
		p.conns.forget(c.Conn)
	case http.StateClosed:
		if !c.used.Load() {
			c.closedUnused()
		}
		p.conns.close(c.Conn)
	}
}

type readConnKey struct{}

// withReadConn is the ConnContext of the server that reads requests.
func withReadConn(ctx context.Context, secure net.Conn) context.Context {
	return context.WithValue(ctx, readConnKey{}, asReadConn(secure))
}

// serveRead handles a request on a connection that is read. It goes to the host
// that the client connected to, whatever its Host header says.
func (p *Proxy) serveRead(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(readConnKey{}).(*readConn)
	defer p.requests.begin(r).Add(-1)
	if !c.used.Swap(true) {
		p.clients.noteTrust(c.client)
	}
	r.URL.Scheme, r.URL.Host = "https", withoutPort(c.host)
	p.forward(w, r)
}

// forward sends a request for one of the hosts on its way.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) {
	p.clients.countRequest()
	if handler := p.options.Route(r); handler != nil && !isDuplex(r) {
		handler.ServeHTTP(w, r)
		return
	}
	p.pass(w, r)
}

// isDuplex reports whether r's body may go on while its reply arrives, as in gRPC
// and Bedrock's speech. Such a body cannot be held back or sent again.
func isDuplex(r *http.Request) bool {
	kind := r.Header.Get("Content-Type")
	return strings.HasPrefix(kind, "application/grpc") || kind == "application/vnd.amazon.eventstream"
}

// pass sends r to its own URL, once, and copies the reply.
func (p *Proxy) pass(w http.ResponseWriter, r *http.Request) {
	(&httputil.ReverseProxy{
		// ReverseProxy has removed these, as a reverse proxy should.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		Transport: p.options.Network,
		ErrorLog:  quiet(),
		// Without weir, the client would have had a broken connection and no status.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), passedKey{}, true)))
}

// queue is a listener that accepts the connections that are added to it.
type queue struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue(addr net.Addr) *queue {
	return &queue{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *queue) add(c net.Conn) {
	select {
	case q.conns <- c:
	case <-q.closed:
		c.Close()
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *queue) Addr() net.Addr { return q.addr }
