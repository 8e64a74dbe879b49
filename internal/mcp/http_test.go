package mcp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// httpServer is the SDK's own server over Streamable HTTP.
type httpServer struct {
	Server
	http  *httptest.Server
	calls atomic.Int32
	// lastSession is the session of the last call that was carried out.
	lastSession atomic.Pointer[string]

	mu        sync.Mutex
	server    *sdk.Server
	handler   http.Handler
	intercept []http.HandlerFunc // each handles one POST instead of the server
	// lostSession, if set, answers the requests that name the session lostID.
	lostSession http.HandlerFunc
	lostID      string
}

func newHTTPServer(t *testing.T, options *sdk.StreamableHTTPOptions) *httpServer {
	h := &httpServer{Server: fastSettings("s")}
	h.restart(options)
	h.http = httptest.NewServer(h)
	t.Cleanup(h.http.Close)
	h.URL, h.Headers = h.http.URL+"/hunter2?key=hunter2", map[string]string{"Authorization": "Bearer hunter2"}
	return h
}

// restart forgets every session.
func (h *httpServer) restart(options *sdk.StreamableHTTPOptions) {
	server := sdk.NewServer(&sdk.Implementation{Name: "s", Version: "1"}, nil)
	for _, name := range []string{"read", "write"} {
		server.AddTool(&sdk.Tool{
			Name: name, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: name == "read"},
			InputSchema: setField(nil, "type", "object"),
		}, h.echoVersion)
	}
	server.AddTool(&sdk.Tool{
		Name:        "route",
		InputSchema: setField(setField(nil, "type", "object"), "properties.region", map[string]string{"type": "string", "x-mcp-header": "Region"}),
	}, h.echoVersion)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.server, h.handler = server, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, options)
}

func (h *httpServer) echoVersion(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	h.calls.Add(1)
	h.lastSession.Store(new(req.Session.ID()))
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "under " + req.Extra.Header.Get(versionHeader)}}}, nil
}

func (h *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	handler := h.handler
	if len(h.intercept) > 0 && r.Method == http.MethodPost {
		handler, h.intercept = h.intercept[0], h.intercept[1:]
	}
	if h.lostSession != nil && r.Header.Get(sessionHeader) == h.lostID {
		handler = h.lostSession
	}
	h.mu.Unlock()
	if r.Header.Get("Authorization") != "Bearer hunter2" {
		http.Error(w, "who?", http.StatusUnauthorized)
		return
	}
	handler.ServeHTTP(w, r)
}

func (h *httpServer) interceptNext(handlers ...http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = handlers
}

// status is a handler that answers with nothing but code.
func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func (h *httpServer) connect(t *testing.T) *agent {
	client := newAgent(t, t.TempDir(), &h.Server)
	client.send(`"id":0,"method":"initialize","params":` + initializeParams)
	client.send(`"method":"notifications/initialized"`)
	client.send(`"id":1,"method":"tools/list"`)
	client.expect("serverInfo")
	client.expect(`"name":"write"`)
	return client
}

func TestHTTPServerGetsItsHeadersAndCanSendNotifications(t *testing.T) {
	for _, plain := range []bool{false, true} {
		h := newHTTPServer(t, &sdk.StreamableHTTPOptions{JSONResponse: plain})
		client := h.connect(t)
		client.call(2, "read", "{}")
		client.expect("under 2025-06-18")
		h.server.RemoveTools("route")
		client.expect(notificationToolsChanged)
	}
}

func TestHTTPServerWithoutSessionsGetsItsArgumentsAsHeaders(t *testing.T) {
	h := newHTTPServer(t, &sdk.StreamableHTTPOptions{Stateless: true})
	client := newAgent(t, t.TempDir(), &h.Server)
	for _, region := range []string{"north", " Troms og Finnmark/Sør\n"} {
		client.send(fmt.Sprintf(`"id":1,"method":"tools/call","params":{"name":"route","arguments":{"region":%q},%s}`, region, statelessMeta))
		client.expect("under 2026-07-28")
	}
}

func TestEndedSessionIsReopenedWithoutAnError(t *testing.T) {
	h := newHTTPServer(t, nil)
	client := h.connect(t)
	h.restart(nil)
	client.call(2, "write", "{}")
	client.expect(`"id":2`, "under 2025-06-18")
	equal(t, "writes", h.calls.Load(), 1)
}

// sessions returns the ids of the server's sessions.
func (h *httpServer) sessions() (ids []string) {
	for session := range h.server.Sessions() {
		ids = append(ids, session.ID())
	}
	return ids
}

func TestLostSessionIsReopenedWhateverItsStatus(t *testing.T) {
	for name, test := range map[string]struct {
		tool   string
		answer http.HandlerFunc
	}{
		"503": {"write", status(http.StatusServiceUnavailable)},
		"500": {"read", status(http.StatusInternalServerError)},
		"410": {"write", status(http.StatusGone)},
		"401": {"write", status(http.StatusUnauthorized)},
		"400": {"write", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}`, http.StatusBadRequest)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHTTPServer(t, nil)
			client := h.connect(t)
			old := h.sessions()[0]
			h.restart(nil)
			h.mu.Lock()
			h.lostID, h.lostSession = old, test.answer
			h.mu.Unlock()
			client.call(2, test.tool, "{}")
			client.expect(`"id":2`, "under 2025-06-18")
			equal(t, "calls carried out", h.calls.Load(), 1)
			equal(t, "new sessions", len(h.sessions()), 1)
		})
	}
}

func TestOutageDoesNotCostTheSession(t *testing.T) {
	// The outage ends before weir's ping, before its handshake, or after both.
	for refusals := 1; refusals <= 4; refusals++ {
		h := newHTTPServer(t, nil)
		client := h.connect(t)
		session := h.sessions()[0]
		h.interceptNext(slices.Repeat([]http.HandlerFunc{status(http.StatusServiceUnavailable)}, refusals)...)
		client.call(2, "write", "{}")
		client.expect(`"id":2`, "under 2025-06-18")
		equal(t, "calls carried out", h.calls.Load(), 1)
		equal(t, "the session of the last call", *h.lastSession.Load(), session)
	}
}

func TestServerThatWantsALoginIsMetWithTheBridgesCommand(t *testing.T) {
	for path, want := range map[string]string{"/mcp": "http://HOST/mcp", "/hunter2/mcp": "URL", "/mcp?key=hunter2": "URL"} {
		h := newHTTPServer(t, nil)
		h.URL, h.Headers = h.http.URL+path, nil
		client := newAgent(t, t.TempDir(), &h.Server)
		client.send(`"id":0,"method":"initialize","params":` + initializeParams)
		want = strings.Replace(want, "http://HOST", h.http.URL, 1)
		client.expect("HTTP 401", "OAuth", "weir mcp --name s -- npx -y mcp-remote "+want+" --allow-http")
	}
}

func TestHTTPThrottleIsWaitedOut(t *testing.T) {
	h := newHTTPServer(t, nil)
	client := h.connect(t)
	h.interceptNext(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After-Ms", "100")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	start := time.Now()
	client.call(2, "write", "{}")
	client.expect("under 2025-06-18")
	equal(t, "it waited", time.Since(start) >= 100*time.Millisecond, true)
}

func TestLostHTTPReplyRepeatsOnlyARead(t *testing.T) {
	for name, loss := range map[string]http.HandlerFunc{
		"reset":     func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"502":       status(http.StatusBadGateway),
		"early end": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/event-stream") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHTTPServer(t, nil)
			client := h.connect(t)
			h.interceptNext(loss)
			client.call(2, "read", "{}")
			client.expect("under 2025-06-18")
			h.interceptNext(loss)
			client.call(3, "write", "{}")
			equal(t, "a secret shows", strings.Contains(client.expect("Outcome unknown").Raw, "hunter2"), false)
			equal(t, "calls carried out", h.calls.Load(), 1)
		})
	}
}

func TestHTTPRefusalIsOneCallsErrorAndNoOutage(t *testing.T) {
	h := newHTTPServer(t, nil)
	client := h.connect(t)
	h.interceptNext(status(http.StatusForbidden))
	client.call(2, "read", "{}")
	client.expect(`"error"`, "s/read: its server answered HTTP 403 Forbidden")
	h.interceptNext(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32022,"message":"old","data":[1]}}`, http.StatusBadRequest)
	})
	client.call(3, "read", "{}")
	client.expect(`"id":3,"error":{"code":-32022,"message":"old","data":[1]}`)
	client.call(4, "read", "{}")
	client.expect("under 2025-06-18")
	equal(t, "errors", client.readStatus().Errors, 0)
}

func TestHeadersFollowNoRedirectElsewhere(t *testing.T) {
	h, other := newHTTPServer(t, nil), newHTTPServer(t, nil)
	h.interceptNext(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP)
	other.interceptNext(func(http.ResponseWriter, *http.Request) { t.Error("the other origin was called") })
	client := newAgent(t, t.TempDir(), &h.Server)
	client.send(`"id":0,"method":"initialize","params":` + initializeParams)
	equal(t, "a secret shows", strings.Contains(client.expect(`"error"`, "another origin").Raw, "hunter2"), false)
}

func TestUnreachableServerIsNamedWithoutItsURL(t *testing.T) {
	h := newHTTPServer(t, nil)
	h.http.Close()
	client := newAgent(t, t.TempDir(), &h.Server)
	client.send(`"id":0,"method":"initialize","params":` + initializeParams)
	equal(t, "a secret shows", strings.Contains(client.expect("weir: s: its server cannot be reached").Raw, "hunter2"), false)
}
