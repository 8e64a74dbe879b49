package mcp

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir"
)

// testTimeout is how long a test waits for what should happen at once.
const testTimeout = 20 * time.Second

// TestMain lets the test binary run as a fake server: a real process that pipes its
// standard streams to a socket, so that the test can read its input and write its
// output. It exits when the test closes the socket.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "fake-server" {
		m.Run()
		return
	}
	conn, err := net.Dial("tcp", os.Args[2])
	if err != nil {
		os.Exit(2)
	}
	fmt.Fprintf(conn, "{\"secret\":%q}\n", os.Getenv("SECRET"))
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn)
	os.Exit(1)
}

// peer is a client or a server whose messages the test reads and writes.
type peer struct {
	t     *testing.T
	w     io.WriteCloser
	lines chan string
	// secret is a server's $SECRET.
	secret string
}

func newPeer(t *testing.T, r io.Reader, w io.WriteCloser) *peer {
	p := &peer{t: t, w: w, lines: make(chan string, 100)}
	go func() {
		defer close(p.lines)
		for lines := bufio.NewReader(r); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			p.lines <- strings.TrimSpace(line)
		}
	}()
	return p
}

// send writes a message, given its fields.
func (p *peer) send(fields string) { fmt.Fprintf(p.w, "{\"jsonrpc\":\"2.0\",%s}\n", fields) }

// expect returns the next message, which must hold each of parts.
func (p *peer) expect(parts ...string) gjson.Result {
	p.t.Helper()
	select {
	case line := <-p.lines:
		for _, part := range parts {
			if !strings.Contains(line, part) {
				p.t.Fatalf("got %.2000s\nwant it to hold %s", line, part)
			}
		}
		return gjson.Parse(line)
	case <-time.After(testTimeout):
		p.t.Fatalf("no message came with %q", parts)
		panic("unreachable")
	}
}

func (p *peer) reply(to gjson.Result, result string) {
	p.send(`"id":` + to.Get("id").Raw + `,"result":` + result)
}

// answer gives result to the next request, which must hold each of parts.
func (p *peer) answer(result string, parts ...string) {
	p.t.Helper()
	p.reply(p.expect(parts...), result)
}

func (p *peer) call(id int, tool, arguments string) {
	p.send(fmt.Sprintf(`"id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}`, id, tool, arguments))
}

// hangUp closes the peer's output. A server's process then exits.
func (p *peer) hangUp() { p.w.Close() }

func textResult(text string) string {
	return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text)
}

func errorResult(text string) string {
	return string(setField([]byte(textResult(text)), "isError", true))
}

const (
	initializeParams = `{"protocolVersion":"2025-06-18","capabilities":{"roots":{}},"clientInfo":{"name":"test","version":"1"}}`
	initializeResult = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"s","version":"1"}}`
	statelessMeta    = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	toolList         = `{"tools":[{"name":"read","annotations":{"readOnlyHint":true},"outputSchema":{"type":"object","additionalProperties":false}},` +
		`{"name":"look","annotations":{"readOnlyHint":true}},{"name":"put","annotations":{"idempotentHint":true}},{"name":"write"}]}`
)

// fastSettings returns a server's settings, with waits too short to notice.
func fastSettings(name string) Server {
	p := weir.ToolDefaults()
	p.Retry.Base, p.Breaker.Cooldown, p.Breaker.MaxCooldown = time.Millisecond, time.Hour, time.Hour
	return Server{Name: name, Policy: p, Timeouts: Timeouts{testTimeout, testTimeout}, StaleFor: time.Hour}
}

// testServer is a Server whose command starts a fake server. See [TestMain].
type testServer struct {
	Server
	t        *testing.T
	listener *net.TCPListener
}

func newTestServer(t *testing.T, name string) *testServer {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{fastSettings(name), t, listener}
	s.Command = []string{self, "fake-server", listener.Addr().String()}
	return s
}

// nextProcess returns the next process to start.
func (s *testServer) nextProcess() *peer {
	s.t.Helper()
	_ = s.listener.SetDeadline(time.Now().Add(testTimeout))
	conn, err := s.listener.Accept()
	if err != nil {
		s.t.Fatal("no server started: ", err)
	}
	s.t.Cleanup(func() { conn.Close() })
	p := newPeer(s.t, conn, conn)
	p.secret = p.expect("secret").Get("secret").Str
	return p
}

// nextInitializedProcess returns the next process, once it has had the client's handshake.
func (s *testServer) nextInitializedProcess() *peer {
	s.t.Helper()
	p := s.nextProcess()
	p.answer(initializeResult, `"initialize"`, initializeParams)
	p.expect(notificationInitialized)
	return p
}

// agent is a client with a weir mcp of its own.
type agent struct {
	*peer
	weir *weir.Weir
	// stop ends the relay, and returns its error.
	stop  func() error
	ended chan struct{}
}

func newAgent(t *testing.T, state string, s *Server, tiers ...Tier) *agent {
	w, err := weir.Open(weir.Options{State: state, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Server: s, Weir: w, Logger: slog.New(slog.DiscardHandler), Stderr: io.Discard, StrayOutput: io.Discard, Environ: os.Environ()}
	if tiers != nil {
		o.Fallbacks = func(string) []Tier { return tiers }
	}
	in, toRelay := io.Pipe()
	fromRelay, out := io.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	a := &agent{peer: newPeer(t, fromRelay, toRelay), weir: w, ended: make(chan struct{})}
	go func() {
		defer close(a.ended)
		err = Serve(ctx, in, out, o)
		in.Close()
		w.Close()
	}()
	a.stop = func() error {
		cancel()
		<-a.ended
		return err
	}
	t.Cleanup(func() { _ = a.stop() })
	return a
}

// connect returns a client and its server, after the handshake and tools/list.
func (s *testServer) connect(state string, tiers ...Tier) (*agent, *peer) {
	s.t.Helper()
	client := newAgent(s.t, state, &s.Server, tiers...)
	server := s.nextProcess()
	client.send(`"id":0,"method":"initialize","params":` + initializeParams)
	server.answer(initializeResult, `"id":0,`, initializeParams)
	client.expect(initializeResult)
	client.send(`"method":"notifications/initialized"`)
	client.send(`"id":"list","method":"tools/list"`)
	server.expect(notificationInitialized)
	server.answer(toolList, methodListTools)
	client.expect(`"id":"list"`)
	return client, server
}

// expectNoMore checks that neither side has been sent anything else.
func expectNoMore(client *agent, server *peer) {
	client.t.Helper()
	client.send(`"id":"last","method":"x/last"`)
	server.answer("{}", "x/last")
	client.expect(`"id":"last"`)
}

// readStatus returns the figures of the tool that most tests call.
func (a *agent) readStatus() weir.DependencyStatus {
	a.t.Helper()
	const name = "s/read"
	for _, d := range a.weir.Status().Dependencies {
		if d.Name == name {
			return d
		}
	}
	a.t.Fatalf("no dependency %s", name)
	panic("unreachable")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
