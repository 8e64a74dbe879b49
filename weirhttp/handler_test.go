package weirhttp_test

import (
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirhttp"
)

func TestStreamKeepsItsTrailersAndLosesHopByHopHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const header = "content-type: text/event-stream | trailer: X-Cost | connection: x-hop | x-hop: 1 | keep-alive: timeout=5 | x-end: 1"
		r := newRig(t, play(then(respond(200, header, chatText, chatEnd), func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Cost", "3")
		})), weirhttp.Options{}).throughGateway("api")
		resp, err := r.entry.RoundTrip(r.request(t.Context(), "POST", chatURL, "", askStreamed))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		if h := resp.Header; string(body) != chatText+chatEnd || resp.Trailer.Get("X-Cost") != "3" || h.Get("X-Hop")+h.Get("Keep-Alive")+h.Get("X-End") != "1" {
			t.Errorf("got %q with headers %v and trailers %v", body, h, resp.Trailer)
		}
	})
}

func TestInterimReplyDoesNotDisturbAStreamOpenedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(then(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Minute)
			w.WriteHeader(http.StatusEarlyHints)
		}, events(chatText, chatEnd))), weirhttp.Options{Patience: 10 * time.Second}).throughGateway("api")
		got := r.post(chatURL, "", askStreamed)
		if r.expect(got, 200, ""); strings.ReplaceAll(got.body, ": keep-alive\n\n", "") != chatText+chatEnd {
			t.Errorf("got %q", got.body)
		}
	})
}

func TestRequestLosesOnlyItsHopByHopHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream := play(ok)
		r := newRig(t, upstream, weirhttp.Options{}).throughGateway("api")
		const header = "connection: x-hop | x-hop: 1 | proxy-authorization: Basic eA== | te: gzip, trailers | upgrade: h2c | x-end: 1"
		r.expect(r.post(chatURL, header, ask), 200, "")
		h := upstream.seen[0].Header
		if h.Get("Connection")+h.Get("X-Hop")+h.Get("Proxy-Authorization")+h.Get("Upgrade") != "" || h.Get("Te") != "trailers" || h.Get("X-End") != "1" {
			t.Errorf("the upstream got %v", h)
		}
	})
}

func TestSlowDownloadPassesAsItArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(func(w http.ResponseWriter, _ *http.Request) {
			for _, part := range []string{"", "a", "b"} {
				_, _ = io.WriteString(w, part)
				w.(http.Flusher).Flush()
				time.Sleep(time.Second)
			}
			w.Header().Set(http.TrailerPrefix+"X-Unannounced", "1")
		}), weirhttp.Options{}).throughGateway("api")
		start := time.Now()
		resp, err := r.entry.RoundTrip(r.request(t.Context(), "GET", "http://gateway/v1/files/f/content", "", ""))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		for i, part := range []string{"the headers", "the first byte", "the second byte"} {
			if took := time.Since(start); took != time.Duration(i)*time.Second {
				t.Errorf("%s came after %v", part, took)
			}
			_, _ = resp.Body.Read(make([]byte, 1))
		}
		if resp.Trailer.Get("X-Unannounced") != "1" {
			t.Errorf("got trailers %v", resp.Trailer)
		}
	})
}

func TestInterimReplyPassesAndLeavesNoHeaderBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, play(then(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</a>")
			w.WriteHeader(http.StatusEarlyHints)
			clear(w.Header())
		}, ok)), weirhttp.Options{}).throughGateway("api")
		var hinted string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			hinted = h.Get("Link")
			return nil
		}})
		got := r.send(r.request(ctx, "POST", chatURL, "", ask))
		if r.expect(got, 200, ""); hinted != "</a>" || got.header.Get("Link") != "" {
			t.Errorf("the hint had Link %q, and the answer %v", hinted, got.header)
		}
	})
}
