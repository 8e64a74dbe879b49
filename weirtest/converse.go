package weirtest

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// converseWire is Bedrock's Converse. A [bedrockWire] frames its events and words its errors.
type converseWire struct{ plainWire }

func (converseWire) read(req *Request, body gjson.Result) {
	req.MaxTokens = int(body.Get("inferenceConfig.maxTokens").Int())
	for _, t := range body.Get("toolConfig.tools.#.toolSpec").Array() {
		req.Tools = append(req.Tools, Tool{Name: t.Get("name").Str, Schema: t.Get("inputSchema.json").Raw})
	}
	for _, m := range body.Get("messages").Array() {
		req.notePrompt(m.Get("role").Str, m.Get("content"))
		for _, result := range m.Get("content.#.toolResult").Array() {
			req.ToolResults = append(req.ToolResults, textOf(result.Get("content")))
		}
	}
}

func (w converseWire) whole(r *reply) string {
	var content []string
	if r.reasons {
		content = append(content, fmt.Sprintf(`{"reasoningContent":{"reasoningText":{"text":"%s","signature":"%s"}}}`, thought, r.signature))
	}
	if r.text != "" {
		content = append(content, `{"text":`+quote(r.text)+"}")
	}
	for _, c := range r.calls {
		content = append(content, fmt.Sprintf(`{"toolUse":{"toolUseId":"tooluse_%s","name":%s,"input":%s}}`, c.id, quote(c.Name), c.arguments))
	}
	return fmt.Sprintf(`{"output":{"message":{"role":"assistant","content":%s}},"stopReason":"%s",%s}`,
		list(content), r.stop("end_turn", "tool_use"), w.metadata(r.usage))
}

func (w converseWire) stream(r *reply) (events []event) {
	add := func(name, fields string) {
		events = append(events, event{"event: " + name + "\ndata: {" + fields + "}\n\n", name == "contentBlockDelta"})
	}
	blocks := 0
	block := func(start, form, text string, lastDeltas ...string) {
		index := fmt.Sprintf(`"contentBlockIndex":%d`, blocks)
		if blocks++; start != "" {
			add("contentBlockStart", index+`,"start":`+start)
		}
		for _, piece := range deltas(text) {
			add("contentBlockDelta", index+`,"delta":`+fmt.Sprintf(form, quote(piece)))
		}
		for _, delta := range lastDeltas {
			add("contentBlockDelta", index+`,"delta":`+delta)
		}
		add("contentBlockStop", index)
	}

	add("messageStart", `"role":"assistant"`)
	if r.reasons {
		block("", `{"reasoningContent":{"text":%s}}`, thought, `{"reasoningContent":{"signature":"`+r.signature+`"}}`)
	}
	if r.text != "" {
		block("", `{"text":%s}`, r.text)
	}
	for _, c := range r.calls {
		block(fmt.Sprintf(`{"toolUse":{"toolUseId":"tooluse_%s","name":%s}}`, c.id, quote(c.Name)), `{"toolUse":{"input":%s}}`, c.arguments)
	}
	add("messageStop", `"stopReason":"`+r.stop("end_turn", "tool_use")+`"`)
	add("metadata", w.metadata(r.usage))
	return events
}

func (converseWire) metadata(u Usage) string {
	return fmt.Sprintf(`"usage":{"inputTokens":%d,"cacheReadInputTokens":%d,"outputTokens":%d,"totalTokens":%d},"metrics":{"latencyMs":1}`,
		u.Input-u.Cached, u.Cached, u.Output, u.Input+u.Output)
}

func (converseWire) check(v *validator, body gjson.Result) {
	v.only(body, `messages system inferenceConfig toolConfig outputConfig guardrailConfig additionalModelRequestFields
		additionalModelResponseFieldPaths promptVariables requestMetadata performanceConfig serviceTier`)
	for _, t := range body.Get("toolConfig.tools.#.toolSpec").Array() {
		v.tool(t.Get("name").Str, plainName)
		v.arguments(t.Get("inputSchema.json"))
	}
	for i, m := range body.Get("messages").Array() {
		v.require(m.Get("role").Str == [...]string{"user", "assistant"}[i%2], "A conversation must alternate between user and assistant roles.")
		for _, b := range m.Get("content").Array() {
			v.require(len(b.Map()) == 1, "A content block must set exactly one key.")
			switch {
			case b.Get("toolUse").Exists():
				v.require(body.Get("toolConfig").Exists(), "The toolConfig field must be defined when using toolUse content blocks.")
				v.call(b.Get("toolUse.toolUseId").Str, plainName)
			case b.Get("toolResult").Exists():
				v.result(b.Get("toolResult.toolUseId").Str)
			case b.Get("text").Exists():
				v.require(strings.TrimSpace(b.Get("text").Str) != "", "The text field in a content block is blank.")
			case b.Get("reasoningContent").Exists():
				v.require(b.Get("reasoningContent.reasoningText.signature").Str == v.signature, "Invalid `signature` in `thinking` block.")
			}
		}
		if m.Get("role").Str == "user" {
			v.requireNoPending()
		}
	}
}
