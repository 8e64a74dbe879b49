package main

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testkit/certtest"
)

// Go never sends a loopback address to a proxy, so the upstream has a name that
// only the proxy knows.
const privateHost = "upstream.test"

// startProxy runs a CONNECT proxy that demands a login, and leads privateHost to addr.
func startProxy(t *testing.T, login, addr string) (host string) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != privateHost+":443" ||
			r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		server, err := net.Dial("tcp", addr)
		if err != nil {
			t.Error(err)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }() // either end's closing ends both
		_, _ = io.Copy(server, client)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

func TestUpstreamBehindAProxyWithAPrivateAuthority(t *testing.T) {
	ca := certtest.NewAuthority(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", r.Host, r.URL.Path, " login=", r.Header.Get("Proxy-Authorization"), ".")
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(privateHost).Certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy := startProxy(t, "me:s3cret", server.Listener.Addr().String())

	for name, c := range map[string]struct{ login, trusted, want string }{
		"trusted":           {"me:s3cret", ca.File, "200 HTTP/2.0 upstream.test/x login=."},
		"unknown authority": {"me:s3cret", certtest.NewAuthority(t).File, "signed by unknown authority"},
		"wrong login":       {"you:s3cret", ca.File, "Proxy Authentication Required"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDaemon(t, "upstreams: {private: {url: 'https://"+privateHost+"'}}")
			d.env = append(d.env, "HTTPS_PROXY=http://"+c.login+"@"+proxy, "SSL_CERT_FILE="+c.trusted)
			d.start()
			if got := d.get("/private/x"); !strings.Contains(got, c.want) || strings.Contains(got, "s3cret") {
				t.Errorf("got %s\nwant %s, and no password", got, c.want)
			}
		})
	}
}
