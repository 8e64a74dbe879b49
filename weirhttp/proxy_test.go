package weirhttp_test

import (
	"io"
	"net/http"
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
		resp, err := r.door.RoundTrip(r.request(t.Context(), "POST", chatURL, "", askStreamed))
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
