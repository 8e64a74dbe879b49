package gateway

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// countingListener yields coalescing connections, and counts their system calls.
type countingListener struct {
	net.Listener
	writes *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &coalescingConn{halfCloser: countingConn{c.(*net.TCPConn), l.writes}}, nil
}

type countingConn struct {
	halfCloser
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.halfCloser.Write(p)
}

// serveCoalescing returns a server's URL, and how many writes it has made.
func serveCoalescing(t *testing.T, h http.HandlerFunc) (string, *atomic.Int64) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h(coalescing(w, r), r) }))
	writes := new(atomic.Int64)
	server.Listener, server.Config.ConnContext = countingListener{server.Listener, writes}, rememberConn
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, writes
}

func TestLargeChunkLeavesInOneWriteWhenFlushed(t *testing.T) {
	for _, size := range []int{minCoalesced, 2*minCoalesced - 2, 20_000, maxCoalesced} {
		text, read := strings.Repeat("x", size), make(chan struct{})
		url, writes := serveCoalescing(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
			<-read
			_, _ = io.WriteString(w, text)
		})
		resp := must((&http.Client{Timeout: testTimeout}).Get(url))
		_, err := io.ReadFull(resp.Body, make([]byte, size))
		close(read)
		if rest, _ := io.ReadAll(resp.Body); err != nil || string(rest) != text || writes.Load() != 2 {
			t.Errorf("chunks of %d: got %v, and then %d bytes, in %d writes", size, err, len(rest), writes.Load())
		}
		resp.Body.Close()
	}
}

func TestBodyOfKnownLengthIsNeverLeftHeld(t *testing.T) {
	text := strings.Repeat("x", 20_000)
	url, _ := serveCoalescing(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
		_, _ = io.WriteString(w, text)
	})
	resp := must((&http.Client{Timeout: testTimeout}).Get(url))
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != text {
		t.Errorf("got %d bytes and %v", len(body), err)
	}
}
