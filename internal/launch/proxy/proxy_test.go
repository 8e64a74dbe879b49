package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testkit/certtest"
)

// rig is a proxy, and an HTTPS server on loopback that it reads.
type rig struct {
	*Proxy
	t      *testing.T
	corp   *certtest.Authority // has signed the server's certificate
	server *httptest.Server
	env    map[string]string // the user's
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig returns a rig whose server runs h. Replies to requests that were routed have
// the header Routed. change may change the rig before anything starts.
func newRig(t *testing.T, h http.HandlerFunc, change ...func(*rig, *Options)) *rig {
	r := &rig{t: t, corp: certtest.NewAuthority(t), server: httptest.NewUnstartedServer(h)}
	r.env = map[string]string{"NODE_EXTRA_CA_CERTS": r.corp.File}
	r.server.EnableHTTP2, r.server.Config.ErrorLog = true, quiet()
	r.server.TLS = &tls.Config{Certificates: []tls.Certificate{r.corp.Issue("127.0.0.1").Certificate}, NextProtos: []string{"h2", "http/1.1"}}
	authority, err := NewAuthority()
	check(t, err)
	o := Options{Password: "s3cret", Authority: authority, Hosts: Hosts{r.host()}, Route: func(req *http.Request) http.Handler {
		if req.URL.Path == "/untouched" {
			return nil
		}
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Routed", req.URL.String())
			r.pass(w, req)
		})
	}}
	for _, f := range change {
		f(r, &o)
	}
	r.server.StartTLS()
	t.Cleanup(r.server.Close)
	o.Network = NewNetwork(&http.Transport{ForceAttemptHTTP2: true, DisableCompression: true}, func(name string) string { return r.env[name] })
	r.Proxy = Start(listen(t), o)
	t.Cleanup(r.Close)
	return r
}

func listen(t *testing.T) net.Listener {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln
}

func (r *rig) host() string { return r.server.Listener.Addr().String() }

// trust returns the configuration of a client that trusts what weir run would have it trust.
func (r *rig) trust() *tls.Config {
	config := r.corp.Trust()
	config.RootCAs.AppendCertsFromPEM(r.options.Authority.PEM())
	return config
}

func (r *rig) client(config *tls.Config) *http.Transport {
	via, err := url.Parse(r.URL())
	check(r.t, err)
	return &http.Transport{Proxy: http.ProxyURL(via), TLSClientConfig: config, DisableKeepAlives: true}
}

// get says how a request for the server fared: "read", "tunnelled" or "failed".
func (r *rig) get(client *http.Transport) string {
	resp, err := (&http.Client{Transport: client}).Get(r.server.URL)
	if err != nil {
		return "failed"
	}
	defer resp.Body.Close()
	if resp.Header.Get("Routed") != "" {
		return "read"
	}
	return "tunnelled"
}

func (r *rig) want(client *http.Transport, want string) {
	r.t.Helper()
	if got := r.get(client); got != want {
		r.t.Errorf("the request was %s, want %s", got, want)
	}
}

// wantBypass waits for the server's host to be the only one reported, for that reason.
func (r *rig) wantBypass(why Reason) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
	defer cancel()
	await(ctx, func() bool { return len(r.Report().Bypasses) > 0 })
	if got, want := r.Report().Bypasses, []Bypass{{r.host(), why}}; !slices.Equal(got, want) {
		r.t.Errorf("the bypasses are %v, want %v", got, want)
	}
}

// send connects to the proxy and sends a request's head, with the password.
func (r *rig) send(line string, more ...string) *net.TCPConn {
	conn, err := net.Dial("tcp", r.listener.Addr().String())
	check(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	check(r.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: h\r\nProxy-Authorization: Basic d2VpcjpzM2NyZXQ=\r\n%s\r\n", line, strings.Join(more, ""))
	return conn.(*net.TCPConn)
}

// connect opens a connection to host through the proxy.
func (r *rig) connect(host string) *net.TCPConn {
	conn := r.send("CONNECT " + host)
	expect(r.t, conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	return conn
}

func expect(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("read %q and %v, want %q", got, err, want)
	}
}

func nothing(http.ResponseWriter, *http.Request) {}

// otherLibrary makes config's hello differ from that of Go's default.
func otherLibrary(config *tls.Config) *tls.Config {
	config.MaxVersion = tls.VersionTLS12
	return config
}

func TestRequestPassesAsItWasSent(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		fmt.Fprint(w, req.Host, " ", req.RequestURI, " ", req.Header, " ", string(body))
	})
	for path, routed := range map[string]bool{"/a%2Fb?x=1;y&z": true, "/untouched?x=1;y": false} {
		req, err := http.NewRequest(http.MethodPost, r.server.URL+path, strings.NewReader("body"))
		check(t, err)
		req.Host, req.Header = "signed.example", http.Header{"X-Forwarded-For": {"mine"}, "User-Agent": nil, "Accept-Encoding": {"br"}}
		resp, err := r.client(r.trust()).RoundTrip(req)
		check(t, err)
		expect(t, resp.Body, "signed.example "+path+" map[Accept-Encoding:[br] Content-Length:[4] X-Forwarded-For:[mine]] body")
		resp.Body.Close()
		if got := resp.Header.Get("Routed"); (got == r.server.URL+path) != routed {
			t.Errorf("%s was routed as %q", path, got)
		}
	}
}

func TestOtherHostIsTunnelledUnread(t *testing.T) {
	r := newRig(t, nothing, func(_ *rig, o *Options) { o.Hosts = Hosts{"api.example.com:443"} })
	r.want(r.client(r.corp.Trust()), "tunnelled")
	if got := r.Report(); got.Requests != 0 || len(got.Bypasses) != 0 || !slices.Equal(got.OtherHosts, []string{r.host()}) {
		t.Errorf("the report is %+v", got)
	}
}

func TestClientThatRefusesTheCertificateIsTunnelledFromThenOn(t *testing.T) {
	told := make(chan Bypass, 9)
	r := newRig(t, nothing, func(_ *rig, o *Options) { o.OnBypass = func(b Bypass) { told <- b } })
	refuser := r.client(otherLibrary(r.corp.Trust()))
	r.want(refuser, "failed")
	r.wantBypass(RefusedCertificate)
	r.want(refuser, "tunnelled")
	r.want(r.client(r.trust()), "read")
	if len(told) != 1 {
		t.Errorf("the user was told %d times", len(told))
	}
}

// Node checks a certificate after the handshake, and refuses it by hanging up.
func TestHangingUpIsARefusalOnlyFromAClientThatHasMadeNoRequest(t *testing.T) {
	for _, known := range []bool{false, true} {
		r := newRig(t, nothing)
		if known {
			r.want(r.client(r.trust()), "read")
		}
		config := r.trust()
		config.ServerName = "127.0.0.1"
		conn := r.connect(r.host())
		check(t, tls.Client(conn, config).Handshake())
		conn.Close()
		if known {
			r.conns.awaitNone(t.Context(), opening)
			r.want(r.client(r.trust()), "read")
		} else {
			r.wantBypass(RefusedCertificate)
			r.want(r.client(r.trust()), "tunnelled")
		}
	}
}

func TestHostThatOnlyTheClientCanReachIsTunnelled(t *testing.T) {
	for why, change := range map[Reason]func(*rig, *Options){
		UnverifiedHost:    func(r *rig, _ *Options) { clear(r.env) },
		ClientCertificate: func(r *rig, _ *Options) { r.server.TLS.ClientAuth = tls.RequireAnyClientCert },
	} {
		r := newRig(t, nothing, change)
		config := r.trust()
		config.Certificates = []tls.Certificate{r.corp.Issue("me").Certificate}
		r.want(r.client(config), "failed")
		r.wantBypass(why)
		r.want(r.client(config), "tunnelled")
	}
}

func TestHostThatMerelyAsksForACertificateIsRead(t *testing.T) {
	r := newRig(t, nothing, func(r *rig, _ *Options) { r.server.TLS.ClientAuth = tls.RequestClientCert })
	r.want(r.client(r.trust()), "read")
}

func TestFirstClientOnlyTunnelsOtherLibrariesWithoutAFailure(t *testing.T) {
	r := newRig(t, nothing, func(_ *rig, o *Options) { o.FirstClientOnly = true })
	r.want(r.client(r.trust()), "read")
	r.want(r.client(otherLibrary(r.corp.Trust())), "tunnelled")
	r.wantBypass(OtherClient)

	// The preload sends its hello without waiting for a reply, and is read whatever its library.
	preloaded := &http.Transport{TLSClientConfig: otherLibrary(r.trust()), DialContext: func(context.Context, string, string) (net.Conn, error) {
		return r.send("CONNECT "+r.host(), preloadHeader+": 1\r\n"), nil
	}}
	r.want(preloaded, "read")
}

func TestCallsOfWeirAsALibraryAreNotPacedAgain(t *testing.T) {
	r := newRig(t, nothing)
	library := r.client(r.trust())
	library.ProxyConnectHeader = http.Header{pacedHeader: {"1"}}
	if r.want(library, "tunnelled"); len(r.Report().Bypasses) > 0 {
		t.Errorf("it was reported: %+v", r.Report())
	}
}

func TestOnlyTheCommandOrItsUserCanUseTheProxy(t *testing.T) {
	r := newRig(t, nothing)
	for _, login := range []string{"", "Basic d2Vpcjp3cm9uZw==", "Bearer s3cret"} {
		for _, req := range []*http.Request{httptest.NewRequest(http.MethodConnect, r.host(), nil), httptest.NewRequest(http.MethodGet, r.server.URL, nil)} {
			req.RemoteAddr = "127.0.0.1:1" // which is no socket of this user's
			req.Header.Set("Proxy-Authorization", login)
			reply := httptest.NewRecorder()
			if r.serve(reply, req); reply.Code != http.StatusProxyAuthRequired {
				t.Errorf("%s with %q got %d", req.Method, login, reply.Code)
			}
		}
	}
	if runtime.GOOS == "linux" {
		browser := r.client(r.corp.Trust())
		browser.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: r.listener.Addr().String()})
		r.want(browser, "tunnelled")
		r.wantBypass(NoPassword)
	}
}

func TestWholeRequestInPlaceOfConnectIsServed(t *testing.T) {
	r := newRig(t, nothing)
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Routed", "plain"+req.Header.Get("Proxy-Authorization"))
	}))
	defer plain.Close()
	for target, want := range map[string]string{r.server.URL + "/x": r.server.URL + "/x", plain.URL: "plain"} {
		resp, err := http.ReadResponse(bufio.NewReader(r.send("GET "+target)), nil)
		if check(t, err); resp.Header.Get("Routed") != want {
			t.Errorf("%s got %s with %v", target, resp.Status, resp.Header)
		}
	}
}

// openWebSocket returns a rig whose host echoes, and a WebSocket to that host which is read.
func openWebSocket(t *testing.T) (*rig, io.ReadWriteCloser) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, conn) // until the client hangs up
	})
	req, err := http.NewRequest(http.MethodGet, r.server.URL+"/untouched", nil)
	check(t, err)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	resp, err := r.client(r.trust()).RoundTrip(req)
	check(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return r, resp.Body.(io.ReadWriteCloser)
}

// drain ends the rig's run, and returns a channel for the number of requests that this cuts.
func (r *rig) drain(patience time.Duration) <-chan int {
	r.Release()
	cut := make(chan int, 1)
	go func() {
		defer r.Close()
		cut <- r.Drain(r.t.Context(), patience)
	}()
	<-r.opened.closed
	return cut
}

func TestWebSocketOnAHostThatIsReadGoesOnAfterItsRun(t *testing.T) {
	r, socket := openWebSocket(t)
	cut := r.drain(time.Hour)
	for range 100 {
		fmt.Fprint(socket, "frame")
		expect(t, socket, "frame")
	}
	if len(cut) > 0 {
		t.Error("the run did not wait for it")
	}
	socket.Close()
	if n := <-cut; n != 0 {
		t.Errorf("%d requests were cut", n)
	}
}

func TestWebSocketThatNeverEndsDoesNotKeepItsRunForEver(t *testing.T) {
	r, _ := openWebSocket(t)
	if n := <-r.drain(0); n != 1 {
		t.Errorf("%d requests were reported as cut, want 1", n)
	}
}

func TestCallOutlastsThePatienceForSessionsAndEndsItsConnection(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-finish
		fmt.Fprint(w, "answer")
	})
	client, cut := r.client(r.trust()), make(chan int)
	client.DisableKeepAlives = false
	go func() {
		<-arrived
		drained := r.drain(0)
		close(finish)
		cut <- <-drained
	}()
	resp, err := (&http.Client{Transport: client}).Post(r.server.URL, "text/plain", nil)
	check(t, err)
	defer resp.Body.Close()
	expect(t, resp.Body, "answer")
	if n := <-cut; n != 0 || !resp.Close {
		t.Errorf("%d requests were cut, and the client was told to close: %t", n, resp.Close)
	}
}

func TestGRPCStreamsBothWaysWithItsTrailers(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		for lines := bufio.NewScanner(req.Body); http.NewResponseController(w).Flush() == nil && lines.Scan(); {
			fmt.Fprint(w, req.Proto, req.Header.Get("Te"), lines.Text())
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	client := r.client(r.trust())
	client.Protocols = new(http.Protocols)
	client.Protocols.SetHTTP2(true)
	body, send := io.Pipe()
	req, err := http.NewRequest(http.MethodPost, r.server.URL, body)
	check(t, err)
	req.Header = http.Header{"Content-Type": {"application/grpc+proto"}, "Te": {"trailers"}}
	resp, err := client.RoundTrip(req)
	check(t, err)
	defer resp.Body.Close()
	for _, message := range []string{"one", "two"} {
		fmt.Fprintln(send, message)
		expect(t, resp.Body, "HTTP/2.0trailers"+message)
	}
	send.Close()
	if _, err := io.ReadAll(resp.Body); err != nil || resp.Trailer.Get("Grpc-Status") != "0" || resp.Header.Get("Routed") != "" {
		t.Errorf("the stream ended with %v, the headers %v and the trailers %v", err, resp.Header, resp.Trailer)
	}
}

func TestAuthorityWorksInAnotherProcess(t *testing.T) {
	first, err := NewAuthority()
	check(t, err)
	text, err := first.MarshalText()
	check(t, err)
	second := new(Authority)
	check(t, second.UnmarshalText(text))
	issued, err := second.certificate("api.example.com")
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(first.PEM())
	_, err = issued.Leaf.Verify(x509.VerifyOptions{DNSName: "api.example.com", Roots: roots})
	if check(t, err); len(issued.Leaf.AuthorityKeyId) == 0 || strings.Contains(string(first.PEM()), "PRIVATE") {
		t.Error("the certificate names no authority key, or the authority's PEM holds its key")
	}
}

func TestStarStandsForPartOfOneLabel(t *testing.T) {
	var hosts Hosts
	for _, host := range []string{"API.example.com", "*-ai.example.com", "run.*.example.com", "[::1]:8443"} {
		hosts.Add(host)
	}
	for host, want := range map[string]bool{
		"api.example.com:443": true, "Api.Example.com.": true, "us-ai.example.com": true, "run.eu.example.com": true, "[::1]:8443": true,
		"api.example.com:8443": false, "a.b-ai.example.com": false, "run.a.b.example.com": false, "api.example.com.evil.example": false, "": false,
	} {
		if hosts.Has(host) != want {
			t.Errorf("Has(%q) is %v", host, !want)
		}
	}
}
