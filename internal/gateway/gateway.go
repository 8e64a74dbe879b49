// Package gateway serves weirhttp to other processes. It decides who gets in
// and which upstream a path names; all that happens to a call is weirhttp's.
package gateway

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/metrics"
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
	// Certificate makes the gateway speak only HTTPS. Nil means plain HTTP.
	Certificate *tls.Certificate
	// MaxConnections bounds callers' open connections. Zero means no bound.
	MaxConnections int
	// ViewOnly serves the dashboard and the metrics, and no upstream.
	ViewOnly bool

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
	weir     *weir.Weir
	addr     net.Addr
	url      string
	caller   weir.Caller
	reroute  func(string, http.Header) string
	hosts    hosts
	stall    time.Duration
	viewOnly bool
	metrics  *metrics.Handler

	settings atomic.Pointer[settings]
	server   *http.Server
	failed   chan error
	calls    atomic.Uint64
	underWay atomic.Int64 // calls to upstreams
	maxCalls int64
	rest     *time.Timer
	draining atomic.Bool
}

// Start serves on ln, in the background, until Drain or Close. It takes charge
// of ln even if it fails.
func Start(ln net.Listener, w *weir.Weir, o Options) (*Gateway, error) {
	if o.Token == "" && o.NeedsToken(ln.Addr()) {
		o.Token = rand.Text()
	}
	g := &Gateway{
		weir:     w,
		addr:     ln.Addr(),
		url:      o.URL(ln.Addr()),
		caller:   o.Caller,
		reroute:  o.Reroute,
		hosts:    hosts{names: o.Hosts, anyAddress: !isLoopback(ln.Addr())},
		stall:    cmp.Or(o.stall, time.Minute),
		viewOnly: o.ViewOnly,
		failed:   make(chan error, 1),
		maxCalls: math.MaxInt64,
	}
	host, _ := os.Hostname() // Without one, the address has to tell gateways apart.
	g.metrics = metrics.New(g.engine(), host+" "+ln.Addr().String())
	if err := g.Reload(o); err != nil {
		ln.Close()
		return nil, err
	}
	g.rest = g.newRest()
	// There is no ReadTimeout or WriteTimeout, since a call may wait for hours.
	g.server = &http.Server{
		Handler:           http.HandlerFunc(g.serve),
		ConnContext:       rememberConn,
		ReadHeaderTimeout: g.stall,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(cmp.Or(o.Logger, slog.Default()).Handler(), slog.LevelWarn),
	}
	if o.MaxConnections > 0 {
		g.server.ConnState = newConnections(o.MaxConnections).track
		g.maxCalls = int64(MaxCalls(o.MaxConnections))
	}
	ln = listener{ln, g.stall}
	if o.Certificate != nil {
		ln = tls.NewListener(ln, g.tlsConfig())
	}
	go func() {
		if err := g.server.Serve(ln); !errors.Is(err, http.ErrServerClosed) {
			g.failed <- err
		}
	}()
	return g, nil
}

// Address returns how a caller on this machine reaches the gateway.
func (g *Gateway) Address() Address { return Address{URL: g.url, Token: g.settings.Load().token} }

// Calls returns how many requests have been let through to an upstream's route,
// or to /healthz.
func (g *Gateway) Calls() uint64 { return g.calls.Load() }

// Failed yields the reason if the gateway stops listening by itself.
func (g *Gateway) Failed() <-chan error { return g.failed }

// Close stops the gateway at once.
func (g *Gateway) Close() error {
	defer g.settings.Load().transport.CloseIdleConnections()
	defer g.metrics.Close()
	defer g.rest.Stop()
	return g.server.Close()
}

func (g *Gateway) engine() *engine.Engine { return engine.Of(g.weir) }

func isLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}
