package weirhttp_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/weirhttp"
)

func TestTierIsRepairedFromItsRefusalAndRemembered(t *testing.T) {
	const history = `"messages":[{"role":"user","content":"hi"},{"role":"assistant","annotations":[],"tool_calls":[{"id":"c","type":"function",` +
		`"function":{"name":"ls","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c","content":"a"}],"model":"m"}`
	with := func(members string) string { return "{" + members + "," + ask[1:] }
	has := func(text string) func(string) bool {
		return func(request string) bool { return strings.Contains(request, text) }
	}
	for _, c := range []struct {
		api              weirhttp.API
		url, body        string
		refuses          func(string) bool
		message, omitted string
	}{
		{weirhttp.OpenAI, chatURL, with(`"reasoning_effort":"high"`), has("reasoning_effort"), `"llama3" does not support thinking`, "reasoning_effort"},
		{weirhttp.OpenAI, chatURL, "{" + history, has("annotations"), "'messages.1' : for 'role:assistant' property 'annotations' is unsupported", "annotations"},
		{weirhttp.OpenAI, chatURL, with(`"user":"u","brand_new":1`), has("brand_new"), "user error: unknown field brand_new", "brand_new"},
		{weirhttp.OpenAI, chatURL, "{" + history, func(request string) bool { return !strings.Contains(request, "reasoning_content") },
			"thinking is enabled but reasoning_content is missing in assistant tool call message at index 1", ""},
		{weirhttp.OpenAI, chatURL, "{" + history, has("/chat/"), "Function tools are not supported for spare in /v1/chat/completions. Please use /v1/responses instead.", ""},
		{weirhttp.OpenAI, chatURL, strings.Replace(ask, "99", "64000", 1), has("64000"), "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", ""},
		{weirhttp.OpenAI, chatURL, ask, has(`"max_tokens"`), "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", ""},
		{weirhttp.Anthropic, messagesURL, with(`"speed":"fast"`), has("speed"), "speed: Extra inputs are not permitted", "speed"},
		{weirhttp.Anthropic, messagesURL, with(`"thinking":{"type":"disabled"}`), has("thinking"), `"thinking.type.disabled" is not supported for this model.`, "thinking"},
		{weirhttp.Anthropic, messagesURL, with(`"output_config":{"effort":"xhigh"}`), has("xhigh"), "This model does not support effort level 'xhigh'.", "effort"},
		{weirhttp.Anthropic, messagesURL, ask, has("new-2027"), "Unexpected value(s) `new-2027` for the `anthropic-beta` header.", "new-2027"},
		{weirhttp.Anthropic, chatURL, with(`"response_format":{"type":"json_object"}`), has(`"any"`), `tool_choice: type "tool" and "any" are not supported for this model.`, ""},
		{weirhttp.Gemini, geminiURL, `{"contents":[{"parts":[{"text":"hi"}]}],"generationConfig":{"topK":3,"thinkingConfig":{"thinkingLevel":"low"}}}`,
			has("thinkingLevel"), "Thinking level is not supported for this model.", "thinkingConfig"},
	} {
		simulate(t, c.message, func(t *testing.T) {
			s := play(refusal(400, c.message))
			r := newTiered(t, "backup/spare", refusing(c.api, c.refuses, s.ServeHTTP))
			r.down()
			for range 2 {
				got := r.post(c.url, "anthropic-beta: old-2025,new-2027", c.body)
				r.expect(got, 200, "weir-source: backup/spare")
				r.contains("the answer", got.body, "backup.")
				if omitted := strings.Join(got.header["Weir-Omitted"], " "); omitted != c.omitted {
					t.Errorf("omitted %q, want %q", omitted, c.omitted)
				}
			}
			if s.count() != 1 {
				t.Errorf("it was refused %d times", s.count())
			}
		})
	}
}

func TestRepairNeverChangesTheMeaning(t *testing.T) {
	for _, message := range []string{"tools is not supported", "Unknown parameter: 'response_format'", "'stop' is not supported", "Invalid content for role user"} {
		simulate(t, message, func(t *testing.T) {
			s := play(refusal(400, message))
			r := newTiered(t, "backup/spare", backupIs(weirhttp.OpenAI, s))
			r.down()
			body := `{"user":"u","stop":["x"],"tools":[{"type":"function","function":{"name":"f"}}],"response_format":{"type":"json_object"},` + ask[1:]
			if r.expect(r.post(chatURL, "", body), 503, ""); s.count() != 1 {
				t.Errorf("sent %q", s.sent)
			}
		})
	}
}

func TestLessonAboutOneValueLeavesOthersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(refusal(400, "reasoning_effort does not support 'xhigh'"), document(chatAnswer("Whole.", "stop")))
		r := newTiered(t, "backup/spare", backupIs(weirhttp.OpenAI, s))
		r.down()
		r.expect(r.post(chatURL, "", `{"reasoning_effort":"xhigh",`+ask[1:]), 200, "weir-omitted: reasoning_effort")
		r.expect(r.post(chatURL, "", `{"reasoning_effort":"low",`+ask[1:]), 200, "")
		r.contains("the last request", s.sent[2], `"low"`)
	})
}
