package weirhttp_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirhttp"
)

// slowly yields 64 KiB of zeros a second, without end.
type slowly struct{}

func (slowly) Read(p []byte) (int, error) {
	p = p[:min(len(p), 64<<10)]
	time.Sleep(time.Second * time.Duration(len(p)) / (64 << 10))
	clear(p)
	return len(p), nil
}

func TestOversizeRequestToAModelPassesThroughOnce(t *testing.T) {
	const start = `{"model":"m","messages":[{"role":"user","content":"`
	huge := start + strings.Repeat("a", 65<<20) + `"}],"stream":true}`
	packed := compress("zstd", start) + strings.Repeat(compress("zstd", strings.Repeat("a", 1<<20)), 65)
	for name, c := range map[string]struct {
		header, body string
		length       int
	}{
		"declared":   {"", huge, len(huge)},
		"chunked":    {"", huge, -1},
		"compressed": {"content-encoding: zstd", packed, len(packed)},
	} {
		simulate(t, name, func(t *testing.T) {
			replies := play(events(goodStream), respond(500, ""))
			r := newTiered(t, "backup/spare", func(_, _ *weirhttp.Upstream, h hosts) {
				h["api.test"] = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					if n, err := io.Copy(io.Discard, req.Body); n != int64(len(c.body)) {
						t.Errorf("%d of %d bytes arrived: %v", n, len(c.body), err)
					}
					replies.ServeHTTP(w, req)
				})
			})
			send := func() reply {
				req := r.request(t.Context(), "POST", chatURL, c.header, c.body)
				req.ContentLength = int64(c.length)
				return r.send(req)
			}
			got := send()
			if r.expect(got, 200, "weir-source: api/m"); got.body != goodStream {
				t.Errorf("got %s", got.body)
			}
			r.expect(send(), 500, "weir-source: api/m | weir-attempts: 1")
		})
	}
}

func TestQueuedBytesAreBoundedAndGivenBack(t *testing.T) {
	for name, body := range map[string]string{"plain": ask, "streamed": askStreamed} {
		simulate(t, name, func(t *testing.T) {
			body += strings.Repeat(" ", 600<<10)
			r := newRig(t, play(respond(429, "retry-after: 9"), ok), weirhttp.Options{MaxQueuedBytes: 1 << 20})
			first := make(chan reply)
			go func() { first <- r.post(chatURL, "", body) }()
			synctest.Wait()
			r.expect(r.post(chatURL, "", body), 503, "weir-error: queue_full | retry-after: 1")
			r.expect(<-first, 200, "weir-attempts: 2")
			for range 3 {
				synctest.Wait()
				r.expect(r.post(chatURL, "", body), 200, "")
			}
		})
	}
}

func TestLargeTransfersStreamThroughAndOutliveTheTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 8 << 20 // over two minutes each way
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			n, _ := io.Copy(io.Discard, req.Body)
			_, _ = io.CopyN(w, slowly{}, n)
		}), weirhttp.Options{MaxQueuedBytes: 2 << 20})
		req := r.request(t.Context(), "PUT", toolURL, "", "")
		req.Body, req.ContentLength = io.NopCloser(io.LimitReader(slowly{}, size)), -1
		got := r.send(req)
		if r.expect(got, 200, "weir-attempts: 1"); len(got.body) != size {
			t.Errorf("got %d bytes", len(got.body))
		}
		if failed, inFlight := r.totals(); failed != 0 || inFlight != 0 {
			t.Errorf("%d failed, %d in flight", failed, inFlight)
		}
	})
}

func TestStreamedUploadIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(503, "")), weirhttp.Options{})
		r.expect(r.send(r.request(t.Context(), "PUT", toolURL, "", strings.Repeat("x", 2<<20))), 503, "weir-attempts: 1")
	})
}

func TestCutDownloadEndsInAnErrorAndIsCounted(t *testing.T) {
	for name, end := range map[string]http.HandlerFunc{"cut": drop, "stalled": hang} {
		simulate(t, name, func(t *testing.T) {
			r := newRig(t, play(then(respond(200, "", "part", ""), end)), weirhttp.Options{}).throughGateway("api")
			got := r.get("http://gateway/v1/files/f/content", "")
			if failed, _ := r.totals(); got.body != "part" || got.err == nil || failed != 1 {
				t.Errorf("got %+v; %d failed", got, failed)
			}
		})
	}
}

func TestSlowCallerIsNotAnIdleUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(respond(200, "", "a", "b")), weirhttp.Options{})
		resp, err := r.entry.RoundTrip(r.request(t.Context(), "GET", toolURL, "", ""))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		time.Sleep(time.Hour)
		if body, err := io.ReadAll(resp.Body); string(body) != "ab" || err != nil {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

func TestToolsUpgradePassesThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		echo := func(w http.ResponseWriter, _ *http.Request) {
			conn, rw, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			line, _ := rw.ReadString('\n')
			_, _ = io.WriteString(conn, line)
		}
		r := newRig(t, play(echo), with(weirhttp.Upstream{Name: "tool", URL: toolURL})).throughGateway("tool")
		resp, err := r.entry.RoundTrip(r.request(t.Context(), "GET", "http://gateway/", "connection: Upgrade | upgrade: websocket", ""))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		time.Sleep(time.Hour)
		_, _ = io.WriteString(resp.Body.(io.Writer), "hello\n")
		if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != "hello\n" {
			t.Errorf("got %q, %v", line, err)
		}
	})
}
