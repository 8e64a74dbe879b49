package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/weir/weir/internal/dialect/fault"
	"github.com/weir/weir/internal/dialect/sse"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
)

var (
	errConnectionLost = errors.New("the connection to its server was lost")
	errSessionEnded   = errors.New("its server ended the session")
	errNotMCP         = errors.New("its server's reply is not MCP over Streamable HTTP")
	errRedirected     = errors.New("it redirects to another origin, where weir does not take its headers")
)

// remote is a connection to a server over Streamable HTTP. The SDK's transport
// leaves a part of the protocol to the SDK's own client, which would not relay
// what it does not know. That part is here.
type remote struct {
	sdk.Connection
	server  *Server
	client  *http.Client
	next    *http.Transport
	version atomic.Pointer[string] // of the protocol, once a handshake has agreed on one
}

func dial(ctx context.Context, s *Server) (*remote, error) {
	r := &remote{server: s, next: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 16,
		// Shorter than Node's five seconds, so that no write is sent down a
		// connection just as the server closes it.
		IdleConnTimeout: 4 * time.Second,
	}}
	r.client = &http.Client{Transport: r, CheckRedirect: sameOrigin}
	transport := sdk.StreamableClientTransport{Endpoint: s.URL, HTTPClient: r.client, MaxRetries: 2, MaxEventSize: maxMessage}
	var err error
	r.Connection, err = transport.Connect(ctx)
	return r, err
}

func sameOrigin(req *http.Request, via []*http.Request) error {
	if first := via[0].URL; req.URL.Scheme != first.Scheme || req.URL.Host != first.Host || len(via) > 5 {
		return errRedirected
	}
	return nil
}

// Read returns the next message. The SDK's errors quote the URL.
func (r *remote) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := r.Connection.Read(ctx)
	if err != nil {
		return nil, errConnectionLost
	}
	return msg, nil
}

// Write posts msg, and returns when the reply's headers have come.
func (r *remote) Write(ctx context.Context, msg jsonrpc.Message) error {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	err := r.Connection.Write(ctx, msg)
	if status, ok := errors.AsType[*statusError](err); ok {
		return status
	}
	failed, tried := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errSessionEnded):
		return &unsentError{cause: errSessionEnded, broken: true}
	case tried && (!connected.Load() || errors.Is(err, errRedirected)):
		return &unsentError{cause: fmt.Errorf("its server cannot be reached: %w", rootCause(failed))}
	case !connected.Load():
		return &unsentError{cause: errConnectionLost, broken: true}
	case !tried:
		return errNotMCP
	}
	return errConnectionLost
}

// Close ends the session.
func (r *remote) Close() error {
	defer r.next.CloseIdleConnections()
	return r.Connection.Close()
}

// RoundTrip adds the headers that the SDK does not. It turns a refused POST into
// an error of that one request, where the SDK would drop the status or give up
// the whole session.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, value := range r.server.Headers {
		req.Header.Set(name, value)
	}
	for name, value := range paramHeadersFrom(req.Context()) {
		req.Header.Set(name, value)
	}
	if version := r.version.Load(); version != nil && req.Header.Get(versionHeader) == "" {
		req.Header.Set(versionHeader, *version)
	}
	resp, err := r.next.RoundTrip(req)
	if err != nil || req.Method != http.MethodPost || resp.StatusCode < http.StatusBadRequest {
		return resp, err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status stands without it

	// The protocol says 404 for a session that is gone. Many servers say 400.
	if req.Header.Get(sessionHeader) != "" && (resp.StatusCode == http.StatusNotFound ||
		resp.StatusCode == http.StatusBadRequest && strings.Contains(strings.ToLower(string(body)), "session")) {
		return nil, errSessionEnded
	}
	return nil, &statusError{
		Result: fault.Read(fault.Reply{Status: resp.StatusCode, Header: resp.Header, Body: body}, time.Now()).Result,
		body:   errorIn(body),
	}
}

// listen follows the stream on which a server with sessions speaks unasked,
// until ctx ends or the server turns out to have none. It calls opened after
// each try at opening it.
func (r *remote) listen(ctx context.Context, opened func(), hear func(jsonrpc.Message)) {
	for delay := time.Second; ; delay = min(2*delay, 30*time.Second) {
		resp, err := r.openStream(ctx)
		opened()
		if err == nil {
			if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), sse.Blocks.ContentType()) {
				readEvents(resp.Body, hear)
				delay = time.Second
			} else if resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests {
				resp.Body.Close()
				return
			}
			resp.Body.Close()
		}
		if !sleep(ctx, delay) {
			return
		}
	}
}

func (r *remote) openStream(ctx context.Context) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.server.URL, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", sse.Blocks.ContentType())
	if id := r.SessionID(); id != "" {
		req.Header.Set(sessionHeader, id)
	}
	return r.client.Do(req)
}

func readEvents(body io.Reader, hear func(jsonrpc.Message)) {
	buffer := sse.NewBuffer(sse.Blocks, make([]byte, 4<<10))
	for err := error(nil); err == nil && buffer.Len() <= maxMessage; buffer.Take() {
		err = buffer.Fill(body)
		for event := buffer.Next(); event != nil; event = buffer.Next() {
			if msg, err := jsonrpc.DecodeMessage(event.Data); err == nil {
				hear(msg)
			}
		}
	}
}
