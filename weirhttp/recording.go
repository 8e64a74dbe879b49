package weirhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

// maxRecording bounds the copy of an answer. A stream is many times the size of what
// is kept of it.
const maxRecording = 8 * cache.MaxValue

// recording copies the primary's answer on its way to the caller, and stores it
// if it turns out whole. A fallback's is never kept: it would displace a better one.
type recording struct {
	target target // a copy, since the caller may use its request again
	header http.Header
	// exact and similar say which tiers are configured.
	exact, similar bool

	mu     sync.Mutex // a body may be closed while it is read
	body   []byte
	memory lease
	over   bool
}

// record starts a recording of the call's answer, if a tier could later use it.
func (c *call) record(a *attempt) {
	has := func(name string) bool {
		return slices.ContainsFunc(c.tiers, func(t tier) bool { return t.Upstream == name })
	}
	if !has(fallback.Cache) && !has(fallback.Similar) || !a.isWorthKeeping() {
		return
	}
	r := &recording{target: c.target, header: a.resp.Header.Clone(), exact: has(fallback.Cache), similar: has(fallback.Similar)}
	r.target.req, r.target.last = c.target.req.Clone(context.Background()), nil
	r.memory.budget = c.memory.budget
	switch isModel := c.target.route.upstream.API.IsModel(); {
	case a.events != nil:
		a.recording = r
	case isModel && a.document != nil:
		r.keep(a.document)
	case !isModel && a.whole != nil:
		r.keep(a.whole)
	case !isModel && a.resp.ContentLength <= cache.MaxValue:
		a.resp.Body = &recorded{a.resp.Body, r}
	}
}

func (a *attempt) isWorthKeeping() bool {
	if a.resp == nil || a.Outcome != policy.OK || a.resp.StatusCode != http.StatusOK {
		return false
	}
	req, h := a.target.req, a.resp.Header
	if forbidsStoring(req.Header) || h.Get(headerDegraded) != "" {
		return false
	}
	// Providers mark their answers no-store for proxies, whom the user has not
	// asked to keep them.
	return a.target.route.upstream.API.IsModel() ||
		req.Method != http.MethodHead && !forbidsStoring(h) && !slices.Contains(listed(h, "Vary"), "*")
}

// add copies the next part of the answer, or gives up if there is no room.
func (r *recording) add(part []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if size := len(r.body) + len(part); !r.over && size <= maxRecording && r.memory.resize(size) {
		r.body = append(r.body, part...)
	} else {
		r.release()
	}
}

// end stores what was copied if the answer's reading ended in io.EOF, and else
// drops it.
func (r *recording) end(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over && errors.Is(err, io.EOF) {
		r.keep(r.body)
	}
	r.release()
}

func (r *recording) release() {
	r.body, r.over = nil, true
	r.memory.resize(0)
}

// recorded is a body that is copied as it is read.
type recorded struct {
	body io.ReadCloser
	*recording
}

func (r *recorded) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if r.add(p[:n]); err != nil {
		r.end(err)
	}
	return n, err
}

func (r *recorded) Close() error {
	defer r.end(errClosed)
	return r.body.Close()
}
