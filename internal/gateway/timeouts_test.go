package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

const shortStall = 50 * time.Millisecond

func awaitClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
}

func TestCallerWhoStopsSendingIsDropped(t *testing.T) {
	r := start(t, setup{Options: Options{stallTimeout: shortStall}})
	inHeaders := r.open("GET /healthz", "")
	fmt.Fprint(inHeaders, "GET /up/x HTTP/1.1\r\n")
	awaitClosed(t, inHeaders)
	awaitClosed(t, r.open("POST /up/x", "half", "Content-Length: 8"))
	awaitClosed(t, r.open("POST /nowhere", "half", "Content-Length: 8"))
}

func TestCallerWhoTricklesIsDropped(t *testing.T) {
	r := start(t, setup{Options: Options{stallTimeout: shortStall}})
	conn := r.open("POST /up/x", "", "Content-Length: 100000")
	eventually(t, "a write to fail", func() bool {
		time.Sleep(shortStall / 5)
		_, err := conn.Write([]byte("x"))
		return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	})
}

func TestCallerWhoStopsReadingIsDropped(t *testing.T) {
	gone := make(chan struct{})
	r := start(t, setup{Options: Options{stallTimeout: 10 * shortStall}, handler: func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				close(gone)
				return
			}
		}
	}})
	conn := r.open("GET /healthz", "") // so that it is not the connection's first request
	reply(conn)
	fmt.Fprintf(conn, "GET /up/x HTTP/1.1\r\nHost: %s\r\n\r\n", r.host)
	await(t, gone)
}

func TestSlowUpstreamIsNotHeldAgainstTheCaller(t *testing.T) {
	const stallTimeout = 10 * shortStall
	r := start(t, setup{Options: Options{stallTimeout: stallTimeout}, handler: func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(2 * stallTimeout)
		fmt.Fprint(w, "late")
	}})
	for _, conn := range []net.Conn{r.open("POST /up/x", "ask"), r.open("GET /up/x", "")} {
		if body := must(io.ReadAll(reply(conn).Body)); string(body) != "late" {
			t.Errorf("the caller got %q", body)
		}
	}
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	resp, _ := start(t, setup{}).send("GET /up/x", "X-Big: "+strings.Repeat("x", maxHeaderBytes+8192))
	if resp.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
		t.Error(resp.Status)
	}
}
