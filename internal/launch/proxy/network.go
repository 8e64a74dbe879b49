package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"
)

// Network reaches hosts as the command would have without weir: through the
// user's own proxy, and trusting their own authorities. It is an
// http.RoundTripper, and is safe for concurrent use.
type Network struct {
	proxyFor func(*url.URL) (*url.URL, error)
	base     *http.Transport
	// roots returns the authorities that base trusts. It has none until this has been called.
	roots func() *x509.CertPool
}

// NewNetwork returns the network that the user's variables describe. It takes
// base for its own. getenv must not see the variables that weir run has set.
func NewNetwork(base *http.Transport, getenv func(string) string) *Network {
	n := &Network{proxyFor: UserProxy(getenv).ProxyFunc(), base: base}
	// Reading the system's authorities takes longer than all else that weir run does to
	// start, so it waits for the first request that needs TLS.
	pool := x509.NewCertPool()
	n.roots = sync.OnceValue(func() *x509.CertPool {
		*pool = *roots(getenv)
		return pool
	})
	base.TLSClientConfig = &tls.Config{RootCAs: pool, GetClientCertificate: offerNoCertificate}
	base.Proxy = func(r *http.Request) (*url.URL, error) {
		via, err := n.proxy(r)
		if r.URL.Scheme == "https" || via != nil && via.Scheme == "https" {
			n.roots()
		}
		return via, err
	}
	return n
}

// UserProxy returns the user's own proxy settings. As in curl and Python, a name
// in lower case comes first, and ALL_PROXY stands in for the others.
func UserProxy(getenv func(string) string) *httpproxy.Config {
	get := func(name string) string { return cmp.Or(getenv(strings.ToLower(name)), getenv(name)) }
	return &httpproxy.Config{
		HTTPSProxy: cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY")),
		HTTPProxy:  cmp.Or(get("HTTP_PROXY"), get("ALL_PROXY")),
		NoProxy:    get("NO_PROXY"),
	}
}

// passedKey marks the context of a request that is passed on as its client sent it.
type passedKey struct{}

// proxy returns the user's proxy for r, or nil. npm and others send even plain HTTP to
// HTTPS_PROXY. A plain request that has come that way would have gone to the user's.
func (n *Network) proxy(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme == "http" && r.Context().Value(passedKey{}) != nil {
		if via, err := n.proxyFor(&url.URL{Scheme: "https", Host: r.URL.Host}); via != nil || err != nil {
			return via, err
		}
	}
	return n.proxyFor(r.URL)
}

// RoundTrip implements http.RoundTripper.
//
// If a client's own host cannot be reached for a reason that may not hold for the
// client, RoundTrip has that client tunnelled from then on. The client may trust an
// authority that it names in its code, or hold a certificate that the host demands.
func (n *Network) RoundTrip(r *http.Request) (*http.Response, error) {
	c, isRead := r.Context().Value(readConnKey{}).(*readConn)
	if !isRead || c.reached.Load() || withPort(r.URL.Host) != c.host {
		return n.base.RoundTrip(r)
	}
	var asked atomic.Bool
	resp, err := n.base.RoundTrip(r.WithContext(context.WithValue(r.Context(), askedKey{}, &asked)))
	switch _, unverified := errors.AsType[*tls.CertificateVerificationError](err); {
	case err == nil:
		c.reached.Store(true)
	case unverified:
		c.abandon(UnverifiedHost)
	// The host's refusal comes after the handshake, so the error may be of any kind.
	case asked.Load() && r.Context().Err() == nil:
		c.abandon(ClientCertificate)
	}
	return resp, err
}

// askedKey is the key of a flag in a request's context, which is set if its host asks
// for a client certificate.
type askedKey struct{}

// offerNoCertificate is a tls.Config's GetClientCertificate.
func offerNoCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if asked, ok := request.Context().Value(askedKey{}).(*atomic.Bool); ok {
		asked.Store(true)
	}
	return new(tls.Certificate), nil
}

// CloseIdleConnections closes the connections that no request is using.
func (n *Network) CloseIdleConnections() { n.base.CloseIdleConnections() }

// dial connects to a host and port, for a tunnel. It also returns any of the host's
// bytes that arrived together with a proxy's reply.
func (n *Network) dial(ctx context.Context, host string) (conn net.Conn, early []byte, err error) {
	var direct net.Dialer
	via, err := n.proxyFor(&url.URL{Scheme: "https", Host: host})
	if err != nil {
		return nil, nil, err
	}
	if via == nil {
		conn, err = direct.DialContext(ctx, "tcp", host)
		return conn, nil, err
	}

	switch via.Scheme {
	case "http":
		conn, err = direct.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), "80")))
	case "https":
		secure := tls.Dialer{Config: &tls.Config{RootCAs: n.roots()}}
		conn, err = secure.DialContext(ctx, "tcp", withPort(via.Host))
	default:
		conn, err = dialSOCKS(ctx, via, host)
		return conn, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("your proxy: %w", err)
	}
	if early, err = requestTunnel(ctx, conn, via.User, host); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, early, nil
}

func dialSOCKS(ctx context.Context, via *url.URL, host string) (net.Conn, error) {
	dialer, err := socks.FromURL(via, contextDialer{ctx})
	if err != nil {
		return nil, err
	}
	// Unlike DialContext, Dial returns the TCP connection itself, which can be half
	// closed and handed over.
	conn, err := dialer.Dial("tcp", host)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Time{})
}

// contextDialer makes connections that time out when its context does.
type contextDialer struct{ ctx context.Context }

func (d contextDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	deadline, _ := d.ctx.Deadline()
	return conn, conn.SetDeadline(deadline)
}

// requestTunnel asks the user's proxy, at the other end of conn, for a tunnel to host.
func requestTunnel(ctx context.Context, conn net.Conn, login *url.Userinfo, host string) (early []byte, err error) {
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline) // fails only if conn is closed, as the write then does
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: host}, Host: host, Header: http.Header{}}
	if login != nil {
		password, _ := login.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, fmt.Errorf("your proxy: %w", err)
	}
	reader := bufio.NewReader(conn)
	reply, err := http.ReadResponse(reader, request)
	if err != nil {
		return nil, fmt.Errorf("your proxy: %w", err)
	}
	if reply.StatusCode/100 != 2 {
		return nil, &proxyRefusal{reply.StatusCode}
	}
	early, _ = reader.Peek(reader.Buffered()) // what is buffered can be peeked
	return early, conn.SetDeadline(time.Time{})
}

// proxyRefusal is the status with which the user's proxy refused a tunnel.
type proxyRefusal struct{ status int }

func (r *proxyRefusal) Error() string {
	return fmt.Sprintf("your proxy answered %d %s", r.status, http.StatusText(r.status))
}
