package rawjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"
	"testing"
)

func members(body string) (map[string]string, bool) {
	found := map[string]string{}
	complete := Members([]byte(body), func(key, value []byte) { found[string(key)] = string(value) })
	return found, complete
}

func TestOnlyTopLevelMembersAreReported(t *testing.T) {
	got, complete := members(` {"messages":[{"model":"inner","text":"\"model\":\"quoted\", \\"}] , "stream" : true,"model":"m"}`)
	want := map[string]string{
		"messages": `[{"model":"inner","text":"\"model\":\"quoted\", \\"}]`, "stream": "true", "model": `"m"`,
	}
	if !maps.Equal(got, want) || !complete {
		t.Errorf("got %v, complete: %v", got, complete)
	}
}

func TestNoPrefixOfAnObjectIsComplete(t *testing.T) {
	const body = `{"a":{"b":["}",{"c":"\"}"}]},"d":1}`
	for n := range len(body) {
		if _, complete := members(body[:n]); complete {
			t.Errorf("%s looks complete", body[:n])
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
	if n := testing.AllocsPerRun(3, func() { Members(body, func(_, _ []byte) {}) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkMembers(b *testing.B) {
	body := sourceCodeRequest()
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		Members(body, func(_, _ []byte) {})
	}
}

func FuzzMembersAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"a":"\\","b":[{"c":"\""}]}`, `{}`, `[{"a":1}]`, `}:,`, `{"a":1,"a":2}`, `{"source":{"url":"data:"}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got := map[string]json.RawMessage{}
		complete := Members(body, func(key, value []byte) {
			var name string
			_ = json.Unmarshal([]byte(`"`+string(key)+`"`), &name) // only valid bodies are compared
			got[name] = value
		})
		var want map[string]json.RawMessage
		if json.Unmarshal(body, &want) != nil || want == nil {
			return
		}
		if !complete || !maps.EqualFunc(got, want, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
			t.Errorf("got %s, complete: %v; want %s", got, complete, want)
		}
	})
}

func TestNestingIsBoundedAndCostsNoStack(t *testing.T) {
	for depth, want := range map[int]bool{1: true, maxDepth: true, maxDepth + 1: false, 16 << 20: false} {
		if got := Valid([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))); got != want {
			t.Errorf("at a depth of %d, Valid = %v", depth, got)
		}
	}
}

func TestBracketsInStringsAreNotNesting(t *testing.T) {
	if !IsObject(` {"a":"\\","b":"\"` + strings.Repeat("[", 2*maxDepth) + `"}`) {
		t.Error("it is taken for invalid")
	}
}

func TestCutEndsAtTheValuesEnd(t *testing.T) {
	for _, value := range []string{`1.5e3`, `null`, `"a\"}\\"`, `{"a":["]",{}]}`, `[]`} {
		for _, rest := range []string{"", `,"b":1}`, " }", "]"} {
			if v, r := Cut(value + rest); v != value || r != rest {
				t.Errorf("%s%s is cut into %s and %s", value, rest, v, r)
			}
		}
	}
}

func TestPartialIsCompleteOnlyAtItsLastByte(t *testing.T) {
	const arguments = `{"a":"}\"}\\","b":{"c":"{"}}`
	var p Partial
	for i := range len(arguments) {
		if p.Add(arguments[i : i+1]); p.Complete() != (i == len(arguments)-1) {
			t.Errorf("after %s, Complete is %v", p.Bytes(), p.Complete())
		}
	}
}
