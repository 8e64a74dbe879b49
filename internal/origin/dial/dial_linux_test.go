package dial

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// testLimit is the least that works, since keep-alive probes are set in whole seconds.
const testLimit = 3 * time.Second

type connKey struct{}

// vanish makes the server's end of r's connection drop every packet, and send no reset.
func vanish(t *testing.T, r *http.Request) {
	conn := r.Context().Value(connKey{})
	if wrapped, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = wrapped.NetConn()
	}
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		t.Error(err)
		return
	}
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	_ = raw.Control(func(fd uintptr) {
		if err := unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll); err != nil {
			t.Error(err)
		}
	})
}

// serve starts a server, and returns a function that posts a body to it.
func serve(t *testing.T, http2 bool, handler http.HandlerFunc) (post func(body []byte) error) {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = http2
	server.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	server.StartTLS()
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	transport := newTransport(testLimit)
	transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	client := &http.Client{Transport: transport}
	return func(body []byte) error {
		giveUp := time.AfterFunc(time.Minute, func() { t.Error("the call hangs"); server.CloseClientConnections() })
		defer giveUp.Stop()
		resp, err := client.Post(server.URL, "text/plain", bytes.NewReader(body))
		if err == nil {
			_, err = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
		return err
	}
}

func TestOnlyADeadConnectionIsClosed(t *testing.T) {
	cases := map[string]func(*testing.T, bool){
		"dead during a call": func(t *testing.T, http2 bool) {
			post := serve(t, http2, func(_ http.ResponseWriter, r *http.Request) {
				vanish(t, r)
				<-r.Context().Done()
			})
			if post(nil) == nil {
				t.Error("the call succeeded")
			}
		},
		"dead in the pool": func(t *testing.T, http2 bool) {
			requests := make(chan *http.Request, 2)
			post := serve(t, http2, func(_ http.ResponseWriter, r *http.Request) { requests <- r })
			if err := post(nil); err != nil {
				t.Error(err)
				return
			}
			vanish(t, <-requests)
			if dead, fresh := post([]byte("a")), post([]byte("b")); dead == nil || fresh != nil {
				t.Errorf("on the dead connection: %v; on the next: %v", dead, fresh)
			}
		},
		"slow to read a large body": func(t *testing.T, http2 bool) {
			post := serve(t, http2, func(_ http.ResponseWriter, r *http.Request) {
				time.Sleep(testLimit * 3 / 2)
				_, _ = io.Copy(io.Discard, r.Body)
			})
			if err := post(make([]byte, 16<<20)); err != nil {
				t.Error(err)
			}
		},
	}
	// The cases only wait for the kernel's timers, so all run at once, however few the cores.
	var all sync.WaitGroup
	for name, test := range cases {
		all.Go(func() { t.Run(name+" on HTTP/1.1", func(t *testing.T) { test(t, false) }) })
		all.Go(func() { t.Run(name+" on HTTP/2", func(t *testing.T) { test(t, true) }) })
	}
	all.Wait()
}
