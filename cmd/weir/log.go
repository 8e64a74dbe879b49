package main

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// maxQueuedLog is how many bytes may wait for a reader that has stalled.
	maxQueuedLog = 1 << 20
	// logFlushTimeout is how long a command that is ending waits for that reader.
	logFlushTimeout = time.Second
)

// logQueue is the log of a command that serves calls. Its reader may stall or exit, and
// that must stop no call. So lines wait in a bounded queue, and are dropped when it is
// full. It is safe for concurrent use.
type logQueue struct {
	*slog.Logger

	out io.Writer

	mu      sync.Mutex
	queued  []byte
	dropped int           // lines, since the queue was last emptied
	flushed chan struct{} // nil unless a goroutine is writing to out; it closes this when done
}

// openLog returns a log on out, whose records are formatted by newLogger.
func openLog(out io.Writer, newLogger func(io.Writer) *slog.Logger) *logQueue {
	q := &logQueue{out: out}
	q.Logger = newLogger(q)
	// A Go program dies of a write to a closed standard output or error, unless it has asked
	// for SIGPIPE. Ignoring the signal would also do, but child processes would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return q
}

// Write queues a line. It never blocks or fails.
func (q *logQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued) >= maxQueuedLog {
		q.dropped++
		return len(line), nil
	}
	q.queued = append(q.queued, line...)
	if q.flushed == nil {
		q.flushed = make(chan struct{})
		go q.flush()
	}
	return len(line), nil
}

// flush writes until the queue is empty.
func (q *logQueue) flush() {
	for {
		q.mu.Lock()
		lines, dropped := q.queued, q.dropped
		if q.queued, q.dropped = nil, 0; len(lines) == 0 {
			close(q.flushed)
			q.flushed = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		if dropped > 0 {
			q.Warn("lines were dropped from this log, as it was not being read", "lines", dropped)
		}
		// A line is written alone, so that another process's output cannot land inside it.
		for line := range bytes.Lines(lines) {
			_, _ = q.out.Write(line) // A failure has nowhere to be reported.
		}
	}
}

// close gives the reader a moment to take what is queued.
func (q *logQueue) close() {
	q.mu.Lock()
	flushed := q.flushed
	q.mu.Unlock()
	if flushed != nil {
		select {
		case <-flushed:
		case <-time.After(logFlushTimeout):
		}
	}
}
