// Package dial makes HTTP connections that are closed once their peer has vanished.
//
// When a laptop changes its Wi-Fi or VPN, its open connections go dead with no reset. Left
// to the system's defaults, a call sent on one would hang for a quarter of an hour. A
// slow server must not be taken for a dead one, so every test here is answered by the
// server's kernel or its HTTP/2 layer, however long its handler takes.
package dial

import (
	"context"
	"net"
	"net/http"
	"time"
)

// deadAfter is how long a connection's peer may leave it unacknowledged.
const deadAfter = 45 * time.Second

// Transport returns an HTTP transport that notices a dead connection within a minute. It
// takes its proxy from the environment. The sizes of its pool are left to the caller.
func Transport() *http.Transport { return newTransport(deadAfter) }

func newTransport(deadAfter time.Duration) *http.Transport {
	// A quiet connection is probed after a third of the time, and twice more.
	probeEvery := deadAfter / 3
	dialer := net.Dialer{
		Timeout:         10 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: probeEvery, Interval: probeEvery, Count: 2},
	}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if tcp, ok := conn.(*net.TCPConn); ok {
				// TCP sends no keep-alive probes while it is retransmitting data.
				limitRetransmission(tcp, deadAfter)
			}
			return conn, err
		},
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		// Pings also find a connection that has died beyond a proxy, which itself goes on
		// answering TCP's probes.
		HTTP2: &http.HTTP2Config{SendPingTimeout: deadAfter * 2 / 3, PingTimeout: probeEvery},
	}
}
