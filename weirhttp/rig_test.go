package weirhttp_test

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/dialecttest"
	"github.com/weir/weir/weirhttp"
	"github.com/weir/weir/weirtest"
)

const (
	chatURL      = "http://api.test/v1/chat/completions"
	responsesURL = "http://api.test/v1/responses"
	messagesURL  = "http://api.test/v1/messages"
	geminiURL    = "http://api.test/v1beta/models/m:streamGenerateContent?alt=sse"
	toolURL      = "http://tool.test/things"

	ask         = `{"model":"m","max_tokens":99,"messages":[{"role":"user","content":"hi"}]}`
	askStreamed = `{"model":"m","max_tokens":99,"stream":true,"messages":[{"role":"user","content":"hi"}]}`
	answer      = `{"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":1}}`
)

// pipeListener accepts connections in memory, so that they work on a simulated clock.
type pipeListener struct {
	conns chan net.Conn
	done  chan struct{}
	once  sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.done) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// serve returns a transport that takes every request to h.
func serve(t *testing.T, h http.Handler) *http.Transport {
	l := &pipeListener{conns: make(chan net.Conn), done: make(chan struct{})}
	server := &http.Server{Handler: h}
	go func() { _ = server.Serve(l) }()
	transport := &http.Transport{DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		select {
		case l.conns <- far:
			return near, nil
		case <-l.done:
			return nil, net.ErrClosed
		}
	}}
	t.Cleanup(func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return transport
}

// script answers each request with the next of its steps, and repeats the last.
type script struct {
	steps []http.HandlerFunc

	mu   sync.Mutex
	seen []*http.Request
	sent []string // their bodies
}

func play(steps ...http.HandlerFunc) *script { return &script{steps: steps} }

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	step := s.steps[min(len(s.seen), len(s.steps)-1)]
	s.seen, s.sent = append(s.seen, r), append(s.sent, string(body))
	s.mu.Unlock()
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	step(w, r)
}

func (s *script) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)
}

// respond writes a reply, flushing after each part if there are several.
func respond(status int, header string, parts ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		maps.Copy(w.Header(), dialecttest.Header(header))
		w.WriteHeader(status)
		for _, part := range parts {
			_, _ = io.WriteString(w, part)
			if len(parts) > 1 {
				w.(http.Flusher).Flush()
			}
		}
	}
}

func events(parts ...string) http.HandlerFunc {
	return respond(200, "content-type: text/event-stream", append(parts, "", "")...)
}

func then(steps ...http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, step := range steps {
			step(w, r)
		}
	}
}

func drop(http.ResponseWriter, *http.Request)     { panic(http.ErrAbortHandler) }
func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

var ok = respond(200, "content-type: application/json", answer)

// rig is a Transport with a model API at api.test. Any other host is a tool.
type rig struct {
	*testing.T
	state     string
	weir      *weir.Weir
	transport *weirhttp.Transport
	entry     http.RoundTripper
}

// newRig returns a rig. Of o's upstreams, the first is the model API.
func newRig(t *testing.T, upstream http.Handler, o weirhttp.Options) *rig {
	state := t.TempDir()
	w, err := weir.Open(weir.Options{State: state, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	if upstream != nil {
		o.Base = serve(t, upstream)
	}
	if o.Upstreams == nil {
		o.Upstreams = make([]weirhttp.Upstream, 1)
	}
	if u := &o.Upstreams[0]; u.URL == "" {
		u.Name, u.URL, u.API = "api", "http://api.test", weirhttp.OpenAI
	}
	transport, err := weirhttp.New(w, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &rig{T: t, state: state, weir: w, transport: transport, entry: transport}
}

func with(u weirhttp.Upstream) weirhttp.Options {
	return weirhttp.Options{Upstreams: []weirhttp.Upstream{u}}
}

// throughGateway makes the rig's calls cross a connection to the named route.
func (r *rig) throughGateway(name string) *rig {
	r.entry = serve(r.T, r.transport.Route(name))
	return r
}

// simulate runs a subtest on a simulated clock.
func simulate(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func provider(t *testing.T, faults ...weirtest.Fault) *weirtest.Provider {
	p := weirtest.New(weirtest.Config{Faults: faults})
	t.Cleanup(p.Close)
	return p
}

// reply is a response that has been read to its end, or to err.
type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r *rig) request(ctx context.Context, method, url, header, body string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		r.Fatal(err)
	}
	req.Header = dialecttest.Header(header)
	return req
}

func (r *rig) send(req *http.Request) reply {
	resp, err := r.entry.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body), err}
}

func (r *rig) post(url, header, body string) reply {
	return r.send(r.request(r.Context(), http.MethodPost, url, header, body))
}

func (r *rig) get(url, header string) reply {
	return r.send(r.request(r.Context(), http.MethodGet, url, header, ""))
}

// expect checks a reply's status, and the headers that are named.
func (r *rig) expect(got reply, status int, header string) {
	r.Helper()
	if got.status != status || got.err != nil {
		r.Errorf("got status %d and error %v, want %d; body %.300q", got.status, got.err, status, got.body)
	}
	for name, values := range dialecttest.Header(header) {
		if got.header.Get(name) != values[0] {
			r.Errorf("%s is %q, want %q; body %.300q", name, got.header.Get(name), values[0], got.body)
		}
	}
}

// totals sums the figures of all dependencies, once everything has settled.
func (r *rig) totals() (failed uint64, inFlight int) {
	synctest.Wait()
	for _, d := range r.weir.Status().Dependencies {
		failed, inFlight = failed+d.Errors, inFlight+d.InFlight
	}
	return failed, inFlight
}

// openWeir returns a Weir on a state of its own, which lasts as long as the test.
func openWeir(t *testing.T) *weir.Weir {
	t.Helper()
	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return w
}
