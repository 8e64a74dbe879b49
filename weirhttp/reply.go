package weirhttp

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weir/weir/internal/dialect/coding"
	"github.com/weir/weir/internal/dialect/fault"
	"github.com/weir/weir/internal/dialect/limit"
	"github.com/weir/weir/internal/policy"
)

// errorIdle is the longest that a retry waits for the rest of an error's body.
const errorIdle = 10 * time.Second

var errCut = errors.New("its answer stopped short of the end")

// receive reads as much of the reply as it takes to judge it.
func (a *attempt) receive() {
	resp, t := a.resp, a.target
	if resp.StatusCode >= http.StatusBadRequest {
		a.receiveError()
		return
	}
	a.Status, a.Readings = resp.StatusCode, limit.Read(resp.Header, time.Now())
	t.spareGoGitHub(resp.Header, a.Readings)
	contentType := resp.Header.Get("Content-Type")
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		a.wire = nil // the connection is the caller's now
		a.watchdog.release()
	case t.req.Method == http.MethodHead:
		a.hangUp()
		resp.Body = http.NoBody
	case resp.StatusCode != http.StatusOK:
		a.receiveOther()
	case t.Events != nil && !strings.HasPrefix(contentType, "application/json") && mayBeEvents(resp.Header):
		a.receiveEvents()
	case t.Document && !strings.HasPrefix(contentType, "text/event-stream"),
		t.Events != nil && strings.HasPrefix(contentType, "application/json"):
		a.receiveDocument()
	default:
		a.receiveOther()
	}
}

// mayBeEvents reports whether h could head a stream that weir can read. Some
// servers send their streams with no type, or as plain text.
func mayBeEvents(h http.Header) bool {
	contentType, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	switch strings.ToLower(strings.TrimSpace(contentType)) {
	case "text/event-stream", "application/x-ndjson", "text/plain", "":
		return coding.Known(coding.Of(h))
	}
	return false
}

// hold reads the whole body, so that a cut can be retried unseen. A body that
// is too large for that is left to pass as it arrives.
func (a *attempt) hold(most int) (body []byte, whole bool, err error) {
	body, err = a.memory.readAll(a, a.resp.ContentLength, most)
	switch {
	case err == nil:
		a.resp.Body, a.whole = io.NopCloser(bytes.NewReader(body)), body
		a.hangUp()
	case errors.Is(err, errTooLarge), errors.Is(err, errQueueFull):
		a.resp.Body = unread(body, download{a})
		return body, false, nil
	}
	return body, err == nil, err
}

func (a *attempt) receiveError() {
	resp := a.resp
	a.idle = min(a.idle, errorIdle)
	body, _, err := a.hold(maxKept)
	if err != nil {
		if a.fail(err); a.Outcome == policy.CallersFault {
			return
		}
	}
	// The status says much even if the body is cut or cannot be decoded.
	text, _ := a.memory.budget.decode(resp.Header, body, maxKept)
	a.judge(resp, text)
}

// judge reads an error, which came as resp's body or inside it.
func (a *attempt) judge(resp *http.Response, text []byte) {
	t := a.target
	f := fault.Read(fault.Reply{
		Status: resp.StatusCode, Header: resp.Header, Body: text, Model: t.route.upstream.API.IsModel(), Size: t.Size,
	}, time.Now())
	a.Result, a.Message, a.code = f.Result, t.redact(f.Message), printable(f.Code, maxName)
}

func (a *attempt) receiveDocument() {
	if a.resp.ContentLength < 0 {
		a.accept() // the body may be minutes away
	}
	body, whole, err := a.hold(maxBody)
	if err != nil {
		a.fail(err)
		return
	}
	if !whole {
		a.accept()
		a.Open = true
		return
	}
	text, err := a.memory.budget.decode(a.resp.Header, body, maxBody)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return // the caller may be able to read what weir cannot
	}
	switch answer := a.target.dialect.Answer(a.target.Model, text); {
	case answer.Cut:
		a.fail(errCut)
	case answer.Failed:
		a.judge(a.resp, text)
	default:
		a.Usage, a.document = answer.Usage, text
	}
}

// receiveOther takes a reply whose content is none of weir's business.
func (a *attempt) receiveOther() {
	whole := false
	if a.resp.ContentLength < 0 {
		a.resp.Body = download{a}
	} else {
		var err error
		if _, whole, err = a.hold(maxSmallReply); err != nil {
			a.fail(err)
			return
		}
	}
	if a.Open = !whole; a.Open {
		a.accept()
	}
}

// accept hands the announced limits over without waiting for the body.
func (a *attempt) accept() {
	if a.Readings != nil {
		a.turn.Accept(a.Readings)
		a.Readings = nil
	}
}

// download is a body that passes as it arrives. One that is cut ends in an
// error, never in io.EOF.
type download struct{ *attempt }

func (d download) Read(p []byte) (int, error) {
	n, err := d.attempt.Read(p)
	switch err {
	case nil:
	case io.EOF: //nolint:errorlint // io.Reader promises this very value
		d.finish(policy.Result{Status: d.Status})
	default:
		var result policy.Result
		result, err = d.blame(err)
		d.finish(result)
	}
	return n, err
}

// Close counts the reply as a good one: it was, for as long as it was wanted.
func (d download) Close() error {
	d.finish(policy.Result{Status: d.Status})
	return nil
}

func (d download) finish(r policy.Result) {
	if d.Open {
		d.turn.Finish(r)
	}
	d.hangUp()
}
