package mcp

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// pipeConnection returns a connection, and the streams of its server.
func pipeConnection(t *testing.T) (_ *connection, in io.Reader, out io.WriteCloser) {
	in, toServer := io.Pipe()
	fromServer, out := io.Pipe()
	conn := newConnection(t.Context(), newStdioTransport(fromServer, toServer, nil), pingTimeout, func(*connection, *jsonrpc.Request) {})
	t.Cleanup(func() {
		conn.transport.Close()
		out.Close()
	})
	return conn, in, out
}

// timeToTimeout returns how long a call takes to time out when its server follows
// script. The timeouts are 30 s for the first progress and 10 s after that.
func timeToTimeout(t *testing.T, script func(*connection, *peer)) (elapsed time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		conn, in, out := pipeConnection(t)
		if script != nil {
			go script(conn, newPeer(t, in, out))
		}
		start := time.Now()
		_, err := conn.do(t.Context(), &exchange{
			Request:  &jsonrpc.Request{ID: newID(), Method: methodCallTool, Params: []byte(`{"_meta":{"progressToken":7}}`)},
			timeouts: timeouts{timeout{after: 30 * time.Second}, timeout{after: 10 * time.Second}},
		})
		equal(t, "timed out", classifyFailure(err).Timeout, true)
		elapsed = time.Since(start)
	})
	return elapsed
}

func TestOnlyACallsOwnProgressResetsItsTimeout(t *testing.T) {
	for token, want := range map[string]time.Duration{`7`: 37 * time.Second, `"7"`: 30 * time.Second, `8`: 30 * time.Second} {
		equal(t, "with token "+token, timeToTimeout(t, func(_ *connection, server *peer) {
			for range 3 {
				time.Sleep(9 * time.Second)
				server.send(`"method":"notifications/progress","params":{"progressToken":` + token + `}`)
			}
		}), want)
	}
}

func TestTimeoutPausesWhileAPersonIsAsked(t *testing.T) {
	equal(t, "time", timeToTimeout(t, func(conn *connection, server *peer) {
		server.expect()
		resume := conn.pauseTimeouts()
		time.Sleep(time.Hour)
		resume()
	}), time.Hour+30*time.Second)
}

func TestServerThatReadsNothingTimesOut(t *testing.T) {
	equal(t, "time", timeToTimeout(t, nil), 30*time.Second)
}
