// Package gateway serves weirhttp to other processes. It decides who gets in
// and which upstream a path names; all that happens to a call is weirhttp's.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

// Options configures a Gateway.
type Options struct {
	// Upstreams adds to the built-in upstreams, or takes their places.
	Upstreams []weirhttp.Upstream
	// Fallbacks and OnDegraded are as in weirhttp.Options.
	Fallbacks  weirhttp.Fallbacks
	OnDegraded func(weirhttp.Degradation)
	// Patience is how long callers wait for a reply's headers. Zero means that
	// it is judged from each request.
	Patience time.Duration
	// Reroute returns the path, /UPSTREAM/rest, to serve in place of the one that
	// a request asked for. Nil means that one.
	Reroute func(path string, h http.Header) string

	// Caller is whose turn a call takes unless its headers say otherwise. An
	// empty Agent means the client's session, or failing that its connection.
	Caller weir.Caller

	// Token is demanded of every caller. Empty means that one is generated if
	// NeedsToken says so, and that otherwise none is demanded.
	Token string
	// Hosts lists the names that callers may know the gateway by, besides
	// localhost and the addresses that it listens on.
	Hosts []string

	// Logger takes the server's complaints. Nil means slog.Default().
	Logger *slog.Logger

	// stall is how long a caller may hold up its own call. Zero means a minute.
	stall time.Duration
}

// NeedsToken reports whether a gateway at addr must demand a token: whether it
// would lend a key, or could be reached from another machine.
func (o *Options) NeedsToken(addr net.Addr) bool {
	for _, u := range o.Upstreams {
		// A URL's user info or query is a credential as often as not.
		if base, err := url.Parse(u.URL); u.Key != "" || u.FallbackKey != "" || err == nil && (base.User != nil || base.RawQuery != "") {
			return true
		}
	}
	return !isLoopback(addr)
}

// Gateway is a running server. It is safe for concurrent use.
type Gateway struct {
	address   Address
	caller    weir.Caller
	reroute   func(string, http.Header) string
	hosts     hosts
	upstreams []string
	stall     time.Duration

	transport *weirhttp.Transport
	server    *http.Server
	failed    chan error
	calls     atomic.Uint64
}

// Start serves on ln, in the background, until Shutdown or Close. It takes
// charge of ln even if it fails.
func Start(ln net.Listener, w *weir.Weir, o Options) (*Gateway, error) {
	transport, err := weirhttp.New(w, weirhttp.Options{
		Upstreams: o.Upstreams, Fallbacks: o.Fallbacks, OnDegraded: o.OnDegraded, Patience: o.Patience,
	})
	if err != nil {
		ln.Close()
		return nil, err
	}
	if o.Token == "" && o.NeedsToken(ln.Addr()) {
		o.Token = rand.Text()
	}
	g := &Gateway{
		address:   Address{URL: LocalURL(ln.Addr().String()), Token: o.Token},
		caller:    o.Caller,
		reroute:   o.Reroute,
		hosts:     hosts{names: o.Hosts, anyAddress: !isLoopback(ln.Addr())},
		stall:     cmp.Or(o.stall, time.Minute),
		transport: transport,
		failed:    make(chan error, 1),
	}
	for _, u := range o.Upstreams {
		g.upstreams = append(g.upstreams, u.Name)
	}
	// There is no ReadTimeout or WriteTimeout, since a call may wait for hours.
	g.server = &http.Server{
		Handler:           http.HandlerFunc(g.serve),
		ReadHeaderTimeout: g.stall,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(cmp.Or(o.Logger, slog.Default()).Handler(), slog.LevelWarn),
	}
	go func() {
		if err := g.server.Serve(listener{ln, g.stall}); !errors.Is(err, http.ErrServerClosed) {
			g.failed <- err
		}
	}()
	return g, nil
}

// Address returns how a caller on this machine reaches the gateway.
func (g *Gateway) Address() Address { return g.address }

// Calls returns how many requests have been let through to an upstream's route,
// or to /healthz.
func (g *Gateway) Calls() uint64 { return g.calls.Load() }

// Failed yields the reason if the gateway stops listening by itself.
func (g *Gateway) Failed() <-chan error { return g.failed }

// Shutdown takes no more calls, and waits for those under way until ctx is
// done. It then cuts any that are left, and returns ctx's error.
func (g *Gateway) Shutdown(ctx context.Context) error {
	defer g.Close()
	return g.server.Shutdown(ctx)
}

// Close stops the gateway at once.
func (g *Gateway) Close() error {
	defer g.transport.CloseIdleConnections()
	return g.server.Close()
}

func isLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
