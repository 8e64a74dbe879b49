package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/weir/weir/internal/dialect/scan"
)

// maxMessage is the size of the largest message, in either direction.
const maxMessage = 64 << 20

var errTooLarge = errors.New("a message is over 64 MiB")

// stream is a connection over a pair of streams, one message to a line. It outlasts
// what is not a message: servers print banners and logs among theirs, and clients
// pass over them. It is safe for concurrent use.
type stream struct {
	incoming chan jsonrpc.Message
	ended    error // why incoming was closed
	closed   chan struct{}
	close    func() error

	batches batches
	writing sync.Mutex
	w       io.Writer
}

// newStream reads from r and writes to w. Lines that are not JSON go to stray.
func newStream(r io.Reader, w io.WriteCloser, stray func(line []byte)) *stream {
	s := &stream{incoming: make(chan jsonrpc.Message), ended: io.EOF, closed: make(chan struct{}), w: w}
	s.close = sync.OnceValue(func() error {
		close(s.closed)
		return w.Close()
	})
	go s.readLines(r, stray)
	return s
}

func (s *stream) readLines(r io.Reader, stray func([]byte)) {
	defer close(s.incoming)
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxMessage)
	for lines.Scan() {
		for _, msg := range s.messagesIn(bytes.TrimSpace(lines.Bytes()), stray) {
			select {
			case s.incoming <- msg:
			case <-s.closed:
				return
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		s.ended = errTooLarge
	}
}

func (s *stream) messagesIn(line []byte, stray func([]byte)) (messages []jsonrpc.Message) {
	var batch []json.RawMessage
	switch {
	case len(line) == 0:
	case line[0] == '{' && scan.Valid(line):
		if msg, err := decode(line); err == nil {
			messages = append(messages, msg)
		}
	case line[0] == '[' && json.Unmarshal(line, &batch) == nil:
		for _, text := range batch {
			if msg, err := decode(text); err == nil {
				messages = append(messages, msg)
			}
		}
		s.batches.expect(messages)
	default:
		stray(line)
	}
	return messages
}

// Read returns the next message.
func (s *stream) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case msg, ok := <-s.incoming:
		if !ok {
			return nil, s.ended
		}
		return msg, nil
	case <-s.closed:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Write sends msg, or keeps it until the rest of its batch has been answered.
func (s *stream) Write(ctx context.Context, msg jsonrpc.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	line, err := encode(msg)
	if err != nil {
		return err
	}
	if resp, ok := msg.(*jsonrpc.Response); ok {
		if line = s.batches.answer(resp.ID, line); line == nil {
			return nil
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err = s.w.Write(append(line, '\n'))
	return err
}

// Close closes the stream that is written to, and ends any Read.
func (s *stream) Close() error { return s.close() }

// SessionID is empty, since only HTTP has sessions.
func (*stream) SessionID() string { return "" }

// batches gathers the responses to calls that came together, as revision 2025-03-26
// allows. They must leave together.
type batches struct {
	mu sync.Mutex
	of map[jsonrpc.ID]*batch // by the calls that are yet to be answered
}

type batch struct {
	calls     int
	responses [][]byte
}

func (bs *batches) expect(messages []jsonrpc.Message) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.of == nil {
		bs.of = map[jsonrpc.ID]*batch{}
	}
	b := new(batch)
	for _, msg := range messages {
		if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && bs.of[req.ID] == nil {
			bs.of[req.ID] = b
			b.calls++
		}
	}
}

// answer returns what is to be written for a response, which may be nothing yet.
func (bs *batches) answer(id jsonrpc.ID, response []byte) []byte {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	b := bs.of[id]
	if b == nil {
		return response
	}
	delete(bs.of, id)
	if b.responses = append(b.responses, response); len(b.responses) < b.calls {
		return nil
	}
	return slices.Concat([]byte("["), bytes.Join(b.responses, []byte(",")), []byte("]"))
}
