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

	"github.com/weir/weir/internal/rawjson"
)

// maxMessageSize bounds a message in either direction.
const maxMessageSize = 64 << 20

var errTooLarge = errors.New("a message is over 64 MiB")

// stdioTransport carries messages over a pair of streams, one to a line. Unlike the
// SDK's, it survives a line that is not a message: servers print banners and logs
// among their messages, and work with clients that skip those lines. It is safe for
// concurrent use.
type stdioTransport struct {
	incoming chan jsonrpc.Message
	readErr  error // why incoming was closed
	closed   chan struct{}
	close    func() error

	batches batches
	writeMu sync.Mutex
	w       io.Writer
}

// newStdioTransport reads from r and writes to w. It passes each line that is not
// JSON to onOtherLine.
func newStdioTransport(r io.Reader, w io.WriteCloser, onOtherLine func(line []byte)) *stdioTransport {
	s := &stdioTransport{incoming: make(chan jsonrpc.Message), readErr: io.EOF, closed: make(chan struct{}), w: w}
	s.close = sync.OnceValue(func() error {
		close(s.closed)
		return w.Close()
	})
	go s.readLines(r, onOtherLine)
	return s
}

func (s *stdioTransport) readLines(r io.Reader, onOtherLine func([]byte)) {
	defer close(s.incoming)
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxMessageSize)
	lines.Split(splitLines())
	for lines.Scan() {
		for _, msg := range s.parseLine(bytes.TrimSpace(lines.Bytes()), onOtherLine) {
			s.dropCancelled(msg)
			select {
			case s.incoming <- msg:
			case <-s.closed:
				return
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		s.readErr = errTooLarge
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

// dropCancelled removes the request that msg cancels from its batch. That request
// gets no response, so the rest of the batch must not wait for one.
func (s *stdioTransport) dropCancelled(msg jsonrpc.Message) {
	if req, ok := msg.(*jsonrpc.Request); ok && req.Method == notificationCancelled {
		if responses := s.batches.complete(cancelledID(req.Params), nil); responses != nil {
			// Reading must not wait for a peer that may itself be writing.
			go func() { _ = s.writeLine(responses) }() // if the peer has gone, the next write reports that
		}
	}
}

// parseLine returns the message or the batch of messages in a line. JSON that is
// not a message is dropped.
func (s *stdioTransport) parseLine(line []byte, onOtherLine func([]byte)) (messages []jsonrpc.Message) {
	var batch []json.RawMessage
	switch {
	case len(line) == 0:
	case line[0] == '{' && rawjson.Valid(line):
		if msg, err := decodeMessage(line); err == nil {
			messages = append(messages, msg)
		}
	case line[0] == '[' && json.Unmarshal(line, &batch) == nil:
		for _, text := range batch {
			if msg, err := decodeMessage(text); err == nil {
				messages = append(messages, msg)
			}
		}
		s.batches.add(messages)
	default:
		onOtherLine(line)
	}
	return messages
}

// Read returns the next message.
func (s *stdioTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case msg, ok := <-s.incoming:
		if !ok {
			return nil, s.readErr
		}
		return msg, nil
	case <-s.closed:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Write sends msg, or keeps it until the rest of its batch has been answered.
func (s *stdioTransport) Write(ctx context.Context, msg jsonrpc.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	line, err := encodeMessage(msg)
	if err != nil {
		return err
	}
	if resp, ok := msg.(*jsonrpc.Response); ok {
		if line = s.batches.complete(resp.ID, line); line == nil {
			return nil
		}
	}
	return s.writeLine(line)
}

func (s *stdioTransport) writeLine(line []byte) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	_, err := s.w.Write(append(line, '\n'))
	return err
}

// Close closes the stream that is written to, and ends any Read.
func (s *stdioTransport) Close() error { return s.close() }

// SessionID is empty, since only HTTP has sessions.
func (*stdioTransport) SessionID() string { return "" }

// batches collects the responses to requests that arrived in one JSON array, which
// revision 2025-03-26 allows. The responses must be sent in one array too.
type batches struct {
	mu   sync.Mutex
	byID map[jsonrpc.ID]*batch // by each request that is yet to be answered
}

type batch struct {
	waiting   int // requests that are neither answered nor cancelled
	responses [][]byte
}

// add starts a batch for the requests among messages.
func (bs *batches) add(messages []jsonrpc.Message) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.byID == nil {
		bs.byID = map[jsonrpc.ID]*batch{}
	}
	b := new(batch)
	for _, msg := range messages {
		if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && bs.byID[req.ID] == nil {
			bs.byID[req.ID] = b
			b.waiting++
		}
	}
}

// complete records the response to id, which is nil if the request was cancelled.
// It returns what to write: the response itself if it is in no batch, the whole
// array if it was the last of its batch, and otherwise nil.
func (bs *batches) complete(id jsonrpc.ID, response []byte) []byte {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	b := bs.byID[id]
	if b == nil {
		return response
	}
	delete(bs.byID, id)
	if response != nil {
		b.responses = append(b.responses, response)
	}
	if b.waiting--; b.waiting > 0 || len(b.responses) == 0 {
		return nil
	}
	return slices.Concat([]byte("["), bytes.Join(b.responses, []byte(",")), []byte("]"))
}
