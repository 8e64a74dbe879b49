package weirhttp

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/timer"
)

const (
	// A stream is flooding once floodAfter flushes in a row have each come within
	// floodGap of the last. Its events then wait for up to batchFor, and leave together.
	floodAfter = 2
	floodGap   = 500 * time.Microsecond
	batchFor   = time.Millisecond
)

// batcher is a sink that gathers events while they come in a flood, so that the
// connection does not need a system call for each. Slower events pass at once.
type batcher struct {
	sink
	due timer.Earliest // runs flushBatch

	mu      sync.Mutex
	flushed time.Time // when flush was last called
	rapid   int       // how many flushes in a row have come within floodGap
	batch   []byte    // the events that are waiting, in a pooled buffer; nil if there are none
}

func newBatcher(to sink) *batcher {
	b := &batcher{sink: to}
	b.due.Run = b.flushBatch
	return b
}

func (b *batcher) write(events []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.batch)+len(events) > memory.BufferSize {
		if err := b.drain(); err != nil {
			return err
		}
	}
	if b.rapid < floodAfter || len(events) > memory.BufferSize {
		return b.sink.write(events)
	}
	if b.batch == nil {
		b.batch = memory.GetBuffer()[:0]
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

// close writes what is left without flushing, so that it leaves with the stream's end.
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

// drain writes the waiting events to the sink.
func (b *batcher) drain() error {
	batch := b.batch
	if batch == nil {
		return nil
	}
	b.batch = nil
	defer memory.PutBuffer(batch)
	return b.sink.write(batch)
}
