package weirtest

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

func (w messagesWire) check(in *inspection, body gjson.Result) {
	in.only(body, `model messages system max_tokens tools tool_choice temperature top_p top_k stop_sequences stream metadata thinking
		output_config output_format context_management cache_control container mcp_servers service_tier inference_geo speed`)
	in.require(body.Get("max_tokens").Int() > 0, "max_tokens: Field required.")
	in.require(body.Get("temperature").Num <= 1, "temperature: range is 0 to 1.")
	in.require(!body.Get("temperature").Exists() || !body.Get("top_p").Exists(), "temperature and top_p cannot both be specified.")
	roles := w.checkModel(in, body)
	for _, t := range body.Get("tools").Array() {
		if in.tool(t.Get("name").Str, plainName); cmp.Or(t.Get("type").Str, "custom") == "custom" {
			in.arguments(t.Get("input_schema"))
		}
	}
	eachSchema(body.Get("output_config.format.schema"), func(s gjson.Result) {
		in.closed(s)
		in.without(s, "minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems")
	})
	seen := map[string]bool{}
	for _, m := range body.Get("messages").Array() {
		in.role(m.Get("role").Str, roles)
		w.checkMessage(in, m, seen)
	}
	in.require(body.Get("messages.#").Int() > 0, "messages: at least one message is required.")
}

// checkModel applies the rules that differ between models, and returns the roles that this one takes.
func (messagesWire) checkModel(in *inspection, body gjson.Result) (roles string) {
	thinking := body.Get("thinking.type").Str
	in.require(thinking != "enabled" || body.Get("thinking.budget_tokens").Int() < body.Get("max_tokens").Int(),
		"max_tokens must be greater than thinking.budget_tokens.")
	in.require(thinking != "enabled" || !among(body.Get("tool_choice.type").Str, "any tool"), "Thinking may not be enabled when tool_choice forces tool use.")
	in.require(thinking != "" || !strings.Contains(body.Get("context_management").Raw, "clear_thinking"), "The clear_thinking strategy requires thinking.")
	switch {
	case matches(`^claude-[a-z]+-4-5`, in.model):
		in.require(thinking != "adaptive", "Adaptive thinking is not supported on this model.")
		in.require(body.Get("max_tokens").Int() <= 64000, "max_tokens is over 64000, the most for this model.")
		in.without(body, "output_config.effort")
		return "user assistant"
	case matches(`^claude-[a-z]+-(4-[7-9]|[5-9])`, in.model):
		in.require(thinking != "enabled", "thinking.type 'enabled' is not supported on this model.")
		in.without(body, "temperature", "top_p", "top_k")
	}
	return "user assistant system"
}

func (messagesWire) checkMessage(in *inspection, m gjson.Result, seen map[string]bool) {
	content, own := m.Get("content"), false
	in.require(content.Str != "" || content.Get("#").Int() > 0 || m.Get("role").Str == "system", "All messages must have non-empty content.")
	for _, b := range content.Array() {
		kind := b.Get("type").Str
		if kind == "tool_result" {
			in.result(b.Get("tool_use_id").Str)
			continue
		}
		if !own { // results come first in the message after their calls
			in.settled()
		}
		switch id := b.Get("id").Str; kind {
		case "tool_use":
			in.call(id, plainName)
			in.require(!seen[id], "tool_use ids must be unique: '%s'.", id)
			in.require(b.Get("input").IsObject(), "tool_use.input must be an object.")
			seen[id], own = true, true
		case "text":
			in.require(strings.TrimSpace(b.Get("text").Str) != "", "Text content blocks must contain non-whitespace text.")
		case "thinking", "redacted_thinking":
			in.require(b.Get("signature").Str == in.signature, "Invalid `signature` in `thinking` block.")
		}
	}
	if !own {
		in.settled()
	}
}
