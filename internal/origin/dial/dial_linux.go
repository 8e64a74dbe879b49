package dial

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmission closes conn once it has retransmitted for limit with no reply.
//
// The option TCP_USER_TIMEOUT would do that too. But it also ends a connection whose peer
// is alive and has yet to read a large request, as when a server takes one at a time.
func limitRetransmission(conn *net.TCPConn, limit time.Duration) {
	time.AfterFunc(limit/4, func() {
		switch info := tcpInfo(conn); {
		case info == nil:
		case info.Unacked > 0 && info.Retransmits > 0 && time.Duration(info.Last_ack_recv)*time.Millisecond >= limit:
			_ = conn.SetLinger(0) // If the network returns, the request must not arrive after all.
			conn.Close()
		default:
			limitRetransmission(conn, limit)
		}
	})
}

// tcpInfo returns the kernel's state of conn, or nil once conn is closed.
func tcpInfo(conn *net.TCPConn) (info *unix.TCPInfo) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { info, _ = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	}
	return info
}
