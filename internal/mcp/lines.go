package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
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
	lines.Split(splitLines())
	for lines.Scan() {
		for _, msg := range s.messagesIn(bytes.TrimSpace(lines.Bytes()), stray) {
			s.excuse(msg)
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

// splitLines is bufio.ScanLines, but does not search a long line again from its start
// each time that more of it arrives.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// excuse lets a batch go without the call that msg cancels, which gets no response.
func (s *stream) excuse(msg jsonrpc.Message) {
	if note, ok := msg.(*jsonrpc.Request); ok && note.Method == noteCancelled {
		if rest := s.batches.answer(cancelledID(note.Params), nil); rest != nil {
			// Reading must not wait for a peer that may itself be writing.
			go func() { _ = s.writeLine(rest) }() // a peer that has gone fails the next write too
		}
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
	return s.writeLine(line)
}

func (s *stream) writeLine(line []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := s.w.Write(append(line, '\n'))
	return err
}

// Close closes the stream that is written to, and ends any Read.
func (s *stream) Close() error { return s.close() }

// SessionID is empty, since only HTTP has sessions.
func (*stream) SessionID() string { return "" }
