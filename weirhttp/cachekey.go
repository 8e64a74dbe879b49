package weirhttp

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/cache"
)

// scope returns the key of who is asking, and where. Any header may be a
// credential, so all count but those known to change between one caller's
// requests. A model's answer is the same whether or not it is streamed.
func (t *target) scope() cache.Key {
	u, isModel := t.req.URL, t.route.upstream.API.IsModel()
	path, query := u.EscapedPath(), u.RawQuery
	if isModel {
		path = strings.Replace(path, ":streamGenerateContent", ":generateContent", 1)
		query = strings.Trim(strings.Replace("&"+query+"&", "&alt=sse&", "&", 1), "&")
	}
	parts := []string{"http", cmp.Or(t.req.Method, http.MethodGet), originOf(u), u.User.String(), cmp.Or(t.req.Host, u.Host), path, query}
	for _, name := range slices.Sorted(maps.Keys(t.req.Header)) {
		if canonical := http.CanonicalHeaderKey(name); !isIncidental(canonical) && (!isModel || !isIncidentalToModels(canonical)) {
			parts = append(parts, name, strings.Join(t.req.Header[name], "\n"))
		}
	}
	return cache.NewKey(parts...)
}

// isIncidental reports whether a header says nothing of who asks, or for what.
func isIncidental(name string) bool {
	switch name {
	case "User-Agent", "Date", "Connection", "Content-Length", "Cache-Control", "Pragma", "If-None-Match", "If-Modified-Since",
		"Traceparent", "Tracestate", "Baggage", "Sentry-Trace", "X-Amzn-Trace-Id", "X-Request-Id", "X-Client-Request-Id",
		"X-Correlation-Id", "Idempotency-Key", "X-Idempotency-Key":
		return true
	}
	return strings.HasPrefix(name, "X-Stainless-") || strings.HasPrefix(name, "X-B3-")
}

// isIncidentalToModels adds the headers that choose an answer's form, which is
// made afresh, and those by which the coding agents tell their sessions apart.
func isIncidentalToModels(name string) bool {
	switch name {
	case "Accept", "Accept-Encoding", "Content-Encoding", "Content-Type", "X-Server-Timeout", "X-Goog-Api-Client",
		"X-Claude-Code-Session-Id", "X-Claude-Code-Agent-Id", "X-Codex-Turn-Metadata", "Thread-Id":
		return true
	}
	return false
}

// key returns the key of t's answer.
func (t *target) key() (cache.Key, error) {
	if !t.route.upstream.API.IsModel() {
		return t.scope().With("read", string(t.body)), nil
	}
	text, err := t.route.transport.memory.decode(t.req.Header, t.body, maxBody)
	var members []string
	gjson.ParseBytes(text).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "stream", "stream_options", "metadata": // the model sees none of them
		default:
			members = append(members, name.Raw+value.Raw)
		}
		return true
	})
	slices.Sort(members)
	return t.scope().With("generation").With(members...), err
}

// questionScope returns the key within which questions are compared.
func (t *target) questionScope(system string) cache.Key {
	return t.scope().With("question", t.Model, system)
}

// variant returns the key of the request's values for the headers that a reply
// varies by (RFC 9111, section 4.1).
func variant(request, reply http.Header) cache.Key {
	var parts []string
	for _, name := range listed(reply, "Vary") {
		parts = append(parts, name, strings.Join(request.Values(name), ","))
	}
	return cache.NewKey(parts...)
}

func forbidsStoring(h http.Header) bool {
	return slices.Contains(listed(h, "Cache-Control"), "no-store")
}
