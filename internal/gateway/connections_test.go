package gateway

import (
	"net"
	"net/http"
	"testing"
)

func TestSilentConnectionsMakeRoomForCallers(t *testing.T) {
	const limit = 4
	r := start(t, setup{Options: Options{MaxConnections: limit}})
	var silent []net.Conn
	for range limit {
		conn := must(net.Dial("tcp", r.host))
		defer conn.Close()
		silent = append(silent, conn)
	}
	if resp, _ := r.send("GET /up/x"); resp.StatusCode != http.StatusOK {
		t.Error(resp.Status)
	}
	awaitClosed(t, silent[0])
}

func TestCallsPastTheBoundAreRefusedAndNoneIsCut(t *testing.T) {
	const limit = 4
	finish := make(chan struct{})
	r := start(t, setup{Options: Options{MaxConnections: limit}, handler: func(_ http.ResponseWriter, req *http.Request) {
		select {
		case <-finish:
		case <-req.Context().Done():
		}
	}})
	var calls []net.Conn
	for range MaxCalls(limit) {
		calls = append(calls, r.open("GET /up/x", ""))
		await(t, r.seen)
	}

	resp := reply(r.open("GET /up/x", ""))
	if resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Weir-Error") != "too_many_calls" || resp.Header.Get("Retry-After") == "" {
		t.Errorf("one call too many: %s %v", resp.Status, resp.Header)
	}
	eventually(t, "/healthz to answer", func() bool { return IsRunning(t.Context(), r.Address().URL) })
	close(finish)
	for _, conn := range calls {
		if resp := reply(conn); resp.StatusCode != http.StatusOK {
			t.Error(resp.Status)
		}
	}
}
