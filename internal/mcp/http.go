package mcp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/fault"
	"github.com/weir/weir/internal/dialect/sse"
	"github.com/weir/weir/internal/origin"
	"github.com/weir/weir/internal/origin/dial"
	"github.com/weir/weir/internal/policy"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
)

var (
	errSessionEnded = errors.New("its server ended the session")
	errNotMCP       = errors.New("its server's reply is not MCP over Streamable HTTP")
	errRedirected   = errors.New("it redirects to another origin, where weir does not take its headers")
)

// httpTransport is the transport to a server on Streamable HTTP. It wraps the SDK's,
// which leaves two jobs to the SDK's client: sending the agreed revision in a header,
// and opening the server's event stream. weir cannot use that client, which would not
// relay unknown methods, so it does those jobs here.
type httpTransport struct {
	sdk.Connection
	server  *Server
	client  *http.Client
	base    *http.Transport
	version atomic.Pointer[string] // the revision that the handshake agreed on, or nil
}

func dialHTTP(ctx context.Context, s *Server) (*httpTransport, error) {
	t := &httpTransport{server: s, base: dial.Transport()}
	// Node closes an idle connection after five seconds. A write sent just as it does so
	// would have an unknown outcome, so close it sooner.
	t.base.MaxIdleConnsPerHost, t.base.IdleConnTimeout = 16, 4*time.Second
	t.client = &http.Client{Transport: t, CheckRedirect: checkRedirect}
	transport := sdk.StreamableClientTransport{Endpoint: s.URL, HTTPClient: t.client, MaxRetries: 2, MaxEventSize: maxMessageSize}
	var err error
	t.Connection, err = transport.Connect(ctx)
	return t, err
}

// checkRedirect allows redirects only within the server's origin, since every
// request carries the server's headers, and so its credentials.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if origin.Of(req.URL) != origin.Of(via[0].URL) || len(via) > 5 {
		return errRedirected
	}
	return nil
}

// Read returns the next message. It replaces the SDK's errors, which quote the URL.
func (t *httpTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := t.Connection.Read(ctx)
	if err != nil {
		return nil, errConnectionLost
	}
	return msg, nil
}

// Write posts msg, and returns when the reply's headers have come. A request that
// never got a TCP connection cannot have been received, so its error is an
// [unsentError].
func (t *httpTransport) Write(ctx context.Context, msg jsonrpc.Message) error {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	err := t.Connection.Write(ctx, msg)
	if status, ok := errors.AsType[*statusError](err); ok {
		return status
	}
	urlErr, attempted := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errSessionEnded):
		return &unsentError{cause: errSessionEnded, broken: true}
	case attempted && (!connected.Load() || errors.Is(err, errRedirected)):
		return &unsentError{cause: fmt.Errorf("its server cannot be reached: %w", rootCause(urlErr))}
	case !connected.Load():
		return &unsentError{cause: errConnectionLost, broken: true}
	case !attempted:
		return errNotMCP
	}
	return errConnectionLost
}

// Close ends the session.
func (t *httpTransport) Close() error {
	defer t.base.CloseIdleConnections()
	return t.Connection.Close()
}

// RoundTrip sends the SDK's requests, with the headers that the SDK does not add. It
// turns an error status for a POST into an error of that one request. Left to the
// SDK, the status would be lost, or the whole session given up.
func (t *httpTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, value := range t.server.Headers {
		req.Header.Set(name, value)
	}
	for name, value := range paramHeadersFrom(req.Context()) {
		req.Header.Set(name, value)
	}
	if version := t.version.Load(); version != nil && req.Header.Get(versionHeader) == "" {
		req.Header.Set(versionHeader, *version)
	}
	resp, err := t.base.RoundTrip(req)
	if err != nil || req.Method != http.MethodPost || resp.StatusCode < http.StatusBadRequest {
		return resp, err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status is enough if the body is cut short

	// The protocol says 404 for a session that is gone. Many servers say 400.
	if req.Header.Get(sessionHeader) != "" && (resp.StatusCode == http.StatusNotFound ||
		resp.StatusCode == http.StatusBadRequest && strings.Contains(strings.ToLower(string(body)), "session")) {
		return nil, errSessionEnded
	}
	status := &statusError{Result: fault.Read(fault.Reply{Status: resp.StatusCode, Header: resp.Header, Body: body}, time.Now()).Result}
	if resp.StatusCode == http.StatusUnauthorized && req.Header.Get("Authorization") == "" {
		status.advice = loginAdvice(t.server)
	} else {
		status.body = parseRPCError(body)
	}
	return nil, status
}

// plainPath matches a URL's path that is too ordinary to hold a secret.
var plainPath = lazyRegexp(`^(?:/(?:mcp|sse|api|http|v\d))*/?$`)

// loginAdvice says how to reach a server that wants a credential and has been sent none.
func loginAdvice(s *Server) string {
	command := "npx -y mcp-remote URL"
	if u, err := url.Parse(s.URL); err == nil {
		if u.User == nil && u.RawQuery == "" && u.Fragment == "" && plainPath().MatchString(u.Path) {
			command = "npx -y mcp-remote " + s.URL
		}
		if u.Scheme == "http" {
			command += " --allow-http"
		}
	}
	return "If it takes a key, give it key_env or headers in weir's configuration. " +
		"If it needs an OAuth login, let a bridge do that: weir mcp --name " + s.Name + " -- " + command
}

// listen reads the event stream on which a server sends its own requests and
// notifications, and reconnects whenever it drops. It returns when ctx ends or the
// server turns out to have no such stream. It calls opened after each attempt to
// open the stream, whether or not that worked.
func (t *httpTransport) listen(ctx context.Context, opened func(), onMessage func(jsonrpc.Message)) {
	var reconnect policy.Policy
	reconnect.Retry.Base, reconnect.Breaker.MaxCooldown = time.Second, 30*time.Second
	for failures := 1; ; failures++ {
		resp, err := t.openStream(ctx)
		opened()
		if err == nil {
			if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), sse.Blocks.ContentType()) {
				readEvents(resp.Body, onMessage)
				failures = 1
			} else if resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests {
				resp.Body.Close()
				return
			}
			resp.Body.Close()
		}
		if !sleep(ctx, reconnect.Backoff(failures, 0)) {
			return
		}
	}
}

func (t *httpTransport) openStream(ctx context.Context) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, t.server.URL, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", sse.Blocks.ContentType())
	if id := t.SessionID(); id != "" {
		req.Header.Set(sessionHeader, id)
	}
	return t.client.Do(req)
}

func readEvents(body io.Reader, onMessage func(jsonrpc.Message)) {
	buffer := sse.NewBuffer(sse.Blocks, make([]byte, 4<<10))
	for err := error(nil); err == nil && buffer.Len() <= maxMessageSize; buffer.Take() {
		err = buffer.Fill(body)
		for event := buffer.Next(); event != nil; event = buffer.Next() {
			if msg, err := jsonrpc.DecodeMessage(event.Data); err == nil {
				onMessage(msg)
			}
		}
	}
}

// paramHeaders holds the arguments that a tool's input schema marks with x-mcp-header.
// Since revision 2026-07-28 these must be repeated as HTTP headers. The client speaks
// stdio and so sends none; weir adds them. They reach RoundTrip through the context.
type paramHeaders map[string]string

type paramHeadersKey struct{}

func withParamHeaders(ctx context.Context, schema, arguments gjson.Result) context.Context {
	h := paramHeaders{}
	h.collect(schema, arguments)
	return context.WithValue(ctx, paramHeadersKey{}, h)
}

func paramHeadersFrom(ctx context.Context) paramHeaders {
	h, _ := ctx.Value(paramHeadersKey{}).(paramHeaders)
	return h
}

// collect adds the marked arguments to h, including those in nested objects.
func (h paramHeaders) collect(schema, arguments gjson.Result) {
	for name, property := range schema.Get("properties").ForEach {
		value, header := arguments.Get(gjson.Escape(name.Str)), property.Get("x-mcp-header").Str
		switch {
		case value.IsObject():
			h.collect(property, value)
		case header == "" || value.Type == gjson.Null || value.IsArray():
		case value.Type == gjson.Number:
			h["Mcp-Param-"+header] = strconv.FormatInt(value.Int(), 10)
		default:
			h["Mcp-Param-"+header] = headerValue(value.String())
		}
	}
}

// headerValue returns text as it is if a header can carry it, and otherwise in the
// base64 form that the protocol defines.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	if text == strings.TrimSpace(text) && !strings.HasPrefix(text, prefix) &&
		!strings.ContainsFunc(text, func(t rune) bool { return t < ' ' || t > '~' }) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
