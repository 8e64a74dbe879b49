// Package proxy is the HTTPS proxy that weir run gives its command.
//
// A client asks for a host with CONNECT. If that host is an upstream's, the
// proxy answers the TLS handshake itself, with a certificate from an authority
// that only the command trusts, and hands each request to weir (read.go). Any
// other connection is joined to its host and never read (tunnel.go). Either way
// the traffic leaves as it would have without weir: through the user's own
// proxy, if they have one (network.go).
//
// Start reading at serve, below.
package proxy

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// username is the user in the proxy's URL. weirhttp knows this proxy by it.
	username = "weir"
	// tunnelUsername takes its place for a client that has TLS settings of its own, and so
	// must reach the host itself. [SiteCustomize] sends it.
	tunnelUsername = "weir-tunnel"
	// pacedHeader is on the CONNECT of a program that uses weir as a library. Its
	// calls have been paced already, and must not wait for a second turn.
	pacedHeader = "Weir-Paced"
	// preloadHeader is on a CONNECT from the Node preload. The TLS handshake follows
	// it at once, so it must get no reply.
	preloadHeader = "Weir-Preload"

	// openTimeout bounds each step in opening a connection.
	openTimeout = time.Minute
	// idleTimeout is longer than clients' own idle timeouts, so that the client
	// closes first and never sends a call on a connection that is being closed.
	idleTimeout = 10 * time.Minute
)

// Options configures a Proxy. All but the last two fields are required.
type Options struct {
	// Password is what clients must present.
	Password string
	// Authority signs the certificates of the hosts that are read.
	Authority *Authority
	// Network is how hosts are reached.
	Network *Network
	// Hosts are those whose connections are read.
	Hosts Hosts
	// Route returns the handler for a request to one of Hosts, whose URL is absolute.
	// If it returns nil, the request is passed on as it is.
	Route func(*http.Request) http.Handler

	// FirstClientOnly reads only the Node preload's connections, and those of the
	// first TLS library that connects. It is for when the command is known to trust
	// Authority, but the programs that it starts may not.
	FirstClientOnly bool
	// OnBypass, if set, is called the first time that one of Hosts is tunnelled.
	OnBypass func(Bypass)
}

// Proxy is a running proxy. It is safe for concurrent use.
type Proxy struct {
	options  Options
	listener net.Listener
	stopped  chan struct{} // closed when nothing more is accepted from listener
	server   *http.Server  // speaks the proxy protocol
	reader   *http.Server  // serves the connections that are read
	opened   *queue        // of connections for reader
	clients  clients
	conns    connections
	tunnels  tunnels
	requests requests
}

// Start serves on ln, in the background, until Close is called.
func Start(ln net.Listener, o Options) *Proxy {
	p := &Proxy{options: o, listener: ln, stopped: make(chan struct{}), opened: newQueue(ln.Addr())}
	p.clients.firstOnly, p.clients.onBypass = o.FirstClientOnly, o.OnBypass
	// There is no ReadTimeout or WriteTimeout, since a call may wait for hours. What
	// the servers would log is that a client hung up, which that client knows.
	newServer := func(handler http.HandlerFunc) *http.Server {
		return &http.Server{Handler: handler, ReadHeaderTimeout: openTimeout, IdleTimeout: idleTimeout, ErrorLog: quiet()}
	}
	p.server, p.reader = newServer(p.serve), newServer(p.serveRead)
	p.server.ConnState, p.server.ConnContext = p.trackClient, withConn
	p.reader.ConnState, p.reader.ConnContext = p.trackRead, withReadConn
	go func() {
		defer close(p.stopped)
		_ = p.server.Serve(ln) // it ends when ln is closed
	}()
	go p.reader.Serve(p.opened) //nolint:errcheck // it ends with Close
	return p
}

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// URL returns the value for HTTPS_PROXY. It holds the password, so it belongs in
// no log and on no command line.
func (p *Proxy) URL() string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(username, p.options.Password), Host: p.listener.Addr().String()}).String()
}

// Close stops the proxy at once, and cuts its connections.
func (p *Proxy) Close() {
	p.server.Close()
	p.reader.Close()
	p.conns.closeAll()
	p.tunnels.each(Tunnel.close)
}

// serve handles each request that a client makes of the proxy itself.
func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	hasPassword := p.hasPassword(r)
	switch {
	// Browsers take a proxy from the environment, but not its password.
	case !hasPassword && !isSameUser(r.RemoteAddr, p.listener.Addr()):
		w.Header().Set("Proxy-Authenticate", `Basic realm="weir"`)
		http.Error(w, "weir: this proxy is only for the command that weir run started", http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect:
		p.connect(w, r, hasPassword)
	case !r.URL.IsAbs():
		http.Error(w, "weir: this is a proxy; the gateway is at $WEIR_GATEWAY", http.StatusBadRequest)
	default:
		// Some clients send a whole request in place of CONNECT, even for an https URL.
		p.conns.set(r.Context().Value(connKey{}).(net.Conn), open)
		defer p.requests.begin(r).Add(-1)
		if hasPassword && r.URL.Scheme == "https" && p.options.Hosts.Has(r.URL.Host) {
			p.forward(w, r)
		} else {
			p.pass(w, r)
		}
	}
}

type connKey struct{}

// withConn is the ConnContext of the server that speaks the proxy protocol.
func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

func (p *Proxy) hasPassword(r *http.Request) bool {
	_, given := login(r)
	return subtle.ConstantTimeCompare([]byte(given), []byte(p.options.Password)) == 1
}

// login returns what a client took from the proxy's URL.
func login(r *http.Request) (user, password string) {
	// The header has the form of Authorization, which net/http can parse.
	user, password, _ = (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
	return user, password
}

// connect serves a CONNECT request (RFC 9110, section 9.3.6).
func (p *Proxy) connect(w http.ResponseWriter, r *http.Request, hasPassword bool) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // what is buffered can be peeked
	c := &clientConn{
		Conn: conn, unread: append([]byte(nil), early...),
		host: withPort(strings.ToLower(r.Host)), preloaded: r.Header.Get(preloadHeader) != "",
	}
	c.answered = c.preloaded

	switch user, _ := login(r); {
	case r.Header.Get(pacedHeader) != "":
		p.clients.countRequest()
	case !p.options.Hosts.Has(c.host):
		p.clients.noteOtherHost(c.host)
	case !hasPassword:
		p.clients.noteBypass(Bypass{c.host, NoPassword})
	case user == tunnelUsername:
		p.clients.noteBypass(Bypass{c.host, OwnTLSSettings})
	case p.read(c):
		return
	}
	p.tunnel(c)
}

// clientConn is a connection on which a client has sent CONNECT.
type clientConn struct {
	net.Conn
	host      string // with its port
	preloaded bool   // it comes from the Node preload
	answered  bool   // the client expects no further reply to its CONNECT
	unread    []byte // received after the CONNECT, and not yet consumed
}

func (c *clientConn) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// accept tells the client that it may begin.
func (c *clientConn) accept() {
	if !c.answered {
		c.answered = true
		fmt.Fprint(c.Conn, "HTTP/1.1 200 Connection established\r\n\r\n") // if this fails, so does the next read
	}
}

// reject tells the client why its host cannot be reached, if it is not too late.
func (c *clientConn) reject(cause error) {
	status := http.StatusBadGateway
	if refusal, ok := errors.AsType[*proxyRefusal](cause); ok {
		status = refusal.status
	}
	if text := "weir: " + cause.Error() + "\n"; !c.answered {
		fmt.Fprintf(c.Conn, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, http.StatusText(status), len(text), text)
	}
}

// trackClient is the ConnState of the server that speaks the proxy protocol.
func (p *Proxy) trackClient(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew, http.StateActive, http.StateHijacked:
		p.conns.set(conn, opening)
	case http.StateIdle:
		p.conns.set(conn, open)
	case http.StateClosed:
		p.conns.close(conn)
	}
}
