package weirhttp

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/openai"
	"github.com/weir/weir/internal/dialect/sse"
)

// A caller of the Responses API may go on from an answer by naming it, or its items. If a
// tier gave that answer, the primary has never heard of it. So weir keeps such answers in
// memory, and writes them out in any request that names them.

// maxStored bounds the bytes in each of the two generations of [storedAnswers].
const maxStored = 32 << 20

// storedAnswers holds the answers that callers take their primary to have stored. Its zero
// value is empty, and it is safe for concurrent use.
type storedAnswers struct {
	used atomic.Bool // until it is set, calls need not look here

	mu sync.Mutex
	// When recent is full it becomes older, and what was older is forgotten. An entry that is
	// found in older is moved to recent.
	recent, older map[storedKey]openai.Stored
	size          int // of recent
}

// storedKey is an id, as one account knows it.
type storedKey struct{ account, id string }

func (s *storedAnswers) put(key storedKey, v openai.Stored) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putLocked(key, v)
	s.used.Store(true)
}

func (s *storedAnswers) putLocked(key storedKey, v openai.Stored) {
	if s.recent == nil || s.size >= maxStored {
		s.recent, s.older, s.size = map[storedKey]openai.Stored{}, s.recent, 0
	}
	s.recent[key], s.size = v, s.size+v.Size()
}

func (s *storedAnswers) get(key storedKey) (openai.Stored, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := s.recent[key]
	if !ok {
		if v, ok = s.older[key]; ok {
			s.putLocked(key, v)
		}
	}
	return v, ok
}

// isResponses reports whether t asks the Responses API for an answer.
func (t *target) isResponses() bool {
	return t.kind.HasModel() && strings.HasSuffix(t.req.URL.Path, "/responses")
}

// inlineStoredAnswers writes out, in the call's request, every tier's answer that it names.
func (c *call) inlineStoredAnswers() {
	t, stored := &c.target, &c.target.route.transport.stored
	if !stored.used.Load() || !t.isResponses() {
		return
	}
	text, _ := t.route.decompress(t.req.Header, t.body, maxModelBody) // What cannot be read names nothing.
	whole := openai.Inline(text, func(id string) (openai.Stored, bool) { return stored.get(storedKey{t.id.Account, id}) })
	if whole == nil {
		return
	}
	c.memory.Grow(len(whole)) // It is in memory already, so refusing the call would save nothing.
	t.req.Header.Del("Content-Encoding")
	c.target = t.route.newTarget(t.req, t.dialect, t.kind, requestBody{raw: whole, text: whole})
}

// storeAnswer keeps the answer in res as it passes to the caller, if the caller may name it
// later and the primary does not have it.
func (t *target) storeAnswer(res *result) {
	if res.err != nil || !t.isResponses() || !res.isComposed() {
		return
	}
	if from := res.source(); from != nil && from.rewritten.SameFormat && from.route.isUpstreamOf(t) {
		return
	}
	request, _ := t.route.decompress(t.req.Header, t.body, maxModelBody) // A tier has read it already.
	keep := func(response gjson.Result) {
		for id, v := range openai.Store(request, response) {
			t.route.transport.stored.put(storedKey{t.id.Account, id}, v)
		}
	}
	if s := res.reply.events; s != nil {
		s.translated = io.TeeReader(s.translated, &responseFinder{found: keep})
		return
	}
	resp := res.reply.resp
	body, _ := io.ReadAll(resp.Body) // It is in memory.
	resp.Body = struct {
		io.Reader
		io.Closer
	}{bytes.NewReader(body), resp.Body}
	if t.Events == nil {
		keep(gjson.ParseBytes(body))
	} else {
		_, _ = (&responseFinder{found: keep}).Write(body) // It cannot fail.
	}
}

// responseFinder is written a Responses stream that weir has composed, and finds the whole
// response that ends it.
type responseFinder struct {
	found func(response gjson.Result)
	rest  []byte // the start of an event
}

func (f *responseFinder) Write(p []byte) (int, error) {
	f.rest = append(f.rest, p...)
	for {
		event, rest, whole := bytes.Cut(f.rest, []byte("\n\n"))
		if !whole {
			return len(p), nil
		}
		data := sse.Parse(event).Data
		if kind := gjson.GetBytes(data, "type").Str; kind == "response.completed" || kind == "response.incomplete" {
			f.found(gjson.GetBytes(data, "response"))
		}
		f.rest = rest
	}
}
