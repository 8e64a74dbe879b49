package weirhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/watch"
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

// respond ends the call, and turns its result into the caller's response. It returns
// an error only if the fault is the caller's own: a context that ended, or a body that
// could not be read.
func (c *call) respond(res *result) (*http.Response, error) {
	c.memory.Release()
	r := &res.reply
	if res.err == nil && r.resp != nil {
		if r.attempt != nil {
			r.attempt.memory.Release()
		}
		if r.isArriving() {
			r.resp.Body = cancelOnClose{r.resp.Body, c.cancel}
		} else {
			c.cancel(nil)
		}
		return c.annotate(r.resp, res), nil
	}

	r.close()
	c.cancel(nil)
	switch _, refused := errors.AsType[*engine.Refusal](res.err); {
	case res.err == nil && r.Outcome == policy.CallersFault && r.Status == 0:
		return nil, r.err
	case res.err != nil && !refused && !errors.Is(res.err, engine.ErrClosed):
		return nil, res.err
	}
	p := c.problem(res.err, r.attempt, r.verdict)
	return c.annotate(cmp.Or(c.target.repeatSpent(c.ctx, p), errorResponse(c.target.dialect, c.target.req, p)), res), nil
}

// cancelOnClose is a body that needs the call's context for as long as it is read.
type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// maxOmitted bounds the values of Weir-Omitted, since clients refuse very long headers.
const maxOmitted = 32

// annotate adds the Weir-* headers that describe res to resp, and returns resp.
func (c *call) annotate(resp *http.Response, res *result) *http.Response {
	h := resp.Header
	setReport(h, c.target.name(), res.report)
	if res.reasons != nil {
		h["Weir-Reason"] = res.reasons
	}
	if source := res.source(); source != nil {
		source.disclose(h)
	} else if res.degraded != nil {
		res.degraded.setHeaders(h)
	}
	return resp
}

// setReport says in h who answered, after how many attempts and how long a wait.
func setReport(h http.Header, source string, r engine.Report) {
	// The three headers share one allocation.
	values := []string{source, strconv.Itoa(r.Attempts), strconv.FormatInt(r.Waited.Milliseconds(), 10)}
	h["Weir-Source"], h["Weir-Attempts"], h["Weir-Waited"] = values[0:1:1], values[1:2:2], values[2:]
}

// rejection is the error for a request that weir refuses before it becomes a call.
type rejection dialect.Problem

func (r *rejection) Error() string { return r.Message }

// reject returns the response to a request for which [Route.newCall] gave err. If the
// request could not even be read, it returns err instead.
func (r *Route) reject(req *http.Request, err error) (*http.Response, error) {
	rejected, ok := errors.AsType[*rejection](err)
	if !ok {
		return nil, err
	}
	r.countRejection(req, rejected.Code)
	d, _ := r.recognise(req)
	resp := errorResponse(d, req, dialect.Problem(*rejected))
	setReport(resp.Header, r.name, engine.Report{})
	return resp, nil
}

// rejectionCauses has the cause of each rejection that is a failed call. The others go to
// strangers, or only tell a client to ask in another way.
var rejectionCauses = map[string]watch.Cause{
	"too_many_calls": watch.GatewayFull, codeQueueFull: watch.GatewayFull, codeBadHeader: watch.BadRequest, codeBadPath: watch.NotFound,
}

// countRejection counts req if it was refused with a code in rejectionCauses. Its body
// has not been read, so it is counted for the upstream and not for a model.
func (r *Route) countRejection(req *http.Request, code string) {
	cause, failed := rejectionCauses[code]
	if !failed || r.name == "" {
		return
	}
	ctx, _ := takeCaller(req.Context(), http.Header{"Weir-Agent": req.Header["Weir-Agent"]}) // Only a priority can be invalid.
	id := engine.ID{Upstream: r.name, URL: r.address.canonical, Account: cmp.Or(credential(req), r.keys.always)}
	r.dependency(id, "").CountRejection(ctx, cause)
}

// problem says why the call has no answer, in a way that its client will act on. The
// reason is err if that comes from the engine, and else the verdict on attempt a.
func (c *call) problem(err error, a *attempt, v verdict) dialect.Problem {
	var p dialect.Problem
	switch refusal, refused := errors.AsType[*engine.Refusal](err); {
	case refused && refusal.Code == engine.BudgetExceeded:
		return budgetProblem(refusal, c.target.req.Header)
	case refused:
		p = refusalProblem(refusal)
		if sentAway, ok := errors.AsType[*sentAwayError](err); ok {
			p.Message = sentAway.Error()
		} else if refusal.Reason == policy.Quota && c.target.route.isModel() {
			return spentProblem(p, refusal)
		}
	case errors.Is(err, engine.ErrClosed):
		p = dialect.Problem{Status: http.StatusServiceUnavailable, Code: codeClosed, Message: "weir is shutting down.", RetryAfter: time.Second}
	default:
		p = attemptProblem(a.target, v)
	}
	if p.Status == http.StatusTooManyRequests && p.RetryAfter > 0 && c.client.prefers503 {
		p.Status = http.StatusServiceUnavailable
	}
	p.RetryAfter = c.client.retryAfter(p.RetryAfter)
	return p
}

// refusalProblem chooses the status for one of the engine's refusals. It is never 400
// or 529, because Claude Code answers either by changing its model or giving up.
func refusalProblem(r *engine.Refusal) dialect.Problem {
	p := dialect.Problem{Status: http.StatusServiceUnavailable, Code: r.Code.String(), Message: r.Error(), RetryAfter: r.RetryAfter}
	switch {
	case r.Code == engine.TooLarge:
		p.Status = http.StatusRequestEntityTooLarge
	case r.Code == engine.Unreachable:
		p.Status = http.StatusBadGateway
	case r.RetryAfter > policy.Forever/2:
		p.RetryAfter = time.Minute // It was tripped by hand, and may be reset at any time.
	case r.Reason == policy.Turn, r.Reason == policy.Hinted && r.Status < http.StatusInternalServerError,
		r.Reason == policy.Quota, r.Status == http.StatusTooManyRequests:
		p.Status = http.StatusTooManyRequests
	}
	return p
}

// attemptProblem describes an attempt at t whose reply cannot be passed on: there was
// none, or it broke, or it is not a stream and the caller's stream is already open.
func attemptProblem(t *target, v verdict) dialect.Problem {
	p := dialect.Problem{Status: http.StatusBadGateway, Code: codeFailed}
	switch {
	case v.Status >= http.StatusBadRequest:
		// Clients recover from some errors by their wording, so it is left alone.
		p.Status, p.Code, p.RetryAfter = v.Status, cmp.Or(v.code, codeFailed), v.Hint
		p.Message = cmp.Or(v.Message, fmt.Sprintf("%s answered with status %d.", t.name(), v.Status))
		return p
	case v.err == nil:
		p.Message = fmt.Sprintf("weir: %s answered with status %d and no stream.", t.name(), v.Status)
		return p
	case v.Unreached:
		p.Code = engine.Unreachable.String()
	case v.Timeout:
		p.Status, p.Code = http.StatusGatewayTimeout, codeTimeout
	}
	p.Message = fmt.Sprintf("weir: the call to %s failed: %s.", t.name(), t.redact(v.err.Error()))
	switch {
	case v.Unreached:
	case t.repeatable:
		// An error inside a stream has no status, and opencode retries at these words.
		p.Message += " Try again later."
	default:
		p.Message += " It may have been carried out, so it was not sent again."
	}
	return p
}

// errorResponse returns p as one of weir's own errors, in reply to req.
func errorResponse(d dialect.Dialect, req *http.Request, p dialect.Problem) *http.Response {
	resp := newResponse(p.Status, "application/json", d.Error(p))
	resp.Header.Set("Weir-Error", p.Code)
	resp.Header.Set("Content-Length", strconv.FormatInt(resp.ContentLength, 10))
	resp.Header.Set("X-Content-Type-Options", "nosniff")
	if p.RetryAfter > 0 {
		resp.Header.Set("Retry-After", strconv.Itoa(p.Seconds()))
	}
	if p.Spent || p.Code == engine.BudgetExceeded.String() {
		resp.Header.Set("X-Should-Retry", "false")
	}
	if s, ok := d.(dialect.Signaller); ok {
		s.Signal(resp.Header, req.Header, p)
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
