package translate_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/internal/translate"
)

// conversation returns an agent's request with some turns of 4 KB of source code.
func conversation(f string, turns int) []byte {
	code := fmt.Sprintf("%q", strings.Repeat("\tif err := f(\"name\", a < b); err != nil { return fmt.Errorf(\"reading: %w\", err) }\n", 44))
	body := `{"model":"m","max_tokens":999,"tools":[{"name":"read","input_schema":{"type":"object"}}],"messages":[{"role":"user","content":"Read it all."}`
	for i := range turns {
		body += fmt.Sprintf(`,{"role":"assistant","content":[{"type":"tool_use","id":"t%d","name":"read","input":{"path":"a.go"}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"t%[1]d","content":%s}]}`, i, code)
	}
	return must(call(messages, body+"]}").For(speaking(f))).Body
}

func BenchmarkRequest(b *testing.B) {
	for _, turns := range []int{0, 100} {
		for _, from := range formats {
			body, r := conversation(from, turns), httptest.NewRequest(http.MethodPost, endpoints[from], nil)
			for _, to := range formats {
				target := speaking(to)
				b.Run(fmt.Sprintf("%dKB/%s/%s", turns*4, from, to), func(b *testing.B) {
					b.SetBytes(int64(len(body)))
					b.ReportAllocs()
					for b.Loop() {
						must(must(translate.Read(r, body)).For(target))
					}
				})
			}
		}
	}
}

func BenchmarkStreamOf1000Events(b *testing.B) {
	source := strings.Repeat(events(chunk(`"content":"word "`)), 1000) + events(finish("stop"), "[DONE]")
	for _, f := range formats {
		tr := must(hello(f, true).For(speaking(chat)))
		b.Run(f, func(b *testing.B) {
			for b.Loop() {
				must(io.Copy(io.Discard, tr.Stream(strings.NewReader(source), strings.Clone)))
			}
		})
	}
}
