package weirtest

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"
)

// skipSignature is what Gemini takes as the signature of another model's call.
const skipSignature = "skip_thought_signature_validator"

func (w geminiWire) check(in *inspection, body gjson.Result) {
	if inner := body.Get("request"); inner.IsObject() && in.model == "v1internal" {
		body = inner
	} else {
		in.only(body, "contents systemInstruction system_instruction tools toolConfig generationConfig safetySettings cachedContent")
	}
	config := body.Get("generationConfig")
	in.only(config, `maxOutputTokens temperature topP topK stopSequences candidateCount seed presencePenalty frequencyPenalty thinkingConfig
		responseMimeType responseSchema responseJsonSchema responseModalities responseLogprobs logprobs mediaResolution`)
	if strings.HasPrefix(in.model, "gemini-2") {
		in.without(config, "thinkingConfig.thinkingLevel")
	}
	w.checkSchema(in, config.Get("responseSchema"))
	for _, f := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		in.only(f, "name description parameters parametersJsonSchema response responseJsonSchema behavior")
		in.tool(f.Get("name").Str, `^[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}$`)
		w.checkSchema(in, f.Get("parameters"))
	}
	w.checkContents(in, body.Get("contents").Array())
}

func (geminiWire) checkSchema(in *inspection, schema gjson.Result) {
	eachSchema(schema, func(s gjson.Result) {
		in.only(s, `type format title description nullable enum items properties required anyOf propertyOrdering default example
			pattern minimum maximum minItems maxItems minLength maxLength minProperties maxProperties`)
	})
}

func (w geminiWire) checkContents(in *inspection, contents []gjson.Result) {
	in.require(len(contents) > 0, "contents is not specified.")
	unsigned, last := "", "model"
	for _, c := range contents {
		role, parts := cmp.Or(c.Get("role").Str, "user"), c.Get("parts")
		in.role(role, "user model")
		in.require(parts.Get("#").Int() > 0, "contents.parts must not be empty.")
		for _, part := range parts.Array() {
			w.checkPart(in, part)
		}
		if first := parts.Get("#(functionCall)"); first.Exists() && !first.Get("thoughtSignature").Exists() && (last != "model" || len(in.waiting) == 0) {
			unsigned = first.Get("functionCall.name").Str
		}
		results := parts.Get("#.functionResponse.name").Array()
		for _, name := range results {
			in.result(name.Str)
		}
		if role == "user" {
			in.settled()
		}
		if role == "user" && len(results) == 0 {
			unsigned = "" // only the current turn needs signatures
		}
		for _, name := range parts.Get("#.functionCall.name").Array() {
			in.call(name.Str, ".")
		}
		last = role
	}
	in.require(unsigned == "" || strings.HasPrefix(in.model, "gemini-2"), "Function call '%s' is missing a thought_signature.", unsigned)
}

func (geminiWire) checkPart(in *inspection, part gjson.Result) {
	in.only(part, "text thought thoughtSignature inlineData inline_data fileData functionCall functionResponse")
	if signature := part.Get("thoughtSignature"); signature.Exists() {
		decoded, _ := base64.StdEncoding.DecodeString(signature.Str) // what is not base64 is compared as it is
		in.require(signature.Str == in.signature || signature.Str == skipSignature || string(decoded) == skipSignature, "Corrupted thought signature.")
	}
	for _, path := range []string{"functionCall.args", "functionResponse.response"} {
		in.require(!part.Get(path).Exists() || part.Get(path).IsObject(), "%s must be an object.", path)
	}
}
