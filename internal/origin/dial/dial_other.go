//go:build !linux && !darwin

package dial

import (
	"net"
	"time"
)

// limitRetransmission leaves it to the system. Windows gives up after five retransmissions.
func limitRetransmission(*net.TCPConn, time.Duration) {}
