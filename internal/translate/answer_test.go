package translate_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/translate"
	"github.com/weir/weir/weirtest"
)

func saying(a weirtest.Answer, faults ...weirtest.Fault) *weirtest.Provider {
	return weirtest.New(weirtest.Config{Strict: true, Reasoning: true, CacheHit: 0.5, Faults: faults, Answer: func(*weirtest.Request) weirtest.Answer { return a }})
}

var textAndCalls = weirtest.Answer{Text: "Let me \"look\" é.", ToolCalls: []weirtest.ToolCall{{Name: "ls"}, {Name: "cat", Arguments: `{"path":"a b c"}`}}}

func forEachPair(t *testing.T, test func(t *testing.T, from, to string)) {
	for _, from := range formats {
		for _, to := range formats {
			t.Run(fmt.Sprint(from, " on ", to), func(t *testing.T) { test(t, from, to) })
		}
	}
}

func TestAnswerSurvivesWithoutItsSignedReasoning(t *testing.T) {
	signed := regexp.MustCompile(`"signature"|encrypted_content|reasoning_content|fc_sim|"thoughtSignature":"[^c]`)
	forEachPair(t, func(t *testing.T, from, to string) {
		for _, streamed := range []bool{false, true} {
			c, p := hello(from, streamed), saying(textAndCalls)
			tr := must(c.For(speaking(to)))
			body := must(translateAnswer(c, tr, send(t, p, tr)))
			got, billed := must(c.ReadAnswer(body)), p.Stats().Usage
			if got.Content != textAndCalls.Text || got.Stop != neutral.StopToolCalls || got.Model != "backup" || len(got.Calls) != 2 ||
				got.Calls[0].Arguments != "{}" || got.Calls[1].Arguments != textAndCalls.ToolCalls[1].Arguments || signed.Match(body) {
				t.Errorf("got %+v from %s", got, body)
			}
			if asked := to != chat || from != chat || !streamed; asked && got.Usage != (neutral.Usage{Input: billed.Input, Output: billed.Output, Cached: billed.Cached}) {
				t.Errorf("usage is %+v, want %+v", got.Usage, billed)
			}
		}
	})
}

func TestCutStreamNeverLooksComplete(t *testing.T) {
	forEachPair(t, func(t *testing.T, from, to string) {
		c := hello(from, true)
		tr := must(c.For(speaking(to)))
		whole := send(t, saying(textAndCalls), tr)
		end := strings.LastIndex(whole, map[string]string{chat: `"tool_calls"}`, responses: `}}`, messages: `"stop_reason"`, gemini: `"}`}[to])
		for n := end; n >= 0; n -= 23 {
			body := must(translateAnswer(c, tr, whole[:n]))
			if _, err := c.ReadAnswer(body); err == nil || !bytes.Contains(body, []byte("broke off")) {
				t.Fatalf("cut at %d of %d: %s", n, len(whole), body)
			}
		}
	})
}

func TestErrorInAStreamBecomesTheCallersOwn(t *testing.T) {
	forEachPair(t, func(t *testing.T, from, to string) {
		c := hello(from, true)
		tr := must(c.For(speaking(to)))
		body := must(translateAnswer(c, tr, send(t, saying(textAndCalls, weirtest.Fault{Effect: weirtest.ErrorEvent(weirtest.AfterContent)}), tr)))
		if _, err := c.ReadAnswer(body); err == nil || !regexp.MustCompile(`fallback backup failed: .*(verloaded|error occurred)`).MatchString(err.Error()) {
			t.Errorf("got %v from %s", err, body)
		}
	})
}

func TestTextIsPassedOnBeforeMoreIsRead(t *testing.T) {
	forEachPair(t, func(t *testing.T, from, to string) {
		tr := must(hello(from, true).For(speaking(to)))
		whole := send(t, saying(weirtest.Answer{Text: "FIRST SECOND"}), tr)
		source := strings.NewReader(whole)
		stream, p := tr.Stream(iotest.OneByteReader(source), strings.Clone), make([]byte, 1<<16)
		for !bytes.Contains(p[:must(stream.Read(p))], []byte("FIRST")) {
			continue
		}
		_, after, _ := strings.Cut(whole[:len(whole)-source.Len()], "FIRST")
		if strings.Contains(strings.TrimSpace(after), "\n") {
			t.Errorf("the first word waited for %q", after)
		}
	})
}

func TestCallerIsPingedWhileTheModelOnlyThinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		go func() {
			for range 6 {
				time.Sleep(time.Second)
				fmt.Fprint(w, events(`{"choices":[{"delta":{"reasoning":"hm"}}]}`))
			}
			w.Close()
		}()
		if got := must(io.ReadAll(must(hello(messages, true).For(speaking(chat))).Stream(r, strings.Clone))); bytes.Count(got, []byte("event: ping")) != 1 {
			t.Errorf("got %s", got)
		}
	})
}

func chunk(delta string) string { return `{"choices":[{"delta":{` + delta + `}}]}` }

func fragment(index int, id, name, arguments string) string {
	return chunk(fmt.Sprintf(`"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q,"arguments":%q}}]`, index, id, name, arguments))
}

func finish(reason string) string { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }

func TestOddChatStreamsArePutInOrder(t *testing.T) {
	for name, lines := range map[string][]string{
		"interleaved": {fragment(0, "a", "f", `{"x"`), fragment(1, "b", "g", `{`), chunk(`"content":"\n"`), fragment(0, "", "", `:1}`), fragment(1, "", "", `}`)},
		"one index":   {fragment(0, "a", "f", `{"x":1}`), fragment(0, "b", "g", `{}`)},
		"no ids":      {fragment(0, "", "f", `{"x":1}`), fragment(0, "", "g", ``)},
		"same ids":    {chunk(`"content":"\n\n"`), fragment(0, "a", "f", `{"x"`), fragment(0, "a", "f", `:1}`), fragment(1, "a", "g", ``)},
	} {
		c := hello(messages, true)
		body := must(translateAnswer(c, must(c.For(speaking(chat))), events(append(lines, finish("stop"))...)))
		got := must(c.ReadAnswer(body))
		if len(got.Calls) != 2 || got.Calls[0].Arguments != `{"x":1}` || got.Calls[1].Arguments != "{}" || got.Calls[0].ID == got.Calls[1].ID ||
			got.Stop != neutral.StopToolCalls || bytes.Contains(body, []byte(`"type":"text"`)) {
			t.Errorf("%s: %+v from %s", name, got, body)
		}
	}
}

func TestBrokenAnswerIsAnError(t *testing.T) {
	for _, c := range []struct {
		from string
		body string
	}{
		{chat, events(fragment(0, "a", "f", `{"x":`), finish("tool_calls"), "[DONE]")},
		{chat, events(chunk(`"content":"a"`), `{"choices":[{"del`, finish("stop"))},
		{chat, `{"choices":[]}`},
		{chat, `{"error":{"message":"no"}}`},
		{chat, `<html>`},
		{responses, `{"status":"in_progress","output":[]}`},
		{gemini, `{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`},
	} {
		caller := hello(messages, strings.HasPrefix(c.body, "data:"))
		if body, err := translateAnswer(caller, must(caller.For(speaking(c.from))), c.body); err == nil && !bytes.Contains(body, []byte("event: error")) {
			t.Errorf("%s became %s", c.body, body)
		}
	}
}

func TestCapAndFilterAreReportedInEveryFormat(t *testing.T) {
	for reason, words := range map[string][]string{
		"length":         {"length", "max_output_tokens", "max_tokens", "MAX_TOKENS"},
		"content_filter": {"content_filter", "content_filter", "refusal", "SAFETY"},
	} {
		for i, f := range formats {
			for streamed, source := range map[bool]string{
				true:  events(chunk(`"content":"a"`), fragment(0, "a", "f", `{"x":`), finish(reason), "[DONE]"),
				false: `{"choices":[{"message":{"content":"a","tool_calls":[{"id":"a","function":{"name":"f","arguments":"{"}}]},"finish_reason":"` + reason + `"}]}`,
			} {
				c := hello(f, streamed)
				body := must(translateAnswer(c, must(c.For(speaking(chat))), source))
				if got := must(c.ReadAnswer(body)); got.Complete() || got.Content != "a" || !bytes.Contains(body, []byte(`"`+words[i]+`"`)) {
					t.Errorf("%s in %s: %s", reason, f, body)
				}
			}
		}
	}
}

func TestCodexToolsAreMappedThereAndBack(t *testing.T) {
	for _, f := range []string{chat, messages, gemini} {
		c := agent("codex")
		tr := must(c.For(speaking(f)))
		p := saying(weirtest.Answer{ToolCalls: []weirtest.ToolCall{{Name: "exec", Arguments: `{"input":"echo \"a b\""}`}, {Name: "clock__sleep"}}})
		body := must(translateAnswer(c, tr, send(t, p, tr)))
		want(t, body[bytes.LastIndex(body, []byte("data:"))+len("data:"):], "response.output.#.[type,namespace,name,input,arguments]",
			`[["custom_tool_call","functions","exec","echo \"a b\""],["function_call","clock","sleep","{}"]]`)
		if _, ok := p.Log()[0].Request.Tool("clock__sleep"); !ok || !bytes.Contains(tr.Body, []byte("start: /.+/")) {
			t.Errorf("the tools in %s", tr.Body)
		}
	}
}

func TestAnswerFollowsThePrimarysOwnRules(t *testing.T) {
	for host, rule := range map[string]string{
		"api.mistral.ai":                    `"id":"[A-Za-z0-9]{9}","type":"function"`,
		"api.deepseek.com":                  `"reasoning_content":""`,
		"generativelanguage.googleapis.com": `"thought_signature":"skip_`,
	} {
		for _, f := range formats {
			for _, streamed := range []bool{false, true} {
				c := callAt("https://"+host+"/v1/chat/completions", fmt.Sprintf(`{"stream":%v,%s}`, streamed, hi))
				tr := must(c.For(speaking(f)))
				p := weirtest.New(weirtest.Config{Answer: func(*weirtest.Request) weirtest.Answer { return textAndCalls }})
				if body := must(translateAnswer(c, tr, send(t, p, tr))); !regexp.MustCompile(rule).Match(body) {
					t.Errorf("%s on %s: %s", host, f, body)
				}
			}
		}
	}
}

func TestAnyJSONComesFromMessagesAsText(t *testing.T) {
	c := call(chat, `{"response_format":{"type":"json_object"},`+hi+`}`)
	tr := must(c.For(speaking(messages)))
	p := saying(weirtest.Answer{ToolCalls: []weirtest.ToolCall{{Name: "answer", Arguments: `{"a":1}`}}})
	want(t, must(translateAnswer(c, tr, send(t, p, tr))), "choices.0.[message.content,finish_reason,message.tool_calls]", `["{\"a\":1}","stop"]`)
}

func TestGeminiCallersGetTheirEnvelopeOrList(t *testing.T) {
	listed := callAt("https://g.test/v1beta/models/m:streamGenerateContent", `{"contents":[{"parts":[{"text":"hi"}]}]}`)
	for c, start := range map[*translate.Call]string{agent("gemini-cli"): `data: {"response":{"candidates"`, listed: `[{"candidates"`} {
		for _, f := range formats {
			tr := must(c.For(speaking(f)))
			body := must(translateAnswer(c, tr, send(t, saying(textAndCalls), tr)))
			if !bytes.HasPrefix(body, []byte(start)) || must(c.ReadAnswer(body)).Content != textAndCalls.Text {
				t.Errorf("from %s: %s", f, body)
			}
		}
	}
}

func TestStoredAnswerIsWrittenUnderItsNotice(t *testing.T) {
	var stored translate.Answer
	if err := json.Unmarshal(must(json.Marshal(translate.Answer{Model: "m", Content: "Paris.", Stop: neutral.StopDone})), &stored); err != nil {
		t.Fatal(err)
	}
	for _, f := range formats {
		for streamed, kind := range map[bool]string{false: "application/json", true: "text/event-stream"} {
			c := hello(f, streamed)
			body, contentType := c.WriteAnswer(&stored, "An hour old.")
			if got := must(c.ReadAnswer(body)); got.Content != "An hour old.\n\nParis." || !got.Complete() || got.HasCalls() || contentType != kind {
				t.Errorf("%s: %s", contentType, body)
			}
		}
	}
}
