// Package plain is the dialect of HTTP APIs that are not models.
package plain

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
)

// Dialect implements dialect.Dialect.
type Dialect struct {
	// GitHub says that the upstream's limits go by GitHub's resources.
	GitHub bool
}

// Kind implements dialect.Dialect.
func (Dialect) Kind(string) dialect.Kind { return dialect.Other }

// Inspect implements dialect.Dialect.
func (d Dialect) Inspect(r *http.Request, _ []byte) dialect.Request {
	if !d.GitHub {
		return dialect.Request{}
	}
	switch path := strings.TrimPrefix(r.URL.Path, "/api/v3"); {
	case path == "/graphql", path == "/api/graphql":
		return dialect.Request{Model: "graphql", Document: true}
	case path == "/search/code":
		return dialect.Request{Model: "code_search"}
	case strings.HasPrefix(path, "/search/"):
		return dialect.Request{Model: "search"}
	case path == "/rate_limit": // free, and wanted most when the rest is spent
		return dialect.Request{Model: "rate_limit"}
	}
	return dialect.Request{}
}

// Answer implements dialect.Dialect. Of the errors that GraphQL puts inside a
// 200, only a rate limit is not the caller's own business.
func (Dialect) Answer(_ string, body []byte) dialect.Answer {
	limited := false
	a := dialect.ReadDocument(body, func(key, value []byte) {
		if string(key) == "errors" {
			limited = strings.HasPrefix(gjson.GetBytes(value, "0.type").Str, "RATE_LIMIT")
		}
	})
	a.Failed = limited
	return a
}

// Authorize implements dialect.Dialect.
func (Dialect) Authorize(r *http.Request, key string) {
	if r.URL.Hostname() == "api.search.brave.com" {
		r.Header.Set("X-Subscription-Token", key)
		return
	}
	r.Header.Set("Authorization", "Bearer "+key)
}

// Error implements dialect.Dialect. The message stands in both of the places
// where clients look for one.
func (Dialect) Error(p dialect.Problem) []byte {
	type detail struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	return dialect.JSON(struct {
		Message string `json:"message"`
		Error   detail `json:"error"`
	}{p.Message, detail{p.Code, p.Message}})
}
