package weirhttp

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/dialect/coding"
)

// The bounds on what is kept in memory.
const (
	maxBody            = 64 << 20 // a request to a model, a held answer, or either decompressed
	maxKept            = 1 << 20  // any other request, and an error reply
	maxSmallReply      = 64 << 10 // any other reply, which can then be retried if it is cut
	maxEvent           = 32 << 20 // one event of a stream
	defaultQueuedBytes = 1 << 30
)

var (
	errTooLarge  = errors.New("body too large")
	errQueueFull = errors.New("too many bytes queued")
)

// budget bounds the bytes that all calls hold together.
type budget struct {
	limit int64
	used  atomic.Int64
}

// lease is a part of a budget. It is not safe for concurrent use.
type lease struct {
	budget *budget
	size   int64
}

// resize makes the lease size bytes, and reports whether the budget allowed it.
func (l *lease) resize(size int) bool {
	more := int64(size) - l.size
	if more == 0 {
		return true
	}
	if l.budget.used.Add(more) > l.budget.limit && more > 0 {
		l.budget.used.Add(-more)
		return false
	}
	l.size += more
	return true
}

// readAll reads r under the lease. Its length is -1 if unknown. With any error,
// errTooLarge and errQueueFull included, it also returns what it has read.
func (l *lease) readAll(r io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, errTooLarge
	}
	var data []byte
	room := int(length) + 1 // one more, to see the end without growing
	if length <= 0 {
		room = 2 << 10
	}
	for {
		if len(data) == cap(data) {
			if !l.resize(len(data) + room) {
				return data, errQueueFull
			}
			data = slices.Grow(data, room)
			room = max(min(cap(data), limit+1-cap(data)), 1)
		}
		n, err := r.Read(data[len(data):cap(data)])
		switch data = data[:len(data)+n]; {
		case len(data) > limit:
			return data, errTooLarge
		case err == io.EOF:
			return data, nil
		case err != nil:
			return data, err
		}
	}
}

// decode returns body with the coding that h declares undone. The result is for
// a quick look, and counts against the budget only while it is made.
func (b *budget) decode(h http.Header, body []byte, limit int) ([]byte, error) {
	name := coding.Of(h)
	if name == "" {
		return body, nil
	}
	r, err := coding.NewReader(name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	l := lease{budget: b}
	defer l.resize(0)
	return l.readAll(r, -1, limit)
}

// readCloser reads from one place and closes another.
type readCloser struct {
	io.Reader
	io.Closer
}

// unread puts data back in front of the body that it was read from.
func unread(data []byte, body io.ReadCloser) io.ReadCloser {
	if len(data) == 0 {
		return body
	}
	return readCloser{io.MultiReader(bytes.NewReader(data), body), body}
}

// bufferSize is also the most of a stream that is passed on in one write.
const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// bufferPool lends the buffers that bodies are copied through.
type bufferPool struct{}

func (bufferPool) Get() []byte  { return buffers.Get().(*[bufferSize]byte)[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*[bufferSize]byte)(b)) }
