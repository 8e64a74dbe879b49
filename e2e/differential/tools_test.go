package differential

import (
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"
)

// toolWork is work with an HTTP API that is not a model's.
func toolWork() map[string]httpWork {
	return map[string]httpWork{
		"a read that takes long":  {call(http.MethodGet, nil), serve(echoAfter(longPause)), 1},
		"a write that takes long": {call(http.MethodPost, bodyOf(100)), serve(echoAfter(longPause)), 1},
		"ten writes to a server that takes one at a time": {
			atOnce(10, call(http.MethodPost, bodyOf(100))), oneAtATime(echoAfter(4 * time.Second)), 10,
		},
		// The second is not read for a long time, and is too large for the sockets' buffers.
		"large writes to a server that takes one at a time": {
			atOnce(2, call(http.MethodPost, bodyOf(16<<20))), oneAtATime(echoAfter(55 * time.Second)), 2,
		},
		"a download that pauses": {call(http.MethodGet, nil), serve(func(w http.ResponseWriter, _ *http.Request) {
			send(w, "the first half")
			time.Sleep(longPause)
			send(w, "the second half")
		}), 1},
		"a quiet stream of events": {call(http.MethodGet, nil), serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			send(w, ": connected\n\n")
			time.Sleep(longPause)
			send(w, "event: deployed\ndata: {}\n\n")
		}), 1},
		"a large download": {call(http.MethodGet, nil), serve(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.Copy(w, noise(200<<20)) // the client reports a failure
		}), 1},
		"a compressed download": {call(http.MethodGet, nil), serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			compressed := gzip.NewWriter(w)
			defer compressed.Close()
			fmt.Fprint(compressed, strings.Repeat("a line\n", 1<<20))
		}), 1},
		"a large upload of unknown length": {call(http.MethodPut, bodyOf(100<<20)), serve(echoAfter(0)), 1},
		"an upload from a slow source": {
			call(http.MethodPut, func() io.Reader { return &slowReader{noise(1 << 20), longPause / 64} }), serve(echoAfter(0)), 1,
		},
		"an upload that pauses": {call(http.MethodPut, func() io.Reader {
			return io.MultiReader(noise(2<<20), pause(longPause), noise(2<<20))
		}), serve(echoAfter(0)), 1},
		"a download whose reader pauses": {readWithAPause, serve(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.Copy(w, noise(64<<20)) // the client reports a failure
		}), 1},
		"an error that is the answer": {call(http.MethodDelete, nil), serve(http.NotFound), 1},
		"a WebSocket that falls quiet": {
			func(ctx context.Context) (string, error) { return converse(ctx, toolURL()+"/socket") }, serve(echoMessages), 1,
		},
	}
}

func serve(handler http.HandlerFunc) func() http.Handler {
	return func() http.Handler { return handler }
}

func oneAtATime(handler http.HandlerFunc) func() http.Handler {
	return func() http.Handler {
		var busy sync.Mutex
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			busy.Lock()
			defer busy.Unlock()
			handler(w, r)
		})
	}
}

// echoAfter describes the request, after working for so long.
func echoAfter(work time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := digest(r.Body)
		time.Sleep(work)
		fmt.Fprintln(w, r.Method, r.URL, body, err)
	}
}

func send(w http.ResponseWriter, text string) {
	fmt.Fprint(w, text)
	w.(http.Flusher).Flush()
}

func bodyOf(size int64) func() io.Reader { return func() io.Reader { return noise(size) } }

// slowReader pauses before each 16 KiB.
type slowReader struct {
	io.Reader
	pause time.Duration
}

func (r *slowReader) Read(p []byte) (int, error) {
	time.Sleep(r.pause)
	return r.Reader.Read(p[:min(len(p), 16<<10)])
}

// pause is an empty reader that takes so long to say so.
type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

func readWithAPause(ctx context.Context) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, toolURL()+"/file", nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	return digest(io.MultiReader(pause(2*time.Minute+5*time.Second), resp.Body))
}

// call is a client that makes one request of the tool. body may be nil.
func call(method string, body func() io.Reader) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		var content io.Reader
		if body != nil {
			content = body()
		}
		return fetch(ctx, method, toolURL()+"/things/a%2Fb?q=1", content)
	}
}

// fetch makes a request, and describes the response.
func fetch(ctx context.Context, method, url string, body io.Reader) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	content, err := digest(resp.Body)
	return fmt.Sprintln(resp.Status, cmp.Or(resp.Header.Get("Weir-Error"), resp.Header.Get("Content-Type")), content), err
}

// atOnce is a client that runs n copies of another at the same time.
func atOnce(n int, client func(context.Context) (string, error)) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		var all errgroup.Group
		results := make([]string, n)
		for i := range n {
			all.Go(func() (err error) {
				results[i], err = client(ctx)
				return err
			})
		}
		err := all.Wait()
		return strings.Join(results, "\n"), err
	}
}

func echoMessages(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	conn.SetReadLimit(-1)
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, fmt.Appendf(message, " at %s", r.URL)) != nil {
			return
		}
	}
}

// converse sends a small message on a WebSocket and, after a long pause, a large one.
func converse(ctx context.Context, url string) (result string, _ error) {
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer made-up"}}}) //nolint:bodyclose // Dial closes it
	if err != nil {
		return "", err
	}
	conn.SetReadLimit(-1)
	for i, message := range []string{"hello", strings.Repeat("audio", 1<<20)} {
		time.Sleep(time.Duration(i) * longPause)
		if err := conn.Write(ctx, websocket.MessageText, []byte(message)); err != nil {
			return result, err
		}
		_, echo, err := conn.Reader(ctx)
		if err != nil {
			return result, err
		}
		content, err := digest(echo)
		if result += content + "\n"; err != nil {
			return result, err
		}
	}
	return result, conn.Close(websocket.StatusNormalClosure, "")
}
