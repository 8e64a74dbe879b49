package weirhttp

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/cache/similar"
	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/scan"
)

// warnEvery is the least time between warnings that the cache cannot be written.
const warnEvery = 10 * time.Minute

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
	if t.hasSecretIn(head, text) {
		return nil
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
