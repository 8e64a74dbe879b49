package translate_test

import (
	"strings"
	"testing"

	"github.com/weir/weir/weirtest"
)

func TestDetailsAreCarriedOrNamed(t *testing.T) {
	const (
		hi     = `"messages":[{"role":"user","content":"hi"}]}`
		anyOf  = `{"type":"OBJECT","properties":{"v":{"any_of":[{"type":"STRING"},{"type":"INTEGER"}]}}}`
		priced = `{"response_format":{"type":"json_schema","json_schema":{"name":"price","description":"In cents.","schema":{"type":"object","properties":{}}}},` + hi
	)
	file := func(data string) string {
		return `{"messages":[{"role":"user","content":[{"type":"file","file":{"filename":"april.pdf","file_data":"` + data + `"}}]}]}`
	}
	link, inline := file("https://files.test/a.pdf"), file("data:application/pdf;base64,JVBERi0=")
	for _, c := range []struct{ from, to, body, path, want, omitted string }{
		{gemini, chat, `{"contents":[{"parts":[{"text":"hi"}]}],"tools":[{"functionDeclarations":[{"name":"f","parameters":` + anyOf + `}]}]}`,
			"tools.0.function.parameters.properties.v", `{"anyOf":[{"type":"string"},{"type":"integer"}]}`, ""},
		{chat, messages, link, "messages.0.content.0.source", `{"type":"url","url":"https://files.test/a.pdf"}`, ""},
		{chat, responses, link, "input.0.content.0.file_url", `"https://files.test/a.pdf"`, ""},
		{chat, gemini, link, "contents.0.parts.1.fileData.fileUri", `"https://files.test/a.pdf"`, ""},
		{chat, responses, inline, "input.0.content.0.filename", `"april.pdf"`, ""},
		{chat, messages, inline, "messages.0.content.0.title", `"april.pdf"`, ""},
		{chat, gemini, inline, "contents.0.parts.0.text", `"april.pdf:"`, ""},
		{chat, "converse", inline, "messages.0.content.0.document.name", `"april-pdf (1)"`, ""},
		{chat, responses, priced, "text.format.[name,description]", `["price","In cents."]`, ""},
		{chat, messages, priced, "output_config.format.schema.[title,description]", `["price","In cents."]`, ""},
		{chat, gemini, priced, "generationConfig.responseJsonSchema.[title,description]", `["price","In cents."]`, ""},
		{responses, messages, `{"input":[{"role":"user","content":[{"type":"input_file","filename":"a.txt","file_data":"data:text/plain;base64,aGk="}]}]}`,
			"messages.0.content.0.text", `"a.txt:\nhi"`, ""},
		{responses, chat, `{"input":[{"role":"user","content":"hi"},{"role":"assistant","content":"ready"},` +
			`{"type":"additional_tools","tools":[{"type":"function","name":"f"}]}]}`, "messages.#.role", `["user","assistant","user"]`, ""},
		{messages, chat, `{"tools":[{"type":"tool_search_tool_bm25_20251119","name":"tool_search_tool_bm25"},{"name":"f"}],` + hi, "tools.#", "1", "tool_search_tool_bm25"},
		{chat, gemini, `{"seed":1,"temperature":0.5,"top_p":0.9,"store":false,"novel":true,` + hi, "generationConfig.topP", "0.9", "seed novel"},
	} {
		tr := must(call(c.from, c.body).For(speaking(c.to)))
		if want(t, tr.Body, c.path, c.want); strings.Join(tr.Omitted, " ") != c.omitted {
			t.Errorf("%s: omitted %q, want %q", c.body, tr.Omitted, c.omitted)
		}
	}
}

func TestUnforcedJSONLeavesOutTheWordsAroundIt(t *testing.T) {
	to := speaking(messages)
	to.Lessons.NoForcedAnswer = true
	tr := must(call(chat, `{"response_format":{"type":"json_object"},"messages":[{"role":"user","content":"hi"}]}`).For(to))
	for _, answer := range []weirtest.Answer{
		{Text: "Here it is: ```json\n{\"a\":1}\n```"},
		{Text: "Here it is.", ToolCalls: []weirtest.ToolCall{{Name: "answer", Arguments: `{"a":1}`}}},
	} {
		body, _, err := tr.Answer([]byte(send(t, saying(answer), tr)))
		if err != nil {
			t.Fatal(err)
		}
		want(t, body, "choices.0.message.content", `"{\"a\":1}"`, "choices.0.finish_reason", `"stop"`)
	}
}
