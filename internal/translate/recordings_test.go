package translate_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/testkit/dialecttest"
	"github.com/weir/weir/weirtest"
)

// summary is what an answer must keep.
type summary struct {
	text, calls, stop string
	input, output     int64
}

// summaryPaths says where each format keeps the summary, whole or streamed, so that
// answers are read here without any of the code under test. The paths are
// applied to a list of an answer's events.
var summaryPaths = map[string]struct{ text, names, arguments, stop, input, output string }{
	chat: {
		"#.choices.0.[message.content,delta.content]", "#.choices.0.[message,delta].#.tool_calls.#.function.name",
		"#.choices.0.[message,delta].#.tool_calls.#.function.arguments", "#.choices.0.finish_reason",
		"#.usage.[prompt_tokens]", "#.usage.[completion_tokens]",
	},
	responses: {
		"#.[output,response.output].#.#.content.#.text", "#.[output,response.output].#.#.name",
		"#.[output,response.output].#.#.arguments", "#.[status,response.status]",
		"#.[usage.input_tokens,response.usage.input_tokens]", "#.[usage.output_tokens,response.usage.output_tokens]",
	},
	messages: {
		"#.[content.#.text,delta.text]", "#.[content.#.name,content_block.name]",
		"#.[content.#.input,delta.partial_json]", "#.[stop_reason,delta.stop_reason]",
		"#.usage.[input_tokens,cache_read_input_tokens,cache_creation_input_tokens]", "#.usage.[output_tokens]",
	},
	gemini: {
		"#.candidates.0.content.parts", "#.candidates.0.content.parts.#.functionCall.name",
		"#.candidates.0.content.parts.#.functionCall.args", "#.candidates.0.finishReason",
		"#.usageMetadata.[promptTokenCount]", "#.usageMetadata.[candidatesTokenCount,thoughtsTokenCount]",
	},
}

func summarise(f string, body string) (g summary) {
	documents := []string{body}
	if !gjson.Valid(body) {
		documents = nil
		for line := range strings.Lines(body) {
			if data, ok := strings.CutPrefix(line, "data: {"); ok {
				documents = append(documents, "{"+data)
			}
		}
	}
	all, paths := gjson.Parse("["+strings.Join(documents, ",")+"]"), summaryPaths[f]
	join := func(path string) (text string) {
		for _, v := range all.Get(path + `|@flatten:{"deep":true}`).Array() {
			if v.Get("functionCall").Exists() || v.Get("thought").Bool() {
				continue
			} else if v.Get("text").Exists() {
				v = v.Get("text")
			}
			text += v.String()
		}
		return text
	}
	most := func(path string) (n int64) {
		for _, report := range all.Get(path).Array() {
			var sum int64
			for _, count := range report.Array() {
				sum += count.Int()
			}
			n = max(n, sum)
		}
		return n
	}
	g = summary{text: join(paths.text), calls: join(paths.names), input: most(paths.input), output: most(paths.output)}
	gjson.ForEachLine(join(paths.arguments), func(arguments gjson.Result) bool {
		g.calls += strings.TrimPrefix(arguments.Get("@ugly").Raw, "{}")
		return true
	})
	stop := ""
	for _, reason := range all.Get(paths.stop + "|@flatten").Array() {
		stop = cmp.Or(reason.Str, stop)
	}
	switch {
	case stop == "tool_calls", stop == "tool_use", g.calls != "" && (stop == "STOP" || stop == "completed"):
		g.stop = "called"
	case stop == "stop", stop == "end_turn", stop == "STOP", stop == "completed":
		g.stop = "done"
	}
	return g
}

func formatOf(e dialecttest.Exchange) string {
	for part, f := range map[string]string{"/responses": responses, "/messages": messages, "enerateContent": gemini} {
		if strings.Contains(e.URL, part) {
			return f
		}
	}
	return chat
}

func TestRecordedAnswersKeepTextCallsStopAndUsage(t *testing.T) {
	answers := 0
	for _, e := range dialecttest.Recordings(t) {
		if e.Status != http.StatusOK {
			continue
		}
		answers++
		from := formatOf(e)
		original := summarise(from, e.Body)
		if original.text+original.calls == "" || original.stop == "" || original.input == 0 || original.output == 0 {
			t.Fatalf("%s: the test itself read only %+v", e.Name, original)
		}
		for _, to := range formats {
			c := hello(to, e.IsStream())
			translated, err := translateAnswer(c, must(c.For(speaking(from))), e.Body)
			if err != nil {
				t.Fatalf("%s to %s: %v", e.Name, to, err)
			}
			// A stream also becomes a whole answer, and the reverse, as for a cache.
			converted, _ := hello(to, !e.IsStream()).WriteAnswer(must(c.ReadAnswer(translated)), "")
			for _, body := range [][]byte{translated, converted} {
				if got := summarise(to, string(body)); got != original {
					t.Errorf("%s to %s:\ngot  %+v\nwant %+v", e.Name, to, got, original)
				}
			}
		}
	}
	t.Logf("%d answers", answers)
}

func TestRecordedRequestsAreAcceptedInEveryFormat(t *testing.T) {
	for i, e := range dialecttest.Recordings(t) {
		for _, to := range formats {
			if e.Status == http.StatusOK && to != formatOf(e) {
				t.Run(fmt.Sprint(e.Name, i, to), func(t *testing.T) {
					send(t, weirtest.New(weirtest.Config{Strict: true}), must(callAt(e.URL, e.Request).For(speaking(to))))
				})
			}
		}
	}
}
