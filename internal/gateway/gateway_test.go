package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

// testTimeout bounds a wait for something that must happen. No passing test uses it up.
const testTimeout = 30 * time.Second

// A rig is a gateway in front of one upstream, named up, on real sockets.
type rig struct {
	*Gateway
	t    *testing.T
	weir *weir.Weir
	host string
	seen chan received
}

type received struct {
	*http.Request
	body string
}

type setup struct {
	Options
	upstream weirhttp.Upstream
	handler  http.HandlerFunc
	// exposed makes the listener claim to be on every interface.
	exposed bool
}

type exposedListener struct{ net.Listener }

func (l exposedListener) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4zero, Port: l.Listener.Addr().(*net.TCPAddr).Port}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, s setup) *rig {
	t.Helper()
	r := &rig{t: t, seen: make(chan received, 100), weir: must(weir.Open(weir.Options{State: t.TempDir()}))}
	t.Cleanup(func() { r.weir.Close() })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return
		}
		r.seen <- received{req, string(body)}
		if s.handler != nil {
			s.handler(w, req)
		}
	}))
	t.Cleanup(server.Close)

	s.upstream.Name, s.upstream.URL = "up", server.URL+"/base"
	s.Upstreams = []weirhttp.Upstream{s.upstream}
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	r.host = ln.Addr().String()
	if s.exposed {
		ln = exposedListener{ln}
	}
	r.Gateway = must(Start(ln, r.weir, s.Options))
	t.Cleanup(func() { r.Close() })
	return r
}

// open writes a request's line and headers exactly as given, and then body.
func (r *rig) open(line, body string, headers ...string) net.Conn {
	conn := must(net.Dial("tcp", r.host))
	r.t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(testTimeout)); err != nil {
		r.t.Fatal(err)
	}
	head := strings.Join(append([]string{line + " HTTP/1.1"}, headers...), "\r\n")
	if !strings.Contains(head, "\nHost:") {
		head += "\r\nHost: " + r.host
	}
	if body != "" && !strings.Contains(head, "\nContent-Length:") && !strings.Contains(head, "\nTransfer-Encoding:") {
		head += fmt.Sprint("\r\nContent-Length: ", len(body))
	}
	fmt.Fprint(conn, head, "\r\n\r\n", body)
	return conn
}

func reply(conn net.Conn) *http.Response { return must(http.ReadResponse(bufio.NewReader(conn), nil)) }

// send makes a request with no body, and returns the reply and its body.
func (r *rig) send(line string, headers ...string) (*http.Response, string) {
	resp := reply(r.open(line, "", headers...))
	return resp, string(must(io.ReadAll(resp.Body)))
}

// passes checks that a request reaches the upstream, and returns it as it arrived.
func (r *rig) passes(line string, headers ...string) received {
	r.t.Helper()
	if resp, body := r.send(line, headers...); resp.StatusCode != http.StatusOK {
		r.t.Fatalf("%s %q: %s %s", line, headers, resp.Status, body)
	}
	return await(r.t, r.seen)
}

// refuses checks that a request is refused and reaches nobody, and returns the refusal's body.
func (r *rig) refuses(status int, line string, headers ...string) string {
	r.t.Helper()
	resp, body := r.send(line, headers...)
	if resp.StatusCode != status || resp.Header.Get("Weir-Error") == "" || len(r.seen) > 0 {
		r.t.Fatalf("%s %q: %s %s, and %d calls upstream; want %d", line, headers, resp.Status, body, len(r.seen), status)
	}
	return body
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(testTimeout):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for", what)
		}
	}
}

func TestOwnPagesAreServedWithoutAnUpstream(t *testing.T) {
	r := start(t, setup{})
	if resp, body := r.send("GET /healthz"); resp.StatusCode != http.StatusOK || body != "ok\n" {
		t.Errorf("/healthz: %s %q", resp.Status, body)
	}
	for path, want := range map[string]string{"/": "<!doctype html>", "/?data": `"No calls yet"`, "/metrics": "weir_reporting 1"} {
		if resp, body := r.send("GET " + path); !strings.Contains(body, want) {
			t.Errorf("%s: %s without %s", path, resp.Status, want)
		}
	}
	if body := r.refuses(http.StatusNotFound, "POST /v1/chat/completions"); !strings.Contains(body, "/up") {
		t.Errorf("an unknown upstream's refusal does not list the known: %s", body)
	}
	r.passes("GET /up/x")
	if r.Calls() != 2 {
		t.Errorf("Calls = %d, want the upstream's and the health check", r.Calls())
	}
}

func TestNamelessCallersAreToldApart(t *testing.T) {
	waiting := func(o Options, requests ...[]string) map[string]int {
		r := start(t, setup{Options: o, upstream: weirhttp.Upstream{Policy: weir.Policy{WhenOpen: weir.Wait, MaxWait: time.Hour}}})
		must(r.weir.Trip("up", time.Minute))
		for _, headers := range requests {
			r.open("GET /up/x", "", headers...)
		}
		calls := make(map[string]int)
		eventually(t, "the calls to queue", func() bool {
			clear(calls)
			total := 0
			for _, w := range r.weir.Status().Waiting {
				calls[w.Agent] += w.Calls
				total += w.Calls
			}
			return total == len(requests)
		})
		return calls
	}
	claude := []string{"User-Agent: claude-cli/2.1", "X-Claude-Code-Session-Id: 0-123456789abc"}
	got := waiting(Options{}, claude, claude, []string{"Weir-Agent: ada"}, nil, nil)
	if got["claude-cli 123456789abc"] != 2 || got["ada"] != 1 || len(got) != 4 {
		t.Errorf("agents = %v", got)
	}
	got = waiting(Options{Caller: weir.Caller{Agent: "mine"}}, claude, nil, []string{"Weir-Agent: ada"})
	if got["mine"] != 2 || got["ada"] != 1 {
		t.Errorf("agents with a default = %v", got)
	}
}

func TestDrainLetsCallsFinishUntilItsDeadline(t *testing.T) {
	finish := make(chan struct{})
	r := start(t, setup{handler: func(_ http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/base/quick":
			<-finish
		case "/base/endless":
			<-req.Context().Done()
		}
	}})
	quick, endless := r.open("GET /up/quick", ""), r.open("GET /up/endless", "")
	await(t, r.seen)
	await(t, r.seen)

	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan int)
	go func() { stopped <- r.Drain(ctx, 0) }()
	eventually(t, "a new call to be refused", func() bool {
		resp, _ := r.send("GET /up/late")
		return resp.Header.Get("Weir-Error") == "closed"
	})
	close(finish)
	if resp := reply(quick); resp.StatusCode != http.StatusOK {
		t.Error(resp.Status)
	}
	eventually(t, "one call to be left", func() bool { return r.activeCalls.Load() == 1 })
	cancel()
	if cut := await(t, stopped); cut != 1 {
		t.Errorf("Drain cut %d calls, want 1", cut)
	}
	awaitClosed(t, endless)
}
