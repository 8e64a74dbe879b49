package weirhttp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
)

// The values of Weir-Error that do not come from the engine.
const (
	codeBadHeader = "bad_header"
	codeBadPath   = "bad_path"
	codeClosed    = "closed"
	codeQueueFull = "queue_full"
	codeUpgrade   = "upgrade_unsupported"
	codeTimeout   = "timeout"
	codeFailed    = "upstream_failed"
)

// answer returns the response to a call that ended with err, or with its last
// attempt if that is nil. It returns an error only if the fault is the caller's
// own: a context that ended, or a body that could not be read.
func (c *call) answer(err error) (*http.Response, error) {
	var resp *http.Response
	a := c.last
	switch {
	case c.stored != nil:
		resp = c.stored
	case err == nil && a.resp != nil:
		resp = cmp.Or(a.translated, a.resp)
		if a.events == nil {
			a.memory.resize(0)
		}
	case err == nil && a.Outcome == policy.CallersFault && a.Status == 0:
		return nil, a.err
	default:
		if a != nil {
			a.close()
		}
		if err != nil && !errors.Is(err, engine.ErrClosed) && !errors.As(err, new(*engine.Refusal)) && !errors.As(err, new(*rejection)) {
			return nil, err
		}
		resp = errorResponse(c.target.dialect, c.problem(err))
	}
	c.stamp(resp.Header, c.report)
	c.disclose(resp.Header)
	return resp, nil
}

// stamp says in h who answered, and at what cost.
func (c *call) stamp(h http.Header, r engine.Report) {
	values := []string{c.target.name(), strconv.Itoa(r.Attempts), strconv.FormatInt(r.Waited.Milliseconds(), 10)}
	h["Weir-Source"], h["Weir-Attempts"], h["Weir-Waited"] = values[0:1:1], values[1:2:2], values[2:]
}

// problem says why the call has no answer: err, or else its last attempt.
func (c *call) problem(err error) dialect.Problem {
	var p dialect.Problem
	var refusal *engine.Refusal
	var rejected *rejection
	switch {
	case errors.As(err, &rejected):
		p = rejected.Problem
	case errors.As(err, &refusal):
		p = refusalProblem(refusal)
	case errors.Is(err, engine.ErrClosed):
		p = dialect.Problem{Status: http.StatusServiceUnavailable, Code: codeClosed, Message: "weir is shutting down.", RetryAfter: time.Second}
	default:
		p = c.last.problem()
	}
	if p.Status == http.StatusTooManyRequests && p.RetryAfter > 0 && c.client.hides429 {
		p.Status = http.StatusServiceUnavailable
	}
	p.RetryAfter = c.client.advise(p.RetryAfter)
	return p
}

// refusalProblem never gives a 400 or a 529: at either, Claude Code changes its
// model or gives up.
func refusalProblem(r *engine.Refusal) dialect.Problem {
	p := dialect.Problem{Status: http.StatusServiceUnavailable, Code: r.Code.String(), Message: r.Error(), RetryAfter: r.RetryAfter}
	switch {
	case r.Code == engine.TooLarge:
		p.Status = http.StatusRequestEntityTooLarge
	case r.Code == engine.Unreachable:
		p.Status = http.StatusBadGateway
	case r.RetryAfter > policy.Forever/2:
		p.RetryAfter = time.Minute // held until someone resets it, which may be at any time
	case r.Reason == policy.Turn, r.Reason == policy.Hinted && r.Status < http.StatusInternalServerError,
		r.Reason == policy.Quota, r.Status == http.StatusTooManyRequests:
		p.Status = http.StatusTooManyRequests
	}
	return p
}

// problem describes an attempt whose reply cannot be passed on: there was none,
// or it broke, or it is not a stream and one has been opened.
func (a *attempt) problem() dialect.Problem {
	name := a.target.name()
	p := dialect.Problem{Status: http.StatusBadGateway, Code: codeFailed}
	switch {
	case a.Status >= http.StatusBadRequest:
		// Clients recover from some errors by their wording, so it is left alone.
		p.Status, p.Code, p.RetryAfter = a.Status, cmp.Or(a.code, codeFailed), a.Hint
		p.Message = cmp.Or(a.Message, fmt.Sprintf("%s answered with status %d.", name, a.Status))
		return p
	case a.err == nil:
		p.Message = fmt.Sprintf("weir: %s answered with status %d and no stream.", name, a.Status)
		return p
	case a.Unreached:
		p.Code = engine.Unreachable.String()
	case a.Timeout:
		p.Status, p.Code = http.StatusGatewayTimeout, codeTimeout
	}
	p.Message = fmt.Sprintf("weir: the call to %s failed: %s.", name, a.target.redact(a.err.Error()))
	switch {
	case a.Unreached:
	case a.target.repeatable:
		// Inside a stream there is no status, and opencode goes by these words.
		p.Message += " Try again later."
	default:
		p.Message += " It may have been carried out, so it was not sent again."
	}
	return p
}

// errorResponse returns p as one of weir's own errors.
func errorResponse(d dialect.Dialect, p dialect.Problem) *http.Response {
	resp := newResponse(p.Status, "application/json", d.Error(p))
	resp.Header.Set("Weir-Error", p.Code)
	resp.Header.Set("Content-Length", strconv.FormatInt(resp.ContentLength, 10))
	resp.Header.Set("X-Content-Type-Options", "nosniff")
	if p.RetryAfter > 0 {
		resp.Header.Set("Retry-After", strconv.Itoa(p.Seconds()))
	}
	return resp
}

func newResponse(status int, contentType string, body []byte) *http.Response {
	return &http.Response{
		StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {contentType}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}
