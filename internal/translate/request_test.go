package translate_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/translate"
	"github.com/weir/weir/weirtest"
)

func TestAgentsRequestsAreAcceptedByEveryStrictProvider(t *testing.T) {
	for name := range agents {
		for _, to := range []translate.Target{
			target("openai", "https://api.openai.com", "gpt-5.4"),
			target("openai", "https://api.openai.com", "gpt-4o-mini"),
			target("openai", "https://api.mistral.ai", "mistral-small-latest"),
			target("openai", "https://api.deepseek.com", "deepseek-reasoner"),
			target("openai", "http://localhost:11434", "qwen3"),
			target("anthropic", "https://api.anthropic.com", "claude-haiku-4-5-20251001"),
			target("anthropic", "https://api.anthropic.com", "claude-sonnet-5-5"),
			target("gemini", "https://generativelanguage.googleapis.com", "gemini-2.5-flash"),
			target("gemini", "https://generativelanguage.googleapis.com", "gemini-3-flash"),
		} {
			t.Run(name+" to "+to.Model, func(t *testing.T) { checkAccepted(t, name, to) })
		}
	}
}

func checkAccepted(t *testing.T, name string, to translate.Target) {
	p := weirtest.New(weirtest.Config{Strict: true, Reasoning: true})
	tr := must(agent(name).For(to))
	send(t, p, tr)
	got, body := p.Log()[0].Request, string(tr.Body)
	if _, ok := got.Tool("read"); !ok || got.Model != to.Model || !got.Stream {
		t.Errorf("the provider saw %+v", got)
	}
	if !tr.SameFormat && !slices.Equal(got.ToolResults, []string{"alpha", "beta"}) {
		t.Errorf("the results are %q", got.ToolResults)
	}
	for _, text := range []string{"Be brief.", "The folder is /src.", "Read both files.", "Now compare them."} {
		if !strings.Contains(body, text) {
			t.Errorf("%q is lost from %s", text, body)
		}
	}
	if strings.Contains(body, "SIGNED") || !tr.SameFormat && (strings.Contains(body, "billing") || !strings.Contains(body, "Reading.")) {
		t.Errorf("the wrong things were dropped from %s", body)
	}
	if again := must(agent(name).For(to)); string(again.Body) != body {
		t.Errorf("a second translation differs:\n%s\n%s", body, again.Body)
	}
}

func TestOneTranslationDoesNotAffectTheNext(t *testing.T) {
	for name := range agents {
		shared := agent(name)
		for _, f := range slices.Concat(formats, formats) {
			if got, fresh := must(shared.For(speaking(f))).Body, must(agent(name).For(speaking(f))).Body; string(got) != string(fresh) {
				t.Errorf("%s to %s:\n%s\n%s", name, f, got, fresh)
			}
		}
	}
}

const hi = `"messages":[{"role":"user","content":"hi"}]`

func TestSettingsCarryOver(t *testing.T) {
	const (
		schema = `{"type":"object","properties":{"n":{"type":"integer","minimum":1}},"required":["n"],"additionalProperties":false}`
		tools  = `"tools":[{"function":{"name":"a"}},{"function":{"name":"b"}}],`
	)
	structured := call(chat, `{"max_tokens":7,"temperature":1.5,"top_p":0.5,"response_format":{"type":"json_schema","json_schema":{"schema":`+schema+`}},`+hi+`}`)
	forced := call(chat, `{`+tools+`"tool_choice":{"type":"function","function":{"name":"b"}},"parallel_tool_calls":false,`+hi+`}`)
	forbidden := call(chat, `{`+tools+`"tool_choice":"none","stop":"END",`+hi+`}`)
	routing := call(gemini, `{"contents":{"parts":{"text":"hi"}},"generation_config":{"response_mime_type":"application/json",
		"responseJsonSchema":{"type":"OBJECT","properties":{"type":{"type":"STRING","nullable":true}}}}}`)
	anyJSON := call(responses, `{"input":"hi","text":{"format":{"type":"json_object"}}}`)
	for _, c := range []struct {
		call *translate.Call
		to   string
		want []string
	}{
		{structured, responses, []string{"text.format.schema", schema, "text.format.strict", "true", "max_output_tokens", "16", "top_p", "0.5", "store", "false"}},
		{structured, messages, []string{"output_config.format.schema.properties.n", `{"type":"integer","description":"(minimum: 1)"}`, "temperature", "1", "max_tokens", "7"}},
		{structured, gemini, []string{"generationConfig.responseJsonSchema", schema, "generationConfig.maxOutputTokens", "7", "generationConfig.temperature", "1.5"}},
		{forced, responses, []string{"tools.#.name", `["b"]`, "tool_choice", `"required"`, "parallel_tool_calls", "false"}},
		{forced, messages, []string{"tools.#.name", `["b"]`, "tool_choice", `{"type":"any","disable_parallel_tool_use":true}`, "max_tokens", "32000"}},
		{forced, gemini, []string{"tools.0.functionDeclarations.#.name", `["b"]`, "toolConfig.functionCallingConfig.mode", `"ANY"`}},
		{forbidden, messages, []string{"tool_choice.type", `"none"`, "stop_sequences", `["END"]`}},
		{forbidden, gemini, []string{"toolConfig.functionCallingConfig.mode", `"NONE"`, "generationConfig.stopSequences", `["END"]`}},
		{routing, chat, []string{"response_format.json_schema", `{"name":"answer","schema":{"type":"object","properties":{"type":{"type":["string","null"]}}},"strict":false}`}},
		{anyJSON, chat, []string{"response_format.type", `"json_object"`}},
		{anyJSON, gemini, []string{"generationConfig.responseMimeType", `"application/json"`}},
		{agent("claude-code"), chat, []string{"max_tokens", "16384", "stream_options.include_usage", "true", "messages.#.role", `["system","user","assistant","tool","tool","user"]`}},
	} {
		tr := must(c.call.For(speaking(c.to)))
		send(t, weirtest.New(weirtest.Config{Strict: true}), tr)
		want(t, tr.Body, c.want...)
	}
}

func TestAlternativesAtTheTopOfASchemaAreMerged(t *testing.T) {
	c := call(gemini, `{"contents":[{"parts":[{"text":"hi"}]}],"tools":[{"functionDeclarations":[{"name":"f","parametersJsonSchema":
		{"oneOf":[{"properties":{"a":{"const":1}}},{"properties":{"a":{"const":2},"b":{}}}]}}]}]}`)
	want(t, must(c.For(speaking(messages))).Body, "tools.0.input_schema.oneOf", "",
		"tools.0.input_schema.properties", `{"a":{"anyOf":[{"const":1},{"const":2}]},"b":{}}`)
}

func TestImagesCarryOverInMessagesAndResults(t *testing.T) {
	const image = `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAA+"}}`
	c := call(messages, `{"max_tokens":99,"messages":[{"role":"user","content":[`+image+`]},
		{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"look","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","is_error":true,"content":[`+image+`]}]}]}`)
	for _, f := range []string{chat, responses, gemini} {
		tr := must(c.For(speaking(f)))
		send(t, weirtest.New(weirtest.Config{Strict: true}), tr)
		if !strings.Contains(strings.ToLower(string(tr.Body)), "error") {
			t.Errorf("the tool's failure is lost from %s", tr.Body)
		}
		sameUpstream := must(call(f, string(tr.Body)).For(speaking(messages))).Body
		if n := strings.Count(string(sameUpstream), image); n != 2 {
			t.Errorf("%d images came back through %s: %s", n, f, sameUpstream)
		}
	}
}

func TestRepeatedAndMissingCallIDsBecomeUniqueAndStayPaired(t *testing.T) {
	const turn = `,{"role":"assistant","tool_calls":[{"id":"call_0","function":{"name":"f","arguments":"{oops"}}]},{"role":"tool","tool_call_id":"call_0","content":""}`
	ids := func(turns int) []gjson.Result {
		tr := must(call(chat, `{"messages":[{"role":"user","content":"hi"}`+strings.Repeat(turn, turns)+`]}`).For(speaking(messages)))
		send(t, weirtest.New(weirtest.Config{Strict: true}), tr)
		return gjson.GetBytes(tr.Body, "messages.#.content.0.id").Array()
	}
	if short, long := ids(2), ids(3); short[0].Str != "call_0" || short[1].Str != long[1].Str {
		t.Errorf("the ids %v became %v as the conversation grew", short, long)
	}
}

func TestUnsupportedRequestIsRefusedWithItsReason(t *testing.T) {
	ollama, o3 := target("openai", "http://localhost:11434", "qwen3"), target("openai", "https://api.openai.com", "o3")
	for _, c := range []struct {
		from         string
		to           translate.Target
		body, reason string
	}{
		{responses, speaking(chat), `{"input":"hi","previous_response_id":"resp_1"}`, "previous_response_id"},
		{responses, speaking(responses), `{"input":[{"type":"item_reference","id":"x"}]}`, "stored item"},
		{responses, speaking(messages), `{"input":[{"type":"compaction","encrypted_content":"x"}]}`, "compacted"},
		{responses, speaking(chat), `{"input":"hi","tools":[{"type":"web_search"}]}`, "web_search"},
		{responses, speaking(chat), `{"input":"hi","tools":[{"type":"function","name":"f"},{"type":"file_search"}]}`, "file_search"},
		{messages, speaking(chat), `{"tools":[{"type":"web_search_1","name":"s"},{"name":"f"}],"tool_choice":{"type":"tool","name":"s"},` + hi + `}`, "forced call"},
		{messages, speaking(chat), `{"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"{"}]}`, "continue"},
		{messages, speaking(gemini), `{"messages":[{"role":"user","content":[{"type":"image","source":{"type":"file"}}]}]}`, "uploaded file"},
		{messages, speaking(gemini), `{"messages":[{"role":"user","content":[{"type":"hologram"}]}]}`, "hologram"},
		{messages, o3, `{"stop_sequences":["x"],` + hi + `}`, "stop sequences"},
		{messages, ollama, `{"tools":[{"name":"f"}],"tool_choice":{"type":"any"},` + hi + `}`, "forced tool call"},
		{chat, speaking(messages), `{"n":2,` + hi + `}`, "several answers"},
		{chat, speaking(messages), `{"messages":[{"role":"user","content":[{"type":"input_audio"}]}]}`, "input_audio"},
		{chat, speaking(messages), `{"messages":[{"role":"tool","tool_call_id":"a"}]}`, "answers no call"},
		{chat, speaking(messages), `{"messages":[{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f"}}]}]}`, "no result"},
		{chat, speaking(messages), `{"response_format":{"type":"json_schema","json_schema":{"schema":{"properties":{"a":{"$ref":"#"}}}}},` + hi + `}`, "recursion"},
		{chat, speaking(chat), `{"messages":`, "not a JSON object"},
		{chat, speaking(messages), `{"messages":` + strings.Repeat("[", 1<<22), "not a JSON object"},
		{gemini, speaking(chat), `{"contents":[{"parts":[{"inlineData":{"mimeType":"video/mp4","data":"AA"}}]}]}`, "video/mp4"},
		{gemini, speaking(gemini), `{"cachedContent":"c"}`, "cached content"},
		{gemini, speaking(chat), `{"tools":[{"codeExecution":{}}]}`, "codeExecution"},
	} {
		_, err := call(c.from, c.body).For(c.to)
		if unsupported, ok := errors.AsType[*neutral.UnsupportedError](err); !ok || !strings.Contains(unsupported.Reason, c.reason) {
			t.Errorf("%.200s: got %v, want %q", c.body, err, c.reason)
		}
	}
}

func TestOmittedSearchAndSettingsAreNamed(t *testing.T) {
	if got := must(agent("codex").For(speaking(chat))).Omitted; !slices.Equal(got, []string{"web_search", "reasoning", "include", "prompt_cache_key", "client_metadata", "verbosity"}) {
		t.Errorf("omitted %q", got)
	}
}

func TestSameFormatChangesOnlyModelCapAndSignatures(t *testing.T) {
	const body = `{"model":"MODEL","max_tokens":CAP,"novel":{"a": [1.0, "\u00e9"]},"messages":[{"role":"user","content":"<hi>"},` +
		`{"role":"assistant","content":[THOUGHT{"type":"text","text":"x","cache_control":{"type":"ephemeral"}}]},{"role":"user","content":[{"type":"hologram"}]}]}`
	fill := func(model, limit, thought string) string {
		return strings.NewReplacer("MODEL", model, "CAP", limit, "THOUGHT", thought).Replace(body)
	}
	to := speaking(messages)
	to.MaxOutput = 100
	got := must(call(messages, fill("m", "5000", `{"type":"redacted_thinking","data":"x"},`)).For(to))
	if expected := fill("backup", "100", ""); string(got.Body) != expected || !got.SameFormat {
		t.Errorf("got  %s\nwant %s", got.Body, expected)
	}
}

func TestToolChangesInSystemMessagesReachOlderModels(t *testing.T) {
	c := call(messages, `{"max_tokens":9,"tools":[{"name":"a"},{"name":"b","defer_loading":true}],"messages":[{"role":"user","content":"one"},
		{"role":"system","clear_at":"next_user_message","content":"EXPIRED"},{"role":"assistant","content":"x"},{"role":"user","content":"two"},
		{"role":"system","content":[{"type":"tool_removal","tool":{"name":"a"}},{"type":"tool_addition","tool":{"name":"b"}},
		{"type":"tool_addition","tool":{"definition":{"name":"c"}}}]}]}`)
	want(t, must(c.For(speaking(messages))).Body, "tools", `[{"name":"b"},{"name":"c"}]`, "messages.#.content", `["one","x","two"]`)
	want(t, must(c.For(speaking(chat))).Body, "tools.#.function.name", `["b","c"]`, "messages.#.content", `["one","x","two"]`)
}

func TestTargetIsAddressedInItsOwnWay(t *testing.T) {
	sameUpstream := translate.Target{URL: speaking(chat).URL, Model: "b", SameUpstream: true}
	for _, c := range []struct {
		call *translate.Call
		to   translate.Target
		want string
	}{
		{hello(messages, true), target("openai", "https://api.openai.com", "b"), "/v1/responses"},
		{hello(chat, true), target("openai", "https://api.openai.com", "gpt-5-codex"), "/v1/responses"},
		{hello(responses, true), target("openai", "http://localhost:8080", "b"), "/v1/chat/completions"},
		{hello(chat, true), target("gemini", "https://g.test", "models/b"), "/v1beta/models/b:streamGenerateContent?alt=sse"},
		{hello(chat, false), target("gemini", "https://g.test/v1/projects/p/publishers/google", "b"), "/models/b:generateContent"},
		{callAt("https://g.test/v1/models/a:generateContent?key=k", "{}"), sameUpstream, "https://g.test/v1/models/b:generateContent?key=k"},
		{callAt("https://a.test/openai/deployments/a/chat/completions?v=1", "{}"), sameUpstream, "https://a.test/openai/deployments/b/chat/completions?v=1"},
		{call(responses, `{"previous_response_id":"r"}`), sameUpstream, endpoints[responses]},
		{agent("gemini-cli"), sameUpstream, agents["gemini-cli"]},
	} {
		if got := must(c.call.For(c.to)); got.URL.String() != c.want || got.AbsoluteURL != c.to.SameUpstream {
			t.Errorf("got %s, want %s", got.URL, c.want)
		}
	}
}

func TestOnlyAPlainSingleTurnIsAQuestion(t *testing.T) {
	if system, question, ok := call(messages, `{"system":"Be brief.",`+hi+`}`).Question(); system != "Be brief." || question != "hi" || !ok {
		t.Errorf("got %q, %q, %v", system, question, ok)
	}
	for body, needs := range map[string]translate.Needs{
		`{"input":"hi","tools":[{"type":"web_search"}]}`:                                         {Tools: true},
		`{"input":"hi","tools":[{"type":"file_search"}]}`:                                        {},
		`{"input":"hi","conversation":"c"}`:                                                      {Stored: true},
		`{"input":"hi","text":{"format":{"type":"json_object"}}}`:                                {Structured: true},
		`{"input":[{"role":"user","content":[{"type":"input_image","image_url":"http://x"}]}]}`:  {Images: true},
		`{"input":[{"role":"assistant","content":"hello"},{"role":"user","content":"and so?"}]}`: {},
	} {
		c := call(responses, body)
		if _, _, ok := c.Question(); ok || c.Needs() != needs {
			t.Errorf("%s: a question: %v, needs %+v", body, ok, c.Needs())
		}
	}
}
