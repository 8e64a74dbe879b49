package weirhttp

import (
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/memory"
)

// ServeHTTP proxies req, whose path is taken to be relative to the upstream's
// URL, as http.StripPrefix leaves it. The server should have no WriteTimeout,
// since a call may wait for hours.
//
// A call to OpenAI's or Anthropic's usual URL whose key is evidently another
// provider's goes to that provider, or is refused if it is not clear which.
func (r *Route) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if hasDotDot(req.URL.Path) {
		r.Refuse(w, req, http.StatusNotFound, codeBadPath, `weir does not forward a path with ".." in it.`)
		return
	}
	if r.address.origin == "" {
		r.Refuse(w, req, http.StatusNotFound, codeBadPath, "weir cannot call "+r.name+": "+errNoURL.Error()+".")
		return
	}
	to := r.forKey(credential(req))
	if to == nil {
		r.Refuse(w, req, http.StatusUnauthorized, codeForeignKey, "weir did not send this key to "+r.name+
			", since it looks like another provider's. Point the program at that provider's path on this gateway, or start it with weir run.")
		return
	}
	to.serve(w, req, to.address.join(req.URL))
}

// ServeHTTP is the handler of a forward proxy. It sends req to its own URL, which must
// be absolute, by the route that [Transport.RouteFor] finds. The host, the path, the
// query and the links in the reply all pass unchanged.
func (t *Transport) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !req.URL.IsAbs() {
		t.otherTools.Refuse(w, req, http.StatusNotFound, codeBadPath, "weir needs an absolute URL here.")
		return
	}
	t.RouteFor(req).serve(w, req, req.URL)
}

// serve sends req to the URL to, and writes the answer. to is req.URL itself if the
// caller addressed the upstream, and not this server.
func (r *Route) serve(w http.ResponseWriter, req *http.Request, to *url.URL) {
	conn := &connection{w: w}
	defer conn.close()
	out, direct := outboundRequest(req, conn), to == req.URL
	if !direct {
		out.URL, out.Host = to, ""
	}

	var resp *http.Response
	c, err := r.newCall(out, conn)
	switch {
	case err != nil:
		resp, err = r.reject(req, err)
	case c.wantsStream():
		batched := newBatcher(conn)
		res, streamed := c.stream(batched)
		batched.close()
		if streamed {
			conn.endStream(c)
			return
		}
		resp, err = c.respond(res)
	default:
		resp, err = c.respond(c.run())
	}
	if err != nil {
		panic(http.ErrAbortHandler) // The caller has hung up, or broken off its request.
	}

	if !direct {
		r.rewriteLinks(resp.Header, req)
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		conn.tunnel(req, resp)
		return
	}
	// A body that is cut must not look complete, so the connection is dropped. Outside
	// an http.Server, as in a test with a recorder, nothing would catch the panic.
	if err := conn.copyResponse(resp); err != nil && req.Context().Value(http.ServerContextKey) != nil {
		panic(http.ErrAbortHandler)
	}
}

// Refuse answers req with one of weir's own errors, in the upstream's dialect.
// The code goes in the Weir-Error header. The views count it as a failed call,
// unless the code says that req was no call of anyone's, as "unauthorized" does.
func (r *Route) Refuse(w http.ResponseWriter, req *http.Request, status int, code, message string) {
	r.countRejection(req, code)
	d, _ := r.recognise(req)
	resp := errorResponse(d, req, dialect.Problem{Status: status, Code: code, Message: message})
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(status)
	_, _ = io.Copy(w, resp.Body) // It fails only if the caller has gone.
}

// outboundRequest returns req as it should go to the upstream. Unlike most proxies,
// weir neither adds nor removes X-Forwarded-For and its kin.
func outboundRequest(req *http.Request, conn *connection) *http.Request {
	out := new(*req)
	out.Body, out.Close = nil, false
	if req.ContentLength != 0 && req.Body != nil {
		conn.body.reader = req.Body
		out.Body = &conn.body
	}

	out.Header = shallowClone(req.Header)
	removeHopByHop(out.Header)
	// These two are hop-by-hop as well, but ask for what weir can pass on.
	if headerHas(req.Header, "Te", "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if protocol := req.Header.Get("Upgrade"); protocol != "" && headerHas(req.Header, "Connection", "upgrade") {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", protocol)
	}
	return out
}

// inboundBody is the body of a server's request, as it is lent to a call. The server
// closes the real one, since that may block while the rest of it is read. Once this
// one is closed it cannot be read, so an upload cannot outlive its handler.
type inboundBody struct {
	reader io.Reader
	closed atomic.Bool
}

func (b *inboundBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.reader.Read(p)
}

func (b *inboundBody) Close() error {
	b.closed.Store(true)
	return nil
}

// connection is the caller of ServeHTTP. It is the sink of a streamed call, whose
// events it writes from the handler's own goroutine.
type connection struct {
	w    http.ResponseWriter
	body inboundBody

	head     *http.Response // whose headers have been written
	trailers int            // how many trailers those headers announced

	// mu guards final. 1xx responses come from other goroutines, and none may be
	// written once the final response has begun.
	mu    sync.Mutex
	final bool
}

// writeInterim writes a 1xx response, unless it is too late for one.
func (c *connection) writeInterim(status int, header textproto.MIMEHeader) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.final {
		addHeaders(c.w.Header(), http.Header(header))
		c.w.WriteHeader(status)
		clear(c.w.Header()) // net/http would repeat them in the final response.
	}
	return nil
}

func (c *connection) stopInterim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.final = true
}

// close keeps other goroutines from using the request or the ResponseWriter after the
// handler has returned.
func (c *connection) close() {
	c.stopInterim()
	_ = c.body.Close() // It cannot fail.
}

func (c *connection) open(resp *http.Response) {
	c.stopInterim()
	c.head, c.trailers = resp, len(resp.Trailer)
	h := c.w.Header()
	h["Content-Type"], h["Date"] = nil, nil // Otherwise net/http would make up any that resp lacks.
	removeHopByHop(resp.Header)
	addHeaders(h, resp.Header)
	if len(resp.Trailer) > 0 {
		h.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", "))
	}
	c.w.WriteHeader(resp.StatusCode)
}

func (c *connection) write(p []byte) error {
	_, err := c.w.Write(p)
	return err
}

func (c *connection) flush() {
	// A connection that has failed also fails the next write, which ends the call.
	_ = http.NewResponseController(c.w).Flush()
}

// endStream finishes the response to a call that was streamed.
func (c *connection) endStream(streamed *call) {
	defer streamed.cancel(nil)
	if streamed.ctx.Err() != nil {
		panic(http.ErrAbortHandler) // The stream is incomplete, and must not look whole.
	}
	maps.Copy(c.w.Header(), c.head.Trailer)
}

// copyResponse writes all of resp, and closes its body.
func (c *connection) copyResponse(resp *http.Response) error {
	c.open(resp)
	err := c.copyBody(resp)
	_ = resp.Body.Close() // This also completes resp.Trailer.
	if err != nil || len(resp.Trailer) == 0 {
		return err
	}
	c.flush() // This forces a chunked response, since only that can have trailers.
	prefix := ""
	if len(resp.Trailer) != c.trailers {
		prefix = http.TrailerPrefix // Some were not announced.
	}
	for name, values := range resp.Trailer {
		c.w.Header()[prefix+name] = values
	}
	return nil
}

func (c *connection) copyBody(resp *http.Response) error {
	var to io.Writer = c.w
	if resp.ContentLength < 0 || hasPrefixFold(resp.Header.Get("Content-Type"), "text/event-stream") {
		live := newFlushWriter(c)
		defer live.stop()
		to = live
	}
	buffer := memory.GetBuffer()
	defer memory.PutBuffer(buffer)
	// io.Copy would use the ResponseWriter's ReadFrom, which sends the headers and the
	// body in separate system calls.
	for {
		n, readErr := resp.Body.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// tunnel joins the caller to an upstream that has switched protocols. ReverseProxy
// knows how to do that, so it is given the response that the call already has.
func (c *connection) tunnel(req *http.Request, resp *http.Response) {
	c.stopInterim()
	defer resp.Body.Close()
	proxy := httputil.ReverseProxy{
		Rewrite:      func(*httputil.ProxyRequest) {},
		Transport:    fixedResponse{resp},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	proxy.ServeHTTP(c.w, req)
}

type fixedResponse struct{ resp *http.Response }

func (f fixedResponse) RoundTrip(*http.Request) (*http.Response, error) { return f.resp, nil }

// flushWriter flushes after each write, for a body that may be slow to arrive. The
// headers leave with the first write if that comes at once, and else by themselves.
type flushWriter struct {
	conn    *connection
	headers *time.Timer

	mu      sync.Mutex
	pending bool // the headers have yet to be flushed
}

func newFlushWriter(conn *connection) *flushWriter {
	w := &flushWriter{conn: conn, pending: true}
	w.headers = time.AfterFunc(0, w.flushHeaders)
	return w
}

func (w *flushWriter) flushHeaders() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending {
		w.conn.flush()
	}
}

func (w *flushWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = false
	n, err := w.conn.w.Write(p)
	w.conn.flush()
	return n, err
}

func (w *flushWriter) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = false
	w.headers.Stop()
}
