package plain

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/rawjson"
)

func TestOnlyASureQueryIsARead(t *testing.T) {
	const both = `query Look { a } mutation Change { b }`
	for _, c := range []struct {
		document, operation string
		read                bool
	}{
		{`{ viewer { login } }`, "", true},
		{`query($q: String = "mutation {", $o: In = {a: 1}) { mutation(q: $q) }`, "", true},
		{"# mutation {\nquery Q @cached { a(s: \"\"\" } mutation { \\\"\"\" \"\"\") }", "", true},
		{`fragment mutation on T { a } { ...mutation }`, "", true},
		{both, "Look", true},
		{both, "Change", false},
		{both, "Neither", false},
		{both, "", false},
		{`mutation { query }`, "", false},
		{"# query {\n, mutation query($a: In = {b: 1}) { c }", "query", false},
		{`fragment F on T { a(s: "\"") } mutation{ ...F }`, "", false},
		{`subscription { a }`, "", false},
		{``, "", false},
	} {
		body := rawjson.Marshal(map[string]string{"query": c.document, "operationName": c.operation})
		if got := GitHub.Inspect(httptest.NewRequest(http.MethodPost, "/graphql", nil), body).Read; got != c.read {
			t.Errorf("%s as %q: read is %v", c.document, c.operation, got)
		}
	}
	for _, body := range []string{`[{"query":"{a}"},{"query":"mutation{b}"}]`, `{"query":"{a}"`, "\x1f\x8b"} {
		if GitHub.Inspect(httptest.NewRequest(http.MethodPost, "/graphql", nil), []byte(body)).Read {
			t.Errorf("%q is taken for a read", body)
		}
	}
}

func TestServicesAreKnownByTheirHostOrName(t *testing.T) {
	for _, c := range []struct {
		name, url, body string
		want            dialect.Request
	}{
		{"", "https://api.tavily.com/search", `{"api_key":"k"}`, dialect.Request{Read: true, Account: "k"}},
		{"tavily", "http://proxy/v1/research", `{}`, dialect.Request{Model: "research"}},
		{"", "https://other.example/search", `{}`, dialect.Request{}},
		{"work", "https://github.example.com/api/v3/search/issues", `{}`, dialect.Request{Model: "search"}},
		{"", "https://other.example/v2/graphql", `{"query":"{a}"}`, dialect.Request{Read: true, Document: true}},
		{"github", "http://proxy/repos/graphql/graphql", `{"query":"{a}"}`, dialect.Request{}},
	} {
		r := httptest.NewRequest(http.MethodPost, c.url, nil)
		if got := For(c.name, r.URL).Inspect(r, []byte(c.body)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.url, got, c.want)
		}
	}
}
