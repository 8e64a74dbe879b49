// Package plain is the dialect of HTTP APIs that are not models.
package plain

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/dialect/catalog"
	"github.com/weir/weir/internal/rawjson"
)

// Dialect implements dialect.Dialect. Its value names a service that needs special
// handling. The zero Dialect follows only the rules of HTTP and GraphQL.
type Dialect uint8

// The services that need special handling.
const (
	GitHub Dialect = iota + 1
	Tavily
	Exa
)

// For returns the dialect of the upstream with this name and URL. A service is
// also recognised by the upstream's name, so that it can be reached through a
// proxy.
func For(name string, base *url.URL) Dialect {
	host, known := strings.ToLower(base.Hostname()), cmp.Or(catalog.NameAt(base), name)
	switch {
	case known == catalog.GitHub, strings.HasSuffix(host, ".ghe.com"), strings.HasPrefix(host, "github."):
		return GitHub
	case known == catalog.Tavily:
		return Tavily
	case known == catalog.Exa:
		return Exa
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
	case d == Exa && posted:
		req.Read = endpoint == "search" || endpoint == "contents" || endpoint == "findSimilar" || endpoint == "answer"
		if endpoint == "contents" {
			req.Model = endpoint // it has a limit of its own
		}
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

// gitHubResource returns which of GitHub's rate limits a path counts against, or
// "" for the main one.
func gitHubResource(path string) string {
	switch path = strings.TrimPrefix(path, "/api/v3"); {
	case path == "/graphql", path == "/api/graphql":
		return "graphql"
	case path == "/search/code":
		return "code_search"
	case strings.HasPrefix(path, "/search/"):
		return "search"
	case path == "/rate_limit": // it is free, and must work when the main limit is used up
		return "rate_limit"
	}
	return ""
}

// Answer implements dialect.Dialect. GraphQL reports errors inside a 200. They are
// left to the caller, except for a rate limit that kept the whole request from
// running.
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
func (Dialect) Authorize(r *http.Request, key string) { r.Header.Set("Authorization", "Bearer "+key) }

// Error implements dialect.Dialect. The message is given twice, in the two places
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

// isQuery reports whether a GraphQL request is certain to change nothing. It is
// false for a batch, and for a document that is only named by its hash.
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

// operations lists the operations that a GraphQL document defines.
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
