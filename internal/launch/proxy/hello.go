package proxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

// hello is what the first message of a TLS handshake says of its client.
type hello struct {
	serverName string
	protocols  []string // ALPN
	// library differs between TLS libraries, and is the same for all the
	// connections of one. It is how the proxy tells a run's programs apart.
	library string
}

// peekHello reads a client's hello, and leaves it to be read again. It reports
// false if the client does not begin a TLS handshake.
func peekHello(c *clientConn) (h hello, ok bool) {
	var seen bytes.Buffer
	// crypto/tls parses a hello only as part of a handshake, so one is begun and
	// abandoned.
	_ = tls.Server(readOnlyConn{c, io.TeeReader(c, &seen)}, &tls.Config{
		GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			library := fmt.Sprint(withoutGREASE(info.CipherSuites), withoutGREASE(info.SignatureSchemes))
			h, ok = hello{info.ServerName, info.SupportedProtos, library}, true
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	c.unread = append(seen.Bytes(), c.unread...)
	return h, ok
}

// withoutGREASE leaves out the values that a client picks at random (RFC 8701).
func withoutGREASE[T ~uint16](values []T) []uint16 {
	kept := make([]uint16, 0, len(values))
	for _, v := range values {
		if v&0x0f0f != 0x0a0a {
			kept = append(kept, uint16(v))
		}
	}
	return kept
}

// protocol returns the ALPN protocol to agree on, or false if the client does
// not offer HTTP. HTTP/1.1 comes first, since it costs less and can carry a
// WebSocket.
func (h hello) protocol() (string, bool) {
	for _, protocol := range []string{"http/1.1", "h2"} {
		if len(h.protocols) == 0 || slices.Contains(h.protocols, protocol) {
			return protocol, true
		}
	}
	return "", false
}

// readOnlyConn keeps the alert of an abandoned handshake from the client.
type readOnlyConn struct {
	net.Conn
	reader io.Reader
}

func (c readOnlyConn) Read(b []byte) (int, error) { return c.reader.Read(b) }
func (readOnlyConn) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
