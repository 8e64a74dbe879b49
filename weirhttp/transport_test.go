package weirhttp

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
)

func TestWriteThatIsResetOverHTTP2IsNotSentAgain(t *testing.T) {
	var received atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 || r.UserAgent() != "" || r.Header.Get("Accept-Encoding") != "" {
			t.Errorf("got %s with %v", r.Proto, r.Header)
		}
		received.Add(1)
		panic(http.ErrAbortHandler)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	w, err := weir.Open(weir.Options{State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	base := NewBase()
	base.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	transport, err := New(w, Options{Base: base})
	if err != nil {
		t.Fatal(err)
	}
	defer transport.CloseIdleConnections()

	for sent := int32(1); sent <= 2; sent++ { // on a new connection, then on a pooled one
		resp, err := (&http.Client{Transport: transport}).Post(server.URL, "text/plain", strings.NewReader("once"))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if got := resp.Header.Get("Weir-Error"); got != codeFailed || received.Load() != sent {
			t.Errorf("got %q, and %d requests for %d calls", got, received.Load(), sent)
		}
	}
}
