package scan

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"
	"testing"
)

func members(body string) (map[string]string, Summary) {
	found := map[string]string{}
	sum := Object([]byte(body), func(key, value []byte) { found[string(key)] = string(value) })
	return found, sum
}

func TestOnlyTopLevelMembersAreReported(t *testing.T) {
	got, sum := members(` {"messages":[{"model":"inner","text":"\"model\":\"quoted\", \\"}] , "stream" : true,"model":"m"}`)
	want := map[string]string{
		"messages": `[{"model":"inner","text":"\"model\":\"quoted\", \\"}]`, "stream": "true", "model": `"m"`,
	}
	if !maps.Equal(got, want) || !sum.Complete {
		t.Errorf("got %v, %+v", got, sum)
	}
}

func TestNoPrefixOfAnObjectIsComplete(t *testing.T) {
	const body = `{"a":{"b":["}",{"c":"\"}"}]},"d":1}`
	for n := range len(body) {
		if _, sum := members(body[:n]); sum.Complete {
			t.Errorf("%s looks complete", body[:n])
		}
	}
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
		if _, sum := members(body); sum.Attachments != c.attachments || sum.Text != len(body)-c.opaque {
			t.Errorf("%s: got %+v of %d bytes", c.name, sum, len(body))
		}
	}
}

func TestMentionsIgnoresNull(t *testing.T) {
	for data, want := range map[string]bool{
		`{"usage":null}`: false, `{"usage": null,"x":{"usage":{}}}`: true, `{"text":"usage\""}`: false, `{}`: false,
		`{"x_usage" : 1}`: true, `{"usage":null,"error":{}}`: true, `{"usage_x":1}`: false, `:`: false, ` :`: false,
	} {
		if got := Mentions([]byte(data), "error", "usage"); got != want {
			t.Errorf("%s: got %v", data, got)
		}
	}
}

func sourceCodeRequest() []byte {
	code, _ := json.Marshal(strings.Repeat("\tif err := f(\"name\", x); err != nil {\n\t\treturn wrap(err)\n\t}\n", 90))
	return []byte(`{"messages":[` + strings.Repeat(`{"role":"user","content":`+string(code)+`},`, 64) + `{}],"model":"m"}`)
}

func TestScanAllocatesNothing(t *testing.T) {
	body := sourceCodeRequest()
	if n := testing.AllocsPerRun(3, func() { Object(body, func(_, _ []byte) {}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkObject(b *testing.B) {
	body := sourceCodeRequest()
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		Object(body, func(_, _ []byte) {})
	}
}

func FuzzObjectAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"a":"\\","b":[{"c":"\""}]}`, `{}`, `[{"a":1}]`, `}:,`, `{"a":1,"a":2}`, `{"source":{"url":"data:"}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got := map[string]json.RawMessage{}
		sum := Object(body, func(key, value []byte) {
			var name string
			_ = json.Unmarshal([]byte(`"`+string(key)+`"`), &name) // only valid bodies are compared
			got[name] = value
		})
		if sum.Text < 0 || sum.Text > len(body) {
			t.Errorf("text is %d of %d bytes", sum.Text, len(body))
		}
		var want map[string]json.RawMessage
		if json.Unmarshal(body, &want) != nil || want == nil {
			return
		}
		if !sum.Complete || !maps.EqualFunc(got, want, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Errorf("got %s, %+v; want %s", got, sum, want)
		}
	})
}
