package proxy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// serveTCP calls serve for each connection to the address that it returns.
func serveTCP(t *testing.T, serve func(net.Conn)) string {
	ln := listen(t)
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return ln.Addr().String()
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) } // until the client hangs up

func TestTunnelCarriesTheReplyAfterTheClientHasFinished(t *testing.T) {
	conn := newRig(t, nothing).connect(serveTCP(t, func(conn net.Conn) {
		fmt.Fprint(conn, "first,")
		all, _ := io.ReadAll(conn)
		fmt.Fprint(conn, "got ", string(all))
	}))
	expect(t, conn, "first,")
	fmt.Fprint(conn, "all")
	check(t, conn.CloseWrite())
	expect(t, conn, "got all")
}

func TestOtherProtocolToAHostThatIsReadIsTunnelledWhole(t *testing.T) {
	host := serveTCP(t, echo)
	r := newRig(t, nothing, func(_ *rig, o *Options) { o.Hosts = Hosts{host} })
	conn := r.connect(host)
	fmt.Fprint(conn, "SSH-2.0-client\r\n")
	expect(t, conn, "SSH-2.0-client\r\n")
}

func TestUnreachableHostIsRefusedWithTheCause(t *testing.T) {
	closed := listen(t)
	closed.Close()
	reply, _ := io.ReadAll(newRig(t, nothing).send("CONNECT " + closed.Addr().String()))
	if !bytes.HasPrefix(reply, []byte("HTTP/1.1 502")) || !bytes.Contains(reply, []byte("refused")) {
		t.Errorf("the reply is %q", reply)
	}
}

// The host's name exists only in the user's proxy, which speaks for it.
const privateHost = "private.test:443"

func usersProxy(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Proxy-Authorization") != "Basic bWU6cEBzcw==" {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nthis is ", r.Host)
	}
}

// usersSOCKS is usersProxy by RFC 1928, without a login.
func usersSOCKS(conn net.Conn) {
	read := func(n byte) []byte {
		b := make([]byte, n)
		_, _ = io.ReadFull(conn, b) // the client notices
		return b
	}
	read(read(2)[1])
	fmt.Fprint(conn, "\x05\x00")
	name := string(read(read(5)[4]))
	fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00this is ", name, ":", binary.BigEndian.Uint16(read(2)))
}

func TestTunnelGoesThroughTheUsersProxy(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(usersProxy))
	defer plain.Close()
	const login = "me:p%40ss@"
	for name, variable := range map[string]func(*rig) (name, value string){
		"HTTP":      func(*rig) (string, string) { return "https_proxy", "http://" + login + plain.Listener.Addr().String() },
		"no scheme": func(*rig) (string, string) { return "HTTPS_PROXY", login + plain.Listener.Addr().String() },
		"HTTPS":     func(r *rig) (string, string) { return "HTTPS_PROXY", "https://" + login + r.host() },
		"SOCKS":     func(*rig) (string, string) { return "ALL_PROXY", "socks5h://" + serveTCP(t, usersSOCKS) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, usersProxy, func(r *rig, _ *Options) {
				name, value := variable(r)
				r.env[name] = value
			})
			expect(t, r.connect(privateHost), "this is "+privateHost)
		})
	}

	r := newRig(t, nothing, func(r *rig, _ *Options) { r.env["HTTPS_PROXY"] = "http://me:wrong@" + plain.Listener.Addr().String() })
	if reply, _ := io.ReadAll(r.send("CONNECT " + privateHost)); !bytes.HasPrefix(reply, []byte("HTTP/1.1 407")) || bytes.Contains(reply, []byte("wrong")) {
		t.Errorf("with a wrong login, the reply is %q", reply)
	}
}

func TestPlainRequestReachesTheProxyThatItsClientWouldHaveUsed(t *testing.T) {
	users := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "proxied ", r.URL) }))
	defer users.Close()
	r := newRig(t, nothing, func(r *rig, _ *Options) { r.env["HTTPS_PROXY"] = users.URL })
	reply, _ := io.ReadAll(r.send("GET http://private.test/x", "Connection: close\r\n"))
	if !strings.HasSuffix(string(reply), "proxied http://private.test/x") {
		t.Errorf("the reply is %q", reply)
	}
	// weir's own attempts are another matter: HTTPS_PROXY is not for plain HTTP.
	if via, err := r.options.Network.proxy(httptest.NewRequest(http.MethodGet, "http://private.test/x", nil)); via != nil || err != nil {
		t.Errorf("an attempt would go through %v, %v", via, err)
	}
}

func TestTunnelThatIsHandedOverLosesNothing(t *testing.T) {
	first, second := newRig(t, nothing), newRig(t, nothing)
	conn := first.connect(serveTCP(t, echo))
	sent := make([]byte, 48<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it cannot fail
	handedOver := make(chan struct{})
	go func() {
		_, _ = conn.Write(sent[1<<10:]) // a failure shows in what comes back
		<-handedOver
		_, _ = conn.Write(sent[:1<<10])
		_ = conn.CloseWrite()
	}()
	expect(t, conn, string(sent[1<<10:1<<20]))
	// The kernel's buffers fill, so that each direction waits on the other when it is paused.
	time.Sleep(50 * time.Millisecond)
	go func() {
		defer close(handedOver)
		tunnels := first.Release()
		first.Close()
		for _, tunnel := range tunnels {
			if tunnel.Client.SetDeadline(time.Time{}) == nil && tunnel.Host.SetDeadline(time.Time{}) == nil {
				second.Resume(tunnel)
			}
		}
	}()
	time.Sleep(10 * time.Millisecond) // Release is under way before anything more is read.
	if rest, err := io.ReadAll(conn); err != nil || !bytes.Equal(rest, append(sent[1<<20:], sent[:1<<10]...)) {
		t.Errorf("%d of the last %d bytes came back, and then %v", len(rest), len(sent)-1<<20+1<<10, err)
	}
}
