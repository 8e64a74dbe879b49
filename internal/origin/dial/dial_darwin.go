package dial

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmission has the kernel drop conn once it has retransmitted for limit with no
// reply. If the option is refused, the connection still works.
func limitRetransmission(conn *net.TCPConn, limit time.Duration) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, int(limit.Seconds()))
		})
	}
}
