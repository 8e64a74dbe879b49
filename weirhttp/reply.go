package weirhttp

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/dialect/fault"
	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/internal/policy"
)

// errorIdleTimeout is the longest that a retry waits for the rest of an error's body.
const errorIdleTimeout = 10 * time.Second

// verdict is what weir makes of a reply.
type verdict struct {
	engine.Reply
	code string // the provider's own name for its error
	// refusal and parameter are the provider's own words and the part of the request that it
	// blames. They may hold a secret.
	refusal, parameter string
	err                error // why the reply broke off, if it did
}

// withMessage returns v with a message, if it has only the error of an attempt at t.
func (v verdict) withMessage(t *target) verdict {
	if v.Message == "" && v.err != nil {
		v.Message = t.redact(v.err.Error())
	}
	return v
}

// reply is what came of an attempt, or of a look in the cache. The zero reply
// stands for none.
type reply struct {
	verdict
	attempt *attempt // nil for an answer from the cache

	// resp is what the caller would be given. It is nil if nothing came that can be
	// passed on, and then err says why.
	resp *http.Response
	// events is set if resp is a stream of events, and takes the place of its body.
	events *eventStream
	// body is set for a success that is all in memory. document is the same,
	// decompressed, if the dialect has read it and found a whole answer.
	body, document []byte
}

// isArriving reports whether the caller will read the body from the upstream, and
// not from memory.
func (r *reply) isArriving() bool {
	return r.attempt != nil && r.attempt.wire != nil && r.attempt.ctx.Err() == nil
}

// close frees all that r holds. It may be called more than once.
func (r *reply) close() {
	if r.attempt != nil {
		r.attempt.close()
	}
	if r.events != nil {
		r.events.close()
	}
}

// readReply reads as much of the response as it takes to judge it.
func (a *attempt) readReply() reply {
	resp, t := a.resp, a.target
	r := reply{attempt: a, resp: resp}
	if resp.StatusCode >= http.StatusBadRequest {
		return a.readError(r)
	}
	r.Status, r.Limits = resp.StatusCode, limit.Read(resp.Header, time.Now())
	t.hideResetFromGoGitHub(resp.Header, r.Limits)

	contentType := resp.Header.Get("Content-Type")
	isJSON := strings.HasPrefix(contentType, "application/json")
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		a.wire = nil // The connection belongs to the caller now.
		a.watchdog.stop()
		return r
	case t.req.Method == http.MethodHead:
		a.disconnect()
		resp.Body = http.NoBody
		return r
	case resp.StatusCode != http.StatusOK:
		return a.readOpaque(r)
	case t.Events != nil && mayBeEvents(resp.Header):
		return a.readStream(r)
	case t.translation != nil: // A tier's answer is used in whatever form it comes.
		return a.readDocument(r)
	case t.Events != nil && isJSON, t.Document && (isJSON || t.kind != dialect.Media && !strings.HasPrefix(contentType, "text/event-stream")):
		return a.readDocument(r)
	}
	return a.readOpaque(r)
}

// readError reads a reply whose status is 400 or more.
func (a *attempt) readError(r reply) reply {
	a.idleTimeout = min(a.idleTimeout, errorIdleTimeout)
	body, _, err := a.buffer(maxErrorReply)
	if err != nil {
		if r = a.failed(a.classify(err)); r.Outcome == policy.CallersFault {
			return r
		}
	}
	// The status says much even if the body is cut or cannot be decoded.
	text, _ := a.target.route.decompress(a.resp.Header, body, maxErrorReply)
	broken := r.err
	r.verdict = a.judgeError(text)
	if r.err = broken; r.Outcome == policy.Spent && err == nil {
		a.target.rememberSpent(a.ctx, a.resp, text, r.Result)
	}
	return r
}

// judgeError classifies a provider's error, whether it came as the body or inside a stream.
func (a *attempt) judgeError(text []byte) verdict {
	t := a.target
	f := fault.Read(fault.Reply{
		Status: a.resp.StatusCode, Header: a.resp.Header, Body: text, Model: t.route.isModel(), Request: t.body, Size: t.Size,
		Provider: cmp.Or(catalog.NameAt(t.req.URL), t.route.name), Patterns: fault.Patterns(t.route.upstream.Errors),
	}, time.Now())
	return verdict{
		Reply: engine.Reply{Result: f.Result, Message: t.redact(f.Message)},
		code:  printable(f.Code, maxName), refusal: f.Message, parameter: f.Parameter,
	}
}

// readDocument reads a 200 that should be one JSON value, which may yet turn out to
// be cut short or to hold an error.
func (a *attempt) readDocument(r reply) reply {
	if a.resp.ContentLength < 0 {
		r.reportLimits() // The body may be minutes away.
	}
	body, whole, err := a.buffer(maxModelBody)
	if err != nil {
		return a.failed(a.classify(err))
	}
	if !whole {
		return r.stillArriving()
	}
	t := a.target
	r.body = body
	text, err := t.route.decompress(a.resp.Header, body, maxModelBody)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return r // The caller may be able to read what weir cannot.
	}
	answer := t.dialect.Answer(t.Model, text)
	if counter, ok := t.dialect.(dialect.HeaderCounter); ok {
		answer.Usage = cmp.Or(answer.Usage, counter.HeaderUsage(a.resp.Header))
	}
	if t.translation != nil { // A tier may have streamed what the caller wants whole.
		answer.Usage = cmp.Or(answer.Usage, t.translation.StreamUsage(text))
	}
	if answer.Cut {
		return a.failed(a.classify(dialect.ErrCut))
	}
	if failure := t.failureIn(answer, text); failure != nil {
		r.verdict = a.judgeError(failure)
	} else {
		r.document = text
	}
	if r.Usage = answer.Usage; r.Usage.Output == 0 && t.kind == dialect.Generation && r.document != nil {
		r.AnswerBytes = dialect.TextBytes(text)
	}
	return r
}

// failureIn returns the error that the body of a 200 amounts to, or nil if it
// is an answer.
func (t *target) failureIn(answer dialect.Answer, body []byte) []byte {
	switch {
	case answer.Failed:
		return body
	case t.kind != dialect.Generation || t.Opaque:
		return nil
	}
	return answer.Judge(body)
}

// readOpaque reads a reply that weir does not look into. A small one is buffered all
// the same, so that it can be retried if it is cut.
func (a *attempt) readOpaque(r reply) reply {
	if a.resp.ContentLength < 0 {
		a.resp.Body = download{a}
		return r.stillArriving()
	}
	body, whole, err := a.buffer(maxOtherReply)
	if err != nil {
		return a.failed(a.classify(err))
	}
	if !whole {
		return r.stillArriving()
	}
	r.body = body
	return r
}

// buffer reads the body into memory, and gives the response a body that replays it.
// If it does not fit, whole is false, and the rest will pass as it arrives.
func (a *attempt) buffer(maxSize int) (body []byte, whole bool, err error) {
	body, err = a.memory.ReadAll(a, a.resp.ContentLength, maxSize)
	switch {
	case err == nil:
		a.resp.Body = io.NopCloser(bytes.NewReader(body))
		a.disconnect()
	case errors.Is(err, memory.ErrTooLarge), errors.Is(err, memory.ErrFull):
		a.resp.Body = unread(body, download{a})
		return body, false, nil
	}
	return body, err == nil, err
}

// reportLimits gives the engine the limits that the headers announce, without
// waiting for the body.
func (r *reply) reportLimits() {
	if r.Limits != nil {
		r.attempt.turn.Accept(r.Limits)
		r.Limits = nil
	}
}

// stillArriving returns r as a success so far, whose end the engine will hear of later.
func (r *reply) stillArriving() reply {
	r.reportLimits()
	r.Open = true
	return *r
}

// download is a body that passes to the caller as it arrives. One that is cut ends
// in an error, never in io.EOF.
type download struct{ attempt *attempt }

func (d download) Read(p []byte) (int, error) {
	n, err := d.attempt.Read(p)
	switch err {
	case nil:
	case io.EOF: //nolint:errorlint // io.Reader promises this very value
		_ = d.Close() // It cannot fail.
	default:
		var result policy.Result
		result, err = d.attempt.classify(err)
		d.end(result)
	}
	return n, err
}

// Close counts the reply as a success, even if the caller did not read to its end.
func (d download) Close() error {
	d.end(policy.Result{Status: d.attempt.resp.StatusCode})
	return nil
}

func (d download) end(result policy.Result) {
	d.attempt.finish(result)
	d.attempt.disconnect()
}

// hideResetFromGoGitHub removes X-RateLimit-Reset from a reply that uses up the last
// of a limit. With that header, the go-github client would fail every call until the
// reset without sending it. The header stays if weir could do no better: when the
// reset is too far off to wait for and there are no tiers.
func (t *target) hideResetFromGoGitHub(h http.Header, limits []policy.LimitHeaders) {
	if h.Get("X-Ratelimit-Remaining") != "0" || !strings.HasPrefix(t.req.UserAgent(), "go-github") {
		return
	}
	tooFar := func(r policy.LimitHeaders) bool { return r.Reset+time.Second > t.route.upstream.Policy.MaxWait }
	if !slices.ContainsFunc(limits, tooFar) || t.primary != nil || len(t.tiers()) > 0 {
		h.Del("X-Ratelimit-Reset")
	}
}
