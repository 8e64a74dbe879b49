package weirhttp

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/policy"
)

// closeTimeout is how long a stream is given to close after its last event.
const closeTimeout = time.Second

// mayBeEvents reports whether h could be the headers of a stream that weir can read.
// Some servers send their streams with no type, or with their framework's default, so only JSON
// and media are ruled out. A page from a proxy is read as a stream too, and fails for having no events.
func mayBeEvents(h http.Header) bool {
	contentType, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	switch kind, _, _ := strings.Cut(strings.ToLower(contentType), "/"); kind {
	case "audio", "image", "video", "multipart":
		return false
	}
	return !strings.HasPrefix(contentType, "application/json") && canDecompress(contentEncoding(h))
}

// eventStream is a streamed answer on its way from the upstream to the caller. The
// dialect.Stream in it splits the events, and decides when and how they have ended.
type eventStream struct {
	dialect.Stream
	attempt *attempt
	source  io.Closer // the decompressor that Stream reads from; nil once closed
	pooled  []byte    // the buffer that Stream starts with

	// wait is how long the first content took to come, and began is when it came.
	wait  time.Duration
	began time.Time

	// verdict is how the stream ended. It is valid once judged is set.
	verdict verdict
	judged  bool

	translated io.Reader // the events in the caller's dialect; nil unless they are a tier's
	recorder   *recorder // nil unless the answer is to be cached
}

// readStream holds a stream's events back until its first content or, with [Whole],
// until its end. Until then, a failure can be retried without the caller seeing it.
func (a *attempt) readStream(r reply) reply {
	if t := a.target; t.translation != nil && t.primary.Events == nil {
		return a.readDocument(r) // The tier only streams, and the caller wants the answer whole.
	}
	r.reportLimits()
	source, err := newDecompressor(contentEncoding(a.resp.Header), a)
	if err != nil {
		return a.failed(a.classify(err))
	}
	s := &eventStream{attempt: a, source: source, pooled: memory.GetBuffer()}
	s.Stream = dialect.NewStream(a.target.Events, source, s.pooled)
	r.events, a.isStream = s, true

	live := a.target.route.upstream.Stream == Live
	for !s.Done() {
		if s.Len() > maxModelBody || !a.memory.Resize(s.Len()) {
			return r.stillArriving() // No more can be held back, so the rest passes live.
		}
		if s.read(); live && s.Begun {
			return r.stillArriving()
		}
	}
	s.judge()
	if s.verdict.err != nil {
		s.close()
		return a.failed(s.verdict.Result, s.verdict.err)
	}
	r.verdict = s.verdict
	return r
}

// read reads from the upstream once.
func (s *eventStream) read() {
	if s.Ended || s.Failure != nil {
		s.attempt.idleTimeout = min(s.attempt.idleTimeout, closeTimeout)
	}
	if s.Read(); s.Advanced && s.Content {
		if s.began.IsZero() {
			s.wait, s.began = s.wait+s.attempt.quiet, time.Now()
		}
		s.attempt.advanced()
	} else if s.Advanced {
		// A model that reasons in secret shows only that it is at work.
		s.wait, s.attempt.quiet = s.wait+s.attempt.quiet, 0
	}
}

// judge gives a stream that is done its verdict, and tells the engine if that is
// waiting to hear. The verdict has an err if the stream is broken and the provider
// has not said so itself.
func (s *eventStream) judge() {
	var v verdict
	switch a := s.attempt; {
	case s.Failure != nil:
		v = a.judgeError(s.Failure)
		v.Limits = nil // They were reported when the headers came.
	case s.Whole:
		v.Status = a.resp.StatusCode
	default:
		v.Result, v.err = a.classify(s.Broken())
	}
	v.Usage, v.AnswerBytes = s.Usage, s.Text.Bytes()
	if s.Begun && s.Usage.Output == 0 {
		v.AnswerBytes += hiddenReasoning(s.attempt.target.Size, s.wait, time.Since(s.began), v.AnswerBytes)
	}
	s.verdict, s.judged = v, true
	s.attempt.finish(v.Result)
}

// next returns the whole events that have arrived, and waits for some if none has.
// They are valid until the next call. The error is io.EOF after a proper ending.
func (s *eventStream) next() ([]byte, error) {
	for {
		// Many callers hang up as soon as they have the last event, so the stream is
		// judged before that is passed on.
		if !s.judged && s.Done() {
			s.judge()
		}
		events := s.Take()
		if s.recorder != nil {
			s.recorder.add(events)
			if s.judged && s.verdict.Outcome == policy.OK {
				s.recorder.commit()
			}
		}
		if len(events) > 0 {
			return events, nil
		}
		s.attempt.memory.Release() // All that was held back has been passed on.
		if s.Err != nil {
			return nil, cmp.Or(s.verdict.err, io.EOF)
		}
		s.read()
	}
}

// copyTo passes the stream on to the caller, translated if it is a tier's. It returns
// an error if the stream broke and the events that it wrote do not say so.
func (s *eventStream) copyTo(out *streamWriter) (err error) {
	if s.translated != nil {
		buffer := memory.GetBuffer()
		defer memory.PutBuffer(buffer)
		_, err = io.CopyBuffer(out, s.translated, buffer)
	} else {
		err = s.copyUnchanged(out)
	}
	if err != nil && !s.judged { // The caller has gone, or the events cannot be translated.
		s.attempt.disconnect()
		s.Err = err
		s.judge()
	}
	return err
}

func (s *eventStream) copyUnchanged(out *streamWriter) error {
	for {
		events, err := s.next()
		switch {
		case err == io.EOF: //nolint:errorlint // the error of a cut stream may wrap io.EOF
			return nil
		case err != nil:
			return err
		case s.Err != nil:
			err = out.end(events)
		default:
			_, err = out.Write(events)
		}
		if err != nil {
			return err
		}
	}
}

// close frees the stream's buffers. It may be called more than once.
func (s *eventStream) close() {
	if s.source == nil {
		return
	}
	_ = s.source.Close() // This only frees the decompressor.
	s.source = nil
	memory.PutBuffer(s.pooled)
	if s.recorder != nil {
		s.recorder.discard()
	}
}

// eventReader makes an io.Reader of an eventStream.
type eventReader struct {
	stream *eventStream
	unread []byte
}

func (r *eventReader) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		r.unread, err = r.stream.next()
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, err
}
