package mcp

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// timed returns how long a call lasts whose server does as script says, given 30 s
// for its first sign of life and 10 s for each after that.
func timed(t *testing.T, script func(*link, *peer)) (elapsed time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		in, toServer := io.Pipe()
		fromServer, out := io.Pipe()
		defer toServer.Close()
		defer out.Close()
		l := newLink(t.Context(), newStream(fromServer, toServer, nil), func(*link, *jsonrpc.Request) {})
		defer l.conn.Close()
		if script != nil {
			go script(l, newPeer(t, in, out))
		}
		start := time.Now()
		_, err := l.do(t.Context(), &exchange{
			Request:  &jsonrpc.Request{ID: newID(), Method: methodCallTool, Params: []byte(`{"_meta":{"progressToken":7}}`)},
			timeouts: Timeouts{30 * time.Second, 10 * time.Second},
		})
		equal(t, "timed out", failure(err).Timeout, true)
		elapsed = time.Since(start)
	})
	return elapsed
}

func TestOnlyACallsOwnProgressCountsAsLife(t *testing.T) {
	for token, want := range map[string]time.Duration{`7`: 37 * time.Second, `"7"`: 30 * time.Second, `8`: 30 * time.Second} {
		equal(t, "with token "+token, timed(t, func(_ *link, server *peer) {
			for range 3 {
				time.Sleep(9 * time.Second)
				server.send(`"method":"notifications/progress","params":{"progressToken":` + token + `}`)
			}
		}), want)
	}
}

func TestClockStopsWhileAPersonIsAsked(t *testing.T) {
	equal(t, "time", timed(t, func(l *link, server *peer) {
		server.expect()
		resume := l.pause()
		time.Sleep(time.Hour)
		resume()
	}), time.Hour+10*time.Second)
}

func TestServerThatReadsNothingTimesOut(t *testing.T) {
	equal(t, "time", timed(t, nil), 30*time.Second)
}
