package weirtest

import (
	"strings"

	"github.com/tidwall/gjson"
)

// reasoningModel matches OpenAI's models that refuse settings for sampling.
const reasoningModel = `^(gpt-[5-9]|o\d)`

func (w chatWire) check(in *inspection, body gjson.Result) {
	in.only(body, `model messages tools tool_choice parallel_tool_calls response_format max_tokens max_completion_tokens
		temperature top_p stop stream stream_options n seed user store metadata logprobs top_logprobs logit_bias audio modalities
		frequency_penalty presence_penalty reasoning_effort verbosity service_tier prediction web_search_options
		prompt_cache_key prompt_cache_retention safety_identifier functions function_call random_seed`)
	if matches(reasoningModel, in.model) {
		in.without(body, "max_tokens", "temperature", "top_p", "stop")
	}
	if w.mistral(in) {
		in.without(body, "stream_options", "max_completion_tokens", "seed", "store", "user")
	}
	in.require(body.Get("stream").Bool() || !body.Get("stream_options").Exists(), "'stream_options' is only allowed when 'stream' is enabled.")
	in.require(body.Get("tools.#").Int() > 0 || !body.Get("tool_choice").Exists(), "'tool_choice' is only allowed when 'tools' are specified.")
	for _, f := range body.Get("tools.#.function").Array() {
		in.function(f, "")
	}
	in.outputFormat(body.Get("response_format.type").Str, body.Get("response_format.json_schema"), body.Get("messages"))
	last := ""
	for _, m := range body.Get("messages").Array() {
		role := m.Get("role").Str
		in.require(role != "user" || last != "tool" || !w.mistral(in), "Unexpected role 'user' after role 'tool'.")
		w.checkMessage(in, m)
		last = role
	}
	in.require(last != "", "'messages' must not be empty.")
}

func (chatWire) mistral(in *inspection) bool { return strings.HasPrefix(in.model, "mistral") }

func (w chatWire) checkMessage(in *inspection, m gjson.Result) {
	role, id := m.Get("role").Str, `^.{1,40}$`
	in.role(role, "system developer user assistant tool")
	if w.mistral(in) {
		id = `^[a-zA-Z0-9]{9}$`
		in.role(role, "system user assistant tool")
		in.only(m, "role content name tool_calls tool_call_id prefix")
	}
	for _, part := range m.Get("content.#.type").Array() {
		in.require(among(part.Str, "text refusal") || role == "user" && among(part.Str, "image_url file input_audio"),
			"Content of type '%s' is not allowed in a message with the role '%s'.", part.Str, role)
	}
	if role == "tool" {
		in.result(m.Get("tool_call_id").Str)
		return
	}
	in.settled()
	for _, c := range m.Get("tool_calls").Array() {
		in.call(c.Get("id").Str, id)
		in.require(c.Get("function.arguments").Type == gjson.String, "A tool call's 'arguments' must be a string.")
		in.require(!strings.HasPrefix(in.model, "deepseek") || !in.reasons || m.Get("reasoning_content").Exists(),
			"The 'reasoning_content' in the thinking mode must be passed back to the API.")
	}
}

func (in *inspection) function(f gjson.Result, namespace string) {
	in.tool(namespace+f.Get("name").Str, plainName)
	if schema := f.Get("parameters"); schema.IsObject() {
		if in.arguments(schema); f.Get("strict").Bool() {
			in.strictSchema(schema)
		}
	}
}

func (in *inspection) strictSchema(schema gjson.Result) {
	eachSchema(schema, func(s gjson.Result) {
		in.closed(s)
		in.require(len(s.Get("required").Array()) == len(s.Get("properties").Map()), "'required' must include every key in 'properties'.")
	})
}

func (in *inspection) outputFormat(kind string, format, prompt gjson.Result) {
	in.require(kind != "json_object" || strings.Contains(strings.ToLower(prompt.Raw), "json"),
		"The messages must contain the word 'json' to use 'json_object'.")
	if kind == "json_schema" {
		in.require(format.Get("name").Exists() && format.Get("schema.type").Str == "object", "An output format needs a name, and a schema of type 'object'.")
	}
	if format.Get("strict").Bool() {
		in.strictSchema(format.Get("schema"))
	}
}

func (w responsesWire) check(in *inspection, body gjson.Result) {
	in.only(body, `model input instructions tools tool_choice parallel_tool_calls text max_output_tokens max_tool_calls
		temperature top_p top_logprobs stream stream_options store include reasoning metadata client_metadata user background
		previous_response_id conversation prompt truncation service_tier context_management
		prompt_cache_key prompt_cache_retention safety_identifier`)
	if matches(reasoningModel, in.model) {
		in.without(body, "temperature", "top_p")
	} else if strings.HasPrefix(in.model, "gpt-4") {
		in.without(body, "reasoning.effort", "text.verbosity")
	}
	limit := body.Get("max_output_tokens")
	in.require(!limit.Exists() || limit.Int() >= 16, "'max_output_tokens' must be at least 16.")
	w.checkTools(in, body, "")
	input := body.Get("input")
	in.outputFormat(body.Get("text.format.type").Str, body.Get("text.format"), input)
	if body.Get("previous_response_id").Exists() || !input.IsArray() {
		return
	}
	for _, item := range input.Array() {
		w.checkItem(in, item)
		if kind, serial, _ := strings.Cut(item.Get("id").Str, "_sim"); in.reasons && kind != "rs" && serial != "" {
			serial, _, _ = strings.Cut(serial, "n")
			in.require(strings.Contains(input.Raw, `"rs_sim`+serial), "Item '%s' was provided without its required 'reasoning' item.", item.Get("id").Str)
		}
	}
}

func (w responsesWire) checkTools(in *inspection, holder gjson.Result, namespace string) {
	for _, t := range holder.Get("tools").Array() {
		switch t.Get("type").Str {
		case "namespace":
			w.checkTools(in, t, t.Get("name").Str+"-")
		case "function", "custom":
			in.function(t, namespace)
		}
	}
}

func (w responsesWire) checkItem(in *inspection, item gjson.Result) {
	switch item.Get("type").Str {
	case "message", "":
		role, kinds := item.Get("role").Str, "input_text input_image input_file"
		if in.role(role, "system developer user assistant"); role == "assistant" {
			kinds = "output_text refusal"
		}
		for _, part := range item.Get("content.#.type").Array() {
			in.require(among(part.Str, kinds), "Content of type '%s' is not allowed in a message with the role '%s'.", part.Str, role)
		}
	case "function_call", "custom_tool_call":
		in.call(item.Get("call_id").Str, `^.{1,64}$`)
	case "function_call_output", "custom_tool_call_output":
		in.result(item.Get("call_id").Str)
		in.require(item.Get("output").Exists(), "Missing required parameter: 'output'.")
	case "reasoning":
		in.require(item.Get("encrypted_content").Str == in.signature, "The encrypted content could not be verified.")
	case "additional_tools":
		w.checkTools(in, item, "")
	}
}
