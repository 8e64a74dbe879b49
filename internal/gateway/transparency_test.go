package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

func TestPathAndQueryPassByteForByte(t *testing.T) {
	r := start(t, setup{})
	for _, rest := range []string{
		"", "/", "/a%2Fb/c%20d", "/a%2fb%7E", "//a//b/", "/a/./b", "/a...b/..c", "/m:generate", "/100%25", "/~me",
		"/x?b=2&a=1&a=%7e+z", "/x?a=1;b=2&bad=%zz&&", "/x?key=mine", "/x?", "/a%2Fb|c",
	} {
		want := "/base" + strings.ReplaceAll(rest, "|", "%7C") // a URL may not hold a bare |
		if got := r.passes("GET /up" + rest).RequestURI; got != want {
			t.Errorf("the upstream got %s, want %s", got, want)
		}
	}
}

func TestRequestGainsNoHeaderAndLosesOnlyWeirsAndTheHops(t *testing.T) {
	r := start(t, setup{})
	const body = "{ \"b\":1,\n\"a\":\"\\u00e9\xff\" }"
	reply(r.open("POST /up/x", body,
		"Anthropic-Beta: one", "Anthropic-Beta: two", "Authorization: Bearer mine", "Forwarded: for=me",
		"Weir-Agent: ada", "Weir-Priority: high", "Weir-Token: unasked",
		"Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Proxy-Authorization: Basic eA=="))
	got := await(t, r.seen)
	want := http.Header{
		"Anthropic-Beta": {"one", "two"}, "Authorization": {"Bearer mine"}, "Forwarded": {"for=me"},
		"Content-Length": {fmt.Sprint(len(body))},
	}
	if !reflect.DeepEqual(got.Header, want) || got.body != body || got.Host == r.host {
		t.Errorf("the upstream got %v %q for host %s", got.Header, got.body, got.Host)
	}
}

func TestAnswerGainsOnlyWeirsHeaders(t *testing.T) {
	r := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		h := w.Header()
		h["Date"], h["Content-Type"], h["X-Odd"] = nil, nil, []string{"one", "two"}
		h.Set("Keep-Alive", "timeout=5")
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, "<html>")
	}})
	resp, body := r.send("GET /up/x")
	for _, name := range []string{"Weir-Source", "Weir-Attempts", "Weir-Waited"} {
		if resp.Header.Get(name) == "" {
			t.Error("no", name)
		}
		resp.Header.Del(name)
	}
	want := http.Header{"X-Odd": {"one", "two"}, "Content-Length": {"6"}}
	if resp.StatusCode != http.StatusTeapot || body != "<html>" || !reflect.DeepEqual(resp.Header, want) {
		t.Errorf("the caller got %s %v %q", resp.Status, resp.Header, body)
	}
}

func TestTrailersPassBothWays(t *testing.T) {
	r := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "X-Sum")
		fmt.Fprint(w, "answer")
		w.Header().Set("X-Sum", "down")
	}})
	resp := reply(r.open("POST /up/x", "3\r\nask\r\n0\r\nX-Sum: up\r\n\r\n", "Transfer-Encoding: chunked", "Trailer: X-Sum"))
	if body := must(io.ReadAll(resp.Body)); string(body) != "answer" || resp.Trailer.Get("X-Sum") != "down" {
		t.Errorf("the caller got %q %v", body, resp.Trailer)
	}
	if got := await(t, r.seen); got.body != "ask" || got.Trailer.Get("X-Sum") != "up" {
		t.Errorf("the upstream got %q %v", got.body, got.Trailer)
	}
}

func TestRedirectIsTheCallersToFollow(t *testing.T) {
	r := start(t, setup{handler: func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "http://"+req.Host+"/elsewhere", http.StatusTemporaryRedirect)
	}})
	if resp, _ := r.send("GET /up/x", "Authorization: Bearer mine"); resp.StatusCode != http.StatusTemporaryRedirect || len(r.seen) != 1 {
		t.Errorf("%s after %d calls upstream", resp.Status, len(r.seen))
	}
}

func TestDotSegmentsCannotLeaveTheBasePath(t *testing.T) {
	r := start(t, setup{})
	for _, rest := range []string{"/..", "/../x", "/a/../../x", "/%2e%2E/x", "/..%2Fx", "/..%5Cx", "/..;/x"} {
		r.refuses(http.StatusNotFound, "GET /up"+rest)
	}
}

// trickle sends an event, and another each time that it is told to. It drops
// the connection when next is closed, and closes gone if the caller hangs up.
func trickle(next <-chan struct{}, gone chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for i := 0; ; i++ {
			fmt.Fprintf(w, "data: %d\n", i)
			w.(http.Flusher).Flush()
			select {
			case _, more := <-next:
				if !more {
					panic(http.ErrAbortHandler)
				}
			case <-req.Context().Done():
				close(gone)
				return
			}
		}
	}
}

func TestEachChunkIsPassedOnBeforeTheNextExists(t *testing.T) {
	next := make(chan struct{})
	r := start(t, setup{handler: trickle(next, make(chan struct{}))})
	body := bufio.NewReader(reply(r.open("GET /up/x", "")).Body)
	for i := range 3 {
		if line := must(body.ReadString('\n')); line != fmt.Sprintf("data: %d\n", i) {
			t.Fatalf("chunk %d is %q", i, line)
		}
		next <- struct{}{}
	}
}

func TestFailureMidBodyAbortsTheConnection(t *testing.T) {
	next := make(chan struct{})
	r := start(t, setup{handler: trickle(next, make(chan struct{}))})
	resp := reply(r.open("GET /up/x", ""))
	close(next)
	if body, err := io.ReadAll(resp.Body); err == nil {
		t.Errorf("a cut answer ended cleanly: %q", body)
	}
}

func TestHangUpCancelsTheUpstreamAndFreesItsPlace(t *testing.T) {
	gone := make(chan struct{})
	r := start(t, setup{handler: trickle(nil, gone)})
	conn := r.open("POST /up/x", "ask")
	reply(conn)
	conn.Close()
	await(t, gone)
	eventually(t, "the call to end", func() bool { return r.weir.Status().Dependencies[0].InFlight == 0 })
	if failures := r.weir.Status().Dependencies[0].Errors; failures != 0 {
		t.Errorf("a hang-up counted as %d errors", failures)
	}
}
