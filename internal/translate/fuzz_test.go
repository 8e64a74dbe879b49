package translate_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/translate"
)

func FuzzRequestIsTranslatedOrUnsupported(f *testing.F) {
	for name := range agents {
		f.Add(agentBody(name))
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, from := range formats {
			c := call(from, body)
			c.Question()
			for _, to := range formats {
				tr, err := c.For(speaking(to))
				if _, unsupported := errors.AsType[*neutral.UnsupportedError](err); !unsupported && (err != nil || !json.Valid(tr.Body)) {
					t.Fatalf("%s to %s: %v, %+v", from, to, err, tr)
				}
			}
		}
	})
}

// Whatever a target sends, the caller gets an error or an answer that reads as one.
func FuzzAnswerIsWholeOrAnError(f *testing.F) {
	for _, format := range formats {
		for _, streamed := range []bool{false, true} {
			body, _ := hello(format, streamed).WriteAnswer(sample(), "")
			f.Add(string(body), streamed)
		}
	}
	f.Fuzz(func(t *testing.T, source string, streamed bool) {
		for _, from := range formats {
			c := hello(from, streamed)
			for _, to := range formats {
				body, err := translateAnswer(c, must(c.For(speaking(to))), source)
				if err != nil || from == to || bytes.Contains(body, []byte("weir: the fallback")) {
					continue
				}
				if _, err := c.ReadAnswer(body); err != nil {
					t.Fatalf("%s on %s: %v in %s", from, to, err, body)
				}
			}
		}
	})
}

func sample() *translate.Answer {
	return must(hello(chat, true).ReadAnswer([]byte(events(chunk(`"content":"a"`), fragment(0, "a", "f", `{"x":1}`), finish("tool_calls")))))
}
