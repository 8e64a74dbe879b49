package weirhttp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/cache/similar"
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/scan"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
)

const (
	// maxRecording bounds the copy of an answer. A stream is many times the size
	// of what is kept of it.
	maxRecording = 8 * cache.MaxValue
	// warnEvery is the least time between warnings that the cache cannot be written.
	warnEvery = 10 * time.Minute
)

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

// keep stores body, in the background.
func (r *recording) keep(body []byte) {
	transport := r.target.route.transport
	transport.engine.Later(func() {
		store := r.storeRead
		if r.target.route.upstream.API.IsModel() {
			store = r.storeGeneration
		}
		if err := store(transport.engine.Cache(), body); err != nil && !errors.Is(err, cache.ErrTooLarge) {
			transport.warnOfCache(err)
		}
	})
}

func (t *Transport) warnOfCache(err error) {
	if last, now := t.cacheWarned.Load(), time.Now().UnixNano(); now-last > int64(warnEvery) && t.cacheWarned.CompareAndSwap(last, now) {
		t.engine.Logger().Warn("answers are not being kept for the cache tier: " + err.Error())
	}
}

func (r *recording) storeGeneration(s cache.Store, body []byte) error {
	t := &r.target
	generation, err := t.readGeneration()
	if err != nil || generation.Needs().Stored {
		return nil // a request that cannot be read cannot be answered from a cache either
	}
	answer, err := generation.ReadAnswer(body)
	if err != nil || !answer.Complete() || answer.HasCalls() {
		return nil // only whole answers are kept
	}
	system, question, isQuestion := generation.Question()
	if isQuestion = isQuestion && r.similar; !isQuestion && !r.exact {
		return nil
	}
	key, err := t.key()
	if err == nil {
		err = s.Put(key, dialect.JSON(answer), t.route.upstream.StaleFor)
	}
	if err == nil && isQuestion {
		err = similar.Remember(s, t.questionScope(system), question, key, t.route.upstream.StaleFor)
	}
	return err
}

// keptRead is the first line of a tool's entry. The body follows it.
type keptRead struct {
	Header  http.Header
	Variant cache.Key
}

func (r *recording) storeRead(s cache.Store, body []byte) error {
	t := &r.target
	text, err := r.memory.budget.decode(r.header, body, maxRecording)
	if err == nil && strings.Contains(r.header.Get("Content-Type"), "json") && reportsError(r.header, text) {
		return nil
	}
	maps.DeleteFunc(r.header, func(name string, _ []string) bool { // what was true only then
		return name == "Set-Cookie" || name == "Retry-After" || hasPrefixFold(name, "Weir-") ||
			strings.Contains(strings.ToLower(strings.ReplaceAll(name, "-", "")), "ratelimit")
	})
	head, err := json.Marshal(keptRead{r.header, variant(t.req.Header, r.header)})
	if err != nil {
		return err
	}
	// Links to further pages often repeat the key, which must not reach the disk.
	for _, secret := range t.secrets() {
		if len(secret) >= shortestToken && (bytes.Contains(head, []byte(secret)) || bytes.Contains(text, []byte(secret))) {
			return nil
		}
	}
	key, err := t.key()
	if err != nil {
		return err
	}
	return s.Put(key, slices.Concat(head, []byte("\n"), body), t.route.upstream.StaleFor)
}

// reportsError reports whether a 200's JSON is cut, or says in one of the usual
// ways that the call failed.
func reportsError(h http.Header, text []byte) bool {
	if strings.HasPrefix(h.Get("Content-Type"), "application/json") && !scan.Valid(text) {
		return true
	}
	v := gjson.GetManyBytes(text, "error", "errors", "ok", "success", "status")
	return dialect.Filled(v[0]) || v[0].Type == gjson.True || dialect.Filled(v[1]) || v[2].Raw == "false" || v[3].Raw == "false" || v[4].Str == "error"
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
