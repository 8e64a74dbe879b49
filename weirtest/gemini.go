package weirtest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// geminiWire is Google's generateContent. It streams as ?alt=sse does.
type geminiWire struct{ googleErrors }

func (geminiWire) read(req *Request, body gjson.Result) {
	model, method, _ := strings.Cut(path.Base(req.URL.Path), ":")
	req.Model, req.Stream = model, method == "streamGenerateContent"
	req.MaxTokens = int(body.Get("generationConfig.maxOutputTokens").Int())
	for _, f := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		schema := cmp.Or(f.Get("parametersJsonSchema").Raw, f.Get("parameters").Raw)
		req.Tools = append(req.Tools, Tool{Name: f.Get("name").Str, Schema: schema})
	}
	for _, turn := range body.Get("contents").Array() {
		req.notePrompt(cmp.Or(turn.Get("role").Str, "user"), turn.Get("parts"))
		for _, result := range turn.Get("parts.#.functionResponse.response").Array() {
			req.ToolResults = append(req.ToolResults, cmp.Or(result.Get("output").Str, result.Raw))
		}
	}
}

func (w geminiWire) whole(r *reply) string {
	return w.response(r, w.parts(r, []string{r.text}), `"finishReason":"STOP",`)
}

// stream has no closing event: the last part carries the reason for finishing.
func (w geminiWire) stream(r *reply) (events []event) {
	parts := w.parts(r, deltas(r.text))
	for i := range parts {
		finish := ""
		if i == len(parts)-1 {
			finish = `"finishReason":"STOP",`
		}
		events = append(events, event{"data: " + w.response(r, parts[i:i+1], finish) + "\r\n\r\n", true})
	}
	return events
}

func (w geminiWire) streamFailure(*reply) string {
	return "data: " + w.failure(problem{status: http.StatusServiceUnavailable}) + "\r\n\r\n"
}

func (geminiWire) parts(r *reply, texts []string) (parts []string) {
	if r.reasons {
		parts = append(parts, `{"thought":true,"text":`+quote(thought)+"}")
	}
	for _, text := range texts {
		if text != "" {
			parts = append(parts, `{"text":`+quote(text)+"}")
		}
	}
	for i, c := range r.calls {
		signature := ""
		if i == 0 {
			signature = `,"thoughtSignature":` + quote(r.signature)
		}
		parts = append(parts, fmt.Sprintf(`{"functionCall":{"name":%s,"args":%s}%s}`, quote(c.Name), oneLine(c.arguments), signature))
	}
	if len(parts) == 0 {
		return []string{`{"text":""}`}
	}
	return parts
}

func (geminiWire) response(r *reply, parts []string, finish string) string {
	u := r.usage
	return fmt.Sprintf(`{"candidates":[{"content":{"parts":%s,"role":"model"},%s"index":0}],"usageMetadata":{"promptTokenCount":%d,`+
		`"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"totalTokenCount":%d},"modelVersion":%s,"responseId":"%s"}`,
		list(parts), finish, u.Input, u.Cached, u.Output, u.Input+u.Output, quote(r.req.Model), r.id)
}

// googleErrors words errors as the Gemini API does.
type googleErrors struct{}

func (e googleErrors) failure(p problem) string {
	switch p.cause {
	case noCredit:
		p.message = "Your prepayment credits are depleted."
	case overflow:
		p.message = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
	case general:
	}
	var details []string
	if p.limit != nil && !p.limit.Silent {
		p.message = "You exceeded your current quota, please check your plan and billing details."
		details = append(details, e.quotaFailure(*p.limit))
	}
	if p.hint&InBody != 0 { // Google rounds this one down
		details = append(details, fmt.Sprintf(`{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"%ds"}`, p.wait/time.Second))
	}
	return fmt.Sprintf(`{"error":{"code":%d,"message":%s,"status":"%s","details":%s}}`,
		p.status, quote(p.text("Please retry in %s.")), e.kind(p.status), list(details))
}

func (googleErrors) quotaFailure(l Limit) string {
	id, metric := "GenerateRequests", "generate_requests"
	if l.Unit.isTokens() {
		id, metric = "GenerateContentInputTokens", "generate_content_input_token_count"
	}
	period, n := "Minute", l.perMinute()
	if l.Per >= 24*time.Hour {
		period, n = "Day", l.N
	}
	return fmt.Sprintf(`{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaMetric":`+
		`"generativelanguage.googleapis.com/%s_per_%s","quotaId":"%sPerModelPer%s","quotaValue":"%d"}]}`,
		metric, strings.ToLower(period), id, period, n)
}

func (googleErrors) kind(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "UNAUTHENTICATED"
	case http.StatusForbidden:
		return "PERMISSION_DENIED"
	case http.StatusNotFound:
		return "NOT_FOUND"
	case http.StatusPaymentRequired, http.StatusTooManyRequests:
		return "RESOURCE_EXHAUSTED"
	case http.StatusServiceUnavailable, statusOverloaded:
		return "UNAVAILABLE"
	case http.StatusGatewayTimeout:
		return "DEADLINE_EXCEEDED"
	}
	if status >= http.StatusInternalServerError {
		return "INTERNAL"
	}
	return "INVALID_ARGUMENT"
}

// skipSignature is what Gemini takes as the signature of another model's call.
const skipSignature = "skip_thought_signature_validator"

func (w geminiWire) check(v *validator, body gjson.Result) {
	if inner := body.Get("request"); inner.IsObject() && v.model == "v1internal" {
		body = inner
	} else {
		v.only(body, "contents systemInstruction system_instruction tools toolConfig generationConfig safetySettings cachedContent")
	}
	config := body.Get("generationConfig")
	v.only(config, `maxOutputTokens temperature topP topK stopSequences candidateCount seed presencePenalty frequencyPenalty thinkingConfig
		responseMimeType responseSchema responseJsonSchema responseModalities responseLogprobs logprobs mediaResolution`)
	if strings.HasPrefix(v.model, "gemini-2") {
		v.without(config, "thinkingConfig.thinkingLevel")
	}
	w.checkSchema(v, config.Get("responseSchema"))
	for _, f := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		v.only(f, "name description parameters parametersJsonSchema response responseJsonSchema behavior")
		v.tool(f.Get("name").Str, `^[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}$`)
		w.checkSchema(v, f.Get("parameters"))
	}
	w.checkContents(v, body.Get("contents").Array())
}

func (geminiWire) checkSchema(v *validator, schema gjson.Result) {
	eachSchema(schema, func(s gjson.Result) {
		v.only(s, `type format title description nullable enum items properties required anyOf propertyOrdering default example
			pattern minimum maximum minItems maxItems minLength maxLength minProperties maxProperties`)
	})
}

func (w geminiWire) checkContents(v *validator, contents []gjson.Result) {
	v.require(len(contents) > 0, "contents is not specified.")
	unsigned, last := "", "model"
	for _, c := range contents {
		role, parts := cmp.Or(c.Get("role").Str, "user"), c.Get("parts")
		v.role(role, "user model")
		v.require(parts.Get("#").Int() > 0, "contents.parts must not be empty.")
		for _, part := range parts.Array() {
			w.checkPart(v, part)
		}
		if first := parts.Get("#(functionCall)"); first.Exists() && !first.Get("thoughtSignature").Exists() && (last != "model" || len(v.pending) == 0) {
			unsigned = first.Get("functionCall.name").Str
		}
		results := parts.Get("#.functionResponse.name").Array()
		for _, name := range results {
			v.result(name.Str)
		}
		if role == "user" {
			v.requireNoPending()
		}
		if role == "user" && len(results) == 0 {
			unsigned = "" // only the current turn needs signatures
		}
		for _, name := range parts.Get("#.functionCall.name").Array() {
			v.call(name.Str, ".")
		}
		last = role
	}
	v.require(unsigned == "" || strings.HasPrefix(v.model, "gemini-2"), "Function call '%s' is missing a thought_signature.", unsigned)
}

func (geminiWire) checkPart(v *validator, part gjson.Result) {
	v.only(part, "text thought thoughtSignature inlineData inline_data fileData functionCall functionResponse")
	if signature := part.Get("thoughtSignature"); signature.Exists() {
		decoded, _ := base64.StdEncoding.DecodeString(signature.Str) // what is not base64 is compared as it is
		v.require(signature.Str == v.signature || signature.Str == skipSignature || string(decoded) == skipSignature, "Corrupted thought signature.")
	}
	for _, path := range []string{"functionCall.args", "functionResponse.response"} {
		v.require(!part.Get(path).Exists() || part.Get(path).IsObject(), "%s must be an object.", path)
	}
}
