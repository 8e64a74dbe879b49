package plain

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
)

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
