package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessage is the size of the largest message, in either direction.
const maxMessage = 64 << 20

var errTooLarge = errors.New("a message is over 64 MiB")

// stream is the SDK's connection over a pair of streams, made to outlast what
// is not a message. Servers print banners and logs among theirs, and clients
// pass over them.
type stream struct {
	sdk.Connection
}

// newStream reads from r and writes to w. Lines that are not JSON go to stray.
func newStream(r io.Reader, w io.WriteCloser, stray func(line []byte)) stream {
	l := &lines{scanner: bufio.NewScanner(r), stray: stray}
	l.scanner.Buffer(make([]byte, 64<<10), maxMessage)
	transport := sdk.IOTransport{Reader: io.NopCloser(l), Writer: w, MaxLineLength: -1}
	conn, _ := transport.Connect(context.Background()) // there is nothing to connect
	return stream{conn}
}

// Read returns the next message.
func (s stream) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		msg, err := s.Connection.Read(ctx)
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, errTooLarge) || ctx.Err() != nil {
			return msg, err
		}
	}
}

// lines is a reader of only those lines that are JSON.
type lines struct {
	scanner *bufio.Scanner
	stray   func([]byte)
	rest    []byte
}

func (l *lines) Read(p []byte) (int, error) {
	for len(l.rest) == 0 {
		if !l.scanner.Scan() {
			if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
				return 0, errTooLarge
			}
			return 0, io.EOF
		}
		switch line := bytes.TrimSpace(l.scanner.Bytes()); {
		case len(line) == 0:
		case (line[0] == '{' || line[0] == '[') && json.Valid(line):
			l.rest = line
		default:
			l.stray(line)
		}
	}
	n := copy(p, l.rest)
	l.rest = l.rest[n:]
	return n, nil
}
