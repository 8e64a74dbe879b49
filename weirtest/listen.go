package weirtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

// servers holds the HTTP servers through which a provider can be reached.
type servers struct {
	mu  sync.Mutex
	url string
	all []*http.Server
}

// TB is the part of [testing.TB] that [Start] needs.
type TB interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// Start returns a provider that listens on a loopback port until the test ends.
func Start(t TB, c Config) *Provider {
	t.Helper()
	p := New(c)
	if err := p.Listen(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Listen serves the provider on a free loopback port, until [Provider.Close].
func (p *Provider) Listen() error {
	ln, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("weirtest: %w", err)
	}
	p.serve(ln)
	p.servers.mu.Lock()
	defer p.servers.mu.Unlock()
	p.servers.url = "http://" + ln.Addr().String()
	return nil
}

// URL is where the provider listens, such as http://127.0.0.1:49152. It is
// empty before [Provider.Listen].
func (p *Provider) URL() string {
	p.servers.mu.Lock()
	defer p.servers.mu.Unlock()
	return p.servers.url
}

// Transport returns a transport that takes requests for any http or https URL
// to the provider, over HTTP/1.1 in memory, until [Provider.Close]. It opens no
// socket, so inside a [testing/synctest] bubble hours pass in an instant.
func (p *Provider) Transport() *http.Transport {
	ln := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	p.serve(ln)
	return &http.Transport{DialContext: ln.dial, DialTLSContext: ln.dial}
}

// Close stops listening and cuts every connection.
func (p *Provider) Close() {
	p.servers.mu.Lock()
	defer p.servers.mu.Unlock()
	for _, s := range p.servers.all {
		_ = s.Close() // only reports a listener that was closed already
	}
}

func (p *Provider) serve(ln net.Listener) {
	s := &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}
	p.servers.mu.Lock()
	defer p.servers.mu.Unlock()
	p.servers.all = append(p.servers.all, s)
	go func() { _ = s.Serve(ln) }() // ends with Close
}

// A pipeListener accepts the connections that its dial makes.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, &net.OpError{Op: "dial", Net: "pipe", Err: net.ErrClosed}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "weirtest"} }
