package weirhttp

import (
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/internal/dialect"
)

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
		Transport:    &served{route: r, w: w},
		BufferPool:   bufferPool{},
		ErrorLog:     silentLog(),
		ErrorHandler: abort,
		ModifyResponse: func(resp *http.Response) error {
			r.keepLinks(resp.Header, req)
			addNoHeaders(w)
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
	copyHeaders(p.Out.Header, p.In.Header, "Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto")
}

// addNoHeaders keeps net/http from making up what a reply lacks.
func addNoHeaders(w http.ResponseWriter) { w.Header()["Content-Type"], w.Header()["Date"] = nil, nil }

// errAnswered says that the caller has had all of its answer, as a stream.
var errAnswered = errors.New("weirhttp: answered")

// abort drops the connection of a caller that hung up or broke off its request.
func abort(_ http.ResponseWriter, _ *http.Request, err error) {
	if !errors.Is(err, errAnswered) {
		panic(http.ErrAbortHandler)
	}
}

// silentLog keeps a cut download, which its caller is told of, off the terminal.
var silentLog = sync.OnceValue(func() *log.Logger { return log.New(io.Discard, "", 0) })

// served is a caller across a connection. It sends the request of a ReverseProxy,
// which is a copy already. As a sink it writes a stream straight to the connection,
// from the handler's own goroutine.
type served struct {
	route *Route
	w     http.ResponseWriter

	// mu keeps a 1xx, which comes from another goroutine, before the stream's head.
	mu      sync.Mutex
	head    *http.Response // nil unless a stream has been opened
	interim func(status int, header textproto.MIMEHeader) error
}

func (s *served) RoundTrip(req *http.Request) (*http.Response, error) {
	// This is how a ReverseProxy lets its transport write a 1xx to the caller.
	trace := httptrace.ContextClientTrace(req.Context())
	s.interim, trace.Got1xxResponse = trace.Got1xxResponse, s.inform

	resp, err := s.route.send(req, s)
	if s.head != nil {
		maps.Copy(s.w.Header(), s.head.Trailer)
	}
	return resp, err
}

// inform writes a 1xx to the caller.
func (s *served) inform(status int, header textproto.MIMEHeader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.head != nil {
		return nil
	}
	return s.interim(status, header)
}

func (s *served) open(resp *http.Response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.head = resp
	addNoHeaders(s.w)
	h := s.w.Header()
	dropHopByHop(resp.Header)
	maps.Copy(h, resp.Header)
	if len(resp.Trailer) > 0 {
		h.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", "))
	}
	s.w.WriteHeader(resp.StatusCode)
}

func (s *served) write(events []byte) error {
	_, err := s.w.Write(events)
	return err
}

func (s *served) flush() {
	// A connection that has failed also fails the next write, and ends the call.
	_ = http.NewResponseController(s.w).Flush()
}
