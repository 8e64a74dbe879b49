package harness

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// CorporateProxy is a user's own proxy. It demands a login.
type CorporateProxy struct {
	// Variable is the entry of the environment that names it.
	Variable string

	mu    sync.Mutex
	hosts []string
}

// StartProxy starts a proxy in the network.
func (in *Internet) StartProxy() *CorporateProxy {
	const login = "me:s3cret"
	p := &CorporateProxy{Variable: "HTTPS_PROXY=http://" + login + "@proxy.corp.example:3128"}
	in.Serve(in.Listen(3128), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)) {
			w.Header().Set("Proxy-Authenticate", `Basic realm="corp"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		p.mu.Lock()
		p.hosts = append(p.hosts, strings.TrimSuffix(r.Host, ":443"))
		p.mu.Unlock()
		var server net.Conn
		if in.Do(func() (err error) { server, err = net.Dial("tcp", "127.0.0.1:443"); return err }) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }() // either end's closing ends both
		_, _ = io.Copy(server, client)
	}))
	return p
}

// Hosts returns the hosts that the proxy was asked for, in order of name.
func (p *CorporateProxy) Hosts() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(p.hosts)))
}
