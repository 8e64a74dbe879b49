package gateway

import (
	"crypto/tls"
	"errors"

	"github.com/weir/weir/weirhttp"
)

// settings is what a reload replaces. A call keeps those that it began with.
type settings struct {
	transport   *weirhttp.Transport
	upstreams   []string
	token       string
	certificate *tls.Certificate
}

// Reload gives later calls o's upstreams, fallbacks, token and certificate. If
// it fails, nothing changes. Circuits and limits are in the state, and so stay.
// A gateway that started with a certificate must be given one.
func (g *Gateway) Reload(o Options) error {
	if o.Token == "" && o.NeedsToken(g.addr) {
		return errors.New("the gateway would hold a key, and has no token to guard it; restart it instead")
	}
	transport, err := weirhttp.New(g.weir, weirhttp.Options{
		Upstreams: o.Upstreams, Fallbacks: o.Fallbacks, OnDegraded: o.OnDegraded, Patience: o.Patience,
	})
	if err != nil {
		return err
	}
	s := &settings{transport: transport, token: o.Token, certificate: o.Certificate}
	for _, u := range o.Upstreams {
		s.upstreams = append(s.upstreams, u.Name)
	}
	if old := g.settings.Swap(s); old != nil {
		old.transport.CloseIdleConnections()
	}
	return nil
}

// tlsConfig does not offer HTTP/2. There, a caller who stops reading one answer
// blocks no write to the connection, and so would escape watchedConn.
func (g *Gateway) tlsConfig() *tls.Config {
	return &tls.Config{
		NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return g.settings.Load().certificate, nil
		},
	}
}
