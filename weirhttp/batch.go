package weirhttp

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/timer"
)

const (
	// A stream is flooding once floodAfter flushes in a row have each come within
	// floodGap of the last. Its events then wait for up to batchFor, and leave together.
	floodAfter = 2
	floodGap   = 500 * time.Microsecond
	batchFor   = time.Millisecond
)

// batcher is a sink that spares a connection a system call for each event of a
// flood. Events that come at any slower pace pass at once.
type batcher struct {
	sink
	due timer.Earliest

	mu      sync.Mutex
	flushed time.Time
	rapid   int    // flushes in a row
	batch   []byte // from the pool, or nil
}

func newBatcher(to sink) *batcher {
	b := &batcher{sink: to}
	b.due.Run = b.flushBatch
	return b
}

func (b *batcher) write(events []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.batch)+len(events) > bufferSize {
		if err := b.drain(); err != nil {
			return err
		}
	}
	if b.rapid < floodAfter || len(events) > bufferSize {
		return b.sink.write(events)
	}
	if b.batch == nil {
		b.batch = bufferPool{}.Get()[:0]
	}
	b.batch = append(b.batch, events...)
	return nil
}

func (b *batcher) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if b.rapid++; now.Sub(b.flushed) >= floodGap {
		b.rapid = 0
	}
	if b.flushed = now; b.rapid >= floodAfter && b.batch != nil {
		b.due.Within(batchFor)
	} else {
		b.send()
	}
}

func (b *batcher) flushBatch() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.batch != nil {
		b.send()
	}
}

// close writes what is left, to leave with the stream's end.
func (b *batcher) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.due.Stop()
	_ = b.drain() // The stream is over in any case.
}

func (b *batcher) send() {
	_ = b.drain() // A connection that has failed also fails the next write.
	b.sink.flush()
}

func (b *batcher) drain() error {
	batch := b.batch
	if batch == nil {
		return nil
	}
	b.batch = nil
	defer bufferPool{}.Put(batch[:bufferSize])
	return b.sink.write(batch)
}
