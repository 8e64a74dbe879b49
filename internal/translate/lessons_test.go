package translate_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"

	"github.com/weir/weir/internal/translate"
)

func TestLessonsKeepWhatTheRequestSays(t *testing.T) {
	const (
		texts = `{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b","hint":1}]}`
		image = `{"role":"user","content":[{"type":"text","text":"c"},{"type":"image_url","image_url":{"url":"http://x.test/y.png"}}]}`
		hello = `"messages":[{"role":"user","content":"hi"}]`
	)
	for name, c := range map[string]struct {
		members, refusal, want string
		omitted                []string
	}{
		"texts are joined, and an image stays": {
			`"messages":[` + texts + "," + image + "]", "content must be a string",
			`"messages":[{"role":"user","content":"a\n\nb"},` + image + "]", []string{"hint"},
		},
		"JSON is still asked for": {
			hello + `,"response_format":{"type":"json_object"}`, "response_format.type must be json_schema or text",
			hello + `,"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":{"type":"object"}}}`, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			call, err := translate.Read(httptest.NewRequest(http.MethodPost, "http://a.test/v1/chat/completions", nil), []byte(`{"model":"m",`+c.members+"}"))
			if err != nil {
				t.Fatal(err)
			}
			target := translate.Target{API: "openai", URL: &url.URL{Scheme: "http", Host: "b.test"}, Model: "m"}
			refused, err := call.For(target)
			if err != nil {
				t.Fatal(err)
			}
			target.Lessons, _ = refused.Learn(c.refusal, "")
			repaired, err := call.For(target)
			if err != nil {
				t.Fatal(err)
			}
			if want := `{"model":"m",` + c.want + "}"; string(repaired.Body) != want || !slices.Equal(repaired.Omitted, c.omitted) {
				t.Errorf("got %s, omitting %q; want %s", repaired.Body, repaired.Omitted, want)
			}
			if _, learned := repaired.Learn(c.refusal, ""); learned {
				t.Error("the same refusal would be repaired again")
			}
		})
	}
}
