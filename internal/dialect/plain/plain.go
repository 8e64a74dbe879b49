// Package plain is the dialect of HTTP APIs that are not models.
package plain

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/rawjson"
)

// Dialect implements dialect.Dialect. Its value is the service whose ways it
// knows, and the zero Dialect knows only those of HTTP and GraphQL.
type Dialect uint8

// The services that have ways of their own.
const (
	GitHub Dialect = iota + 1
	Brave
	Tavily
)

// For returns the dialect of the upstream with this name and URL. The name
// counts so that a service can be reached through a proxy.
func For(name string, base *url.URL) Dialect {
	switch host := strings.ToLower(base.Hostname()); {
	case name == "github", host == "api.github.com", strings.HasSuffix(host, ".ghe.com"), strings.HasPrefix(host, "github."):
		return GitHub
	case name == "brave", host == "api.search.brave.com":
		return Brave
	case name == "tavily", host == "api.tavily.com":
		return Tavily
	}
	return 0
}

// Kind implements dialect.Dialect.
func (Dialect) Kind(string) dialect.Kind { return dialect.Other }

// Inspect implements dialect.Dialect.
func (d Dialect) Inspect(r *http.Request, body []byte) (req dialect.Request) {
	endpoint, posted := path.Base(r.URL.Path), r.Method == http.MethodPost
	switch {
	case d == GitHub:
		req.Model = gitHubResource(r.URL.Path)
	case d == Tavily && posted:
		req.Read = endpoint == "search" || endpoint == "extract" || endpoint == "map"
		req.Account = gjson.GetBytes(body, "api_key").Str // where its older clients put it
		if endpoint == "crawl" || endpoint == "research" {
			req.Model = endpoint // each has a limit of its own
		}
	}
	if req.Model == "graphql" || d != GitHub && endpoint == "graphql" {
		req.Read, req.Document = posted && isQuery(body), true
	}
	return req
}

// gitHubResource returns the allowance that a path draws on, or "" for the main one.
func gitHubResource(path string) string {
	switch path = strings.TrimPrefix(path, "/api/v3"); {
	case path == "/graphql", path == "/api/graphql":
		return "graphql"
	case path == "/search/code":
		return "code_search"
	case strings.HasPrefix(path, "/search/"):
		return "search"
	case path == "/rate_limit": // free, and wanted most when the rest is spent
		return "rate_limit"
	}
	return ""
}

// Answer implements dialect.Dialect. Of the errors that GraphQL puts inside a
// 200, only a rate limit is not the caller's own business, and only where it
// kept the whole request from running.
func (Dialect) Answer(_ string, body []byte) dialect.Answer {
	var limited, ran bool
	a := dialect.ScanAnswer(body, func(key, value []byte) {
		switch string(key) {
		case "data":
			ran = string(value) != "null"
		case "errors":
			limited = strings.HasPrefix(gjson.GetBytes(value, "0.type").Str, "RATE_LIMIT")
		}
	})
	a.Failed = limited && !ran
	return a
}

// Authorize implements dialect.Dialect.
func (d Dialect) Authorize(r *http.Request, key string) {
	if d == Brave {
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
	return rawjson.Marshal(struct {
		Message string `json:"message"`
		Error   detail `json:"error"`
	}{p.Message, detail{p.Code, p.Message}})
}

// token matches the comments, strings, names and brackets of a GraphQL document.
var token = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`#[^\n\r]*|"""(?s:\\"""|.)*?"""|"(?:\\.|[^"\\])*"|\w+|[{}()]`)
})

// isQuery reports whether a GraphQL request surely changes nothing. A batch, or
// a document that is only named by its hash, may.
func isQuery(body []byte) bool {
	if !rawjson.Valid(body) {
		return false
	}
	fields := gjson.GetManyBytes(body, "query", "operationName")
	wanted, found := fields[1].Str, false
	for _, op := range operations(fields[0].Str) {
		if wanted == "" || op.name == wanted {
			if op.kind != "query" {
				return false
			}
			found = true
		}
	}
	return found
}

type operation struct{ kind, name string }

// operations lists those that a document defines.
func operations(document string) (ops []operation) {
	var head []string // the words of the definition so far, outside any bracket
	depth := 0
	for _, t := range token().FindAllString(document, -1) {
		switch {
		case t == "{" && depth == 0:
			if len(head) == 0 {
				head = append(head, "query")
			}
			if head = append(head, ""); head[0] != "fragment" {
				ops = append(ops, operation{head[0], head[1]})
			}
			head, depth = nil, 1
		case t == "{" || t == "(":
			depth++
		case t == "}" || t == ")":
			depth--
		case depth == 0 && !strings.HasPrefix(t, "#") && !strings.HasPrefix(t, `"`):
			head = append(head, t)
		}
	}
	return ops
}
