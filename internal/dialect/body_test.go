package dialect_test

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/dialect"
)

// measure returns the size of a request whose attachments cost one token each.
func measure(body string) dialect.Contents {
	return dialect.ScanRequest([]byte(body), 1, func(_, _ []byte) {})
}

func TestAttachmentsAreNotText(t *testing.T) {
	blob, prose := strings.Repeat("iVBORw0K", 1000), strings.Repeat("plain words ", 100)
	for _, c := range []struct {
		name, part          string
		attachments, opaque int
	}{
		{"Anthropic", `{"source":{"type":"base64","data":"` + blob + `"}}`, 1, len(blob)},
		{"Anthropic, linked", `{"source":{"type":"url","url":"https://x/a.png"}}`, 1, 0},
		{"Chat", `{"image_url":{"url":"data:,` + blob + `"}}`, 1, len(blob) + 6},
		{"Chat, sound", `{"input_audio":{"data":"` + blob + `"}}`, 1, len(blob)},
		{"Responses", `{"image_url":"data:,` + blob + `"},{"file_data":"` + blob + `"}`, 2, 2*len(blob) + 6},
		{"Gemini", `{"inlineData":{"mimeType":"image/png","data":"` + blob + `"}},{"fileData":{"fileUri":"gs://a"}}`, 2, len(blob)},
		{"a text document", `{"source":{"type":"text","data":"` + prose + `"}}`, 0, 0},
		{"a tool's arguments", `{"input":{"url":"https://x","data":"` + blob + `"}}`, 0, 0},
		{"base64 pasted as text", `{"text":"` + blob + `"}`, 0, 0},
	} {
		body := `{"content":[` + c.part + `]}`
		if size := measure(body); size.Media != c.attachments || size.Text != len(body)-c.opaque {
			t.Errorf("%s: got %+v of %d bytes", c.name, size, len(body))
		}
	}
}

func TestScanRequestAllocatesOnlyThePrompt(t *testing.T) {
	body := []byte(`{"messages":[{"content":"hi"},{"source":{"url":"data:,x"}}],"model":"m"}`)
	if n := testing.AllocsPerRun(100, func() { dialect.ScanRequest(body, 1, func(_, _ []byte) {}) }); n > 2 { // The race detector empties pools at random.
		t.Errorf("%v allocations", n)
	}
}

func FuzzTextIsNeverLargerThanTheBody(f *testing.F) {
	for _, seed := range []string{`{"a":"\\","b":[{"c":"\""}]}`, `{}`, `[{"a":1}]`, `}:,`, `{"a":1,"a":2}`, `{"source":{"url":"data:"}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if size := measure(body); size.Text < 0 || size.Text > len(body) {
			t.Errorf("text is %d of %d bytes", size.Text, len(body))
		}
	})
}
