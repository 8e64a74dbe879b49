package weirhttp

import (
	"cmp"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/anthropic"
	"github.com/weir/weir/internal/dialect/gemini"
	"github.com/weir/weir/internal/dialect/openai"
	"github.com/weir/weir/internal/dialect/plain"
	"github.com/weir/weir/internal/policy"
)

// Route is the way to one upstream, for a server that stands in front of it.
// It is safe for concurrent use.
type Route struct {
	transport *Transport
	name      string
	upstream  *Upstream               // with its defaults filled in
	models    map[string]*weir.Policy // the engine knows a policy by its address
	cap       *weir.Policy            // of its FallbackLimit, if it has one
	address   address
	dialect   dialect.Dialect
}

func newRoute(t *Transport, u Upstream) *Route {
	u = u.WithDefaults()
	r := &Route{transport: t, name: u.Name, upstream: &u, address: newAddress(&u)}
	r.models = make(map[string]*weir.Policy, len(u.Models))
	for model, p := range u.Models {
		r.models[model] = &p
	}
	if u.FallbackLimit != (weir.Limits{}) {
		r.cap = new(weir.Policy{Limits: u.FallbackLimit}.Or(policy.ForModels()))
	}
	switch u.API {
	case OpenAI:
		r.dialect = openai.Dialect{}
	case Anthropic:
		r.dialect = anthropic.Dialect{}
	case Gemini:
		r.dialect = gemini.Dialect{}
	case HTTP:
		r.dialect = plain.For(u.Name, r.address.url)
	}
	return r
}

// recognise returns a request's dialect and kind. The path decides, because one
// server often speaks several: Ollama and OpenRouter also serve Messages.
func (r *Route) recognise(req *http.Request) (dialect.Dialect, dialect.Kind) {
	if req.Method == http.MethodPost && r.upstream.API.IsModel() {
		for _, d := range [...]dialect.Dialect{r.dialect, openai.Dialect{}, anthropic.Dialect{}, gemini.Dialect{}} {
			if kind := d.Kind(req.URL.Path); kind != dialect.Other {
				return d, kind
			}
		}
	}
	return r.dialect, dialect.Other
}

// ServeHTTP proxies req, whose path is taken to be relative to the upstream's
// URL, as http.StripPrefix leaves it. The server should have no WriteTimeout,
// since a call may wait for hours.
func (r *Route) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if climbs(req.URL.Path) {
		r.Refuse(w, req, http.StatusNotFound, codeBadPath, `weir does not forward a path with ".." in it.`)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite:      r.rewrite,
		Transport:    served{r},
		BufferPool:   bufferPool{},
		ErrorLog:     silentLog(),
		ErrorHandler: abort,
		ModifyResponse: func(resp *http.Response) error {
			r.keepLinks(resp.Header, req)
			// net/http would make these up for a reply that has none.
			w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
			if events, ok := resp.Body.(*outlet); ok && len(resp.Trailer) == 0 {
				maps.Copy(w.Header(), resp.Header)
				w.WriteHeader(resp.StatusCode)
				return cmp.Or(events.pour(flusher{w}), errAnswered)
			}
			return nil
		},
	}
	proxy.ServeHTTP(w, req)
}

// Refuse answers req with one of weir's own errors, in the upstream's dialect.
// The code goes in the Weir-Error header.
func (r *Route) Refuse(w http.ResponseWriter, req *http.Request, status int, code, message string) {
	d, _ := r.recognise(req)
	resp := errorResponse(d, dialect.Problem{Status: status, Code: code, Message: message})
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(status)
	_, _ = io.Copy(w, resp.Body) // it fails only if the caller has gone
}

func (r *Route) rewrite(p *httputil.ProxyRequest) {
	p.Out.URL, p.Out.Host = r.address.join(p.In.URL), ""
	p.Out.Trailer = p.In.Trailer // its values arrive with the end of the body
	// ReverseProxy drops these, but they are the caller's to send.
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := p.In.Header[name]; ok {
			p.Out.Header[name] = values
		}
	}
}

// served sends the requests of a ReverseProxy, which are copies already.
type served struct{ route *Route }

func (s served) RoundTrip(req *http.Request) (*http.Response, error) {
	// This is how a ReverseProxy lets its transport write a 1xx to the caller.
	return s.route.send(req, httptrace.ContextClientTrace(req.Context()).Got1xxResponse)
}

// errAnswered tells a ReverseProxy that it has nothing left to write.
var errAnswered = errors.New("weirhttp: answered")

// abort drops the connection of a caller that hung up or broke off its request.
func abort(_ http.ResponseWriter, _ *http.Request, err error) {
	if !errors.Is(err, errAnswered) {
		panic(http.ErrAbortHandler)
	}
}

// flusher holds back nothing that is written to it.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	// A connection that has failed also fails the next write, and ends the call.
	_ = http.NewResponseController(f.w).Flush()
	return n, err
}

// silentLog keeps a cut download, which its caller is told of, off the terminal.
var silentLog = sync.OnceValue(func() *log.Logger { return log.New(io.Discard, "", 0) })
