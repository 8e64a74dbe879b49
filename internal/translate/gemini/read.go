// Package gemini translates Google's generateContent.
package gemini

import (
	"cmp"
	"encoding/base64"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/schema"
)

// Codec reads and writes the format.
type Codec struct{}

// key returns the spelling that o uses for a member. Google's APIs take
// snake_case for any name in camelCase.
func key(o *rawjson.Object, camel string) string {
	if o.Has(camel) {
		return camel
	}
	snake := make([]byte, 0, 32)
	for _, c := range []byte(camel) {
		if unicode.IsUpper(rune(c)) {
			snake, c = append(snake, '_'), c-'A'+'a'
		}
		snake = append(snake, c)
	}
	if o.Has(string(snake)) {
		return string(snake)
	}
	return camel
}

func get(o *rawjson.Object, camel string) gjson.Result { return o.Get(key(o, camel)) }

func object(o *rawjson.Object, camel string) *rawjson.Object { return rawjson.Parse(get(o, camel).Raw) }

// list returns a member's elements. Google's APIs take one for a list of one.
func list(o *rawjson.Object, camel string) (all []*rawjson.Object) {
	for _, element := range get(o, camel).Array() {
		all = append(all, rawjson.Parse(element.Raw))
	}
	return all
}

type reader struct{ *neutral.Request }

// ReadRequest returns a request's neutral form.
func (Codec) ReadRequest(body *rawjson.Object) *neutral.Request {
	if body.Has("request") { // Code Assist's envelope
		body = object(body, "request")
	}
	r := reader{&neutral.Request{}}
	r.config(object(body, "generationConfig"))
	r.Say(neutral.System, neutral.Part{Text: get(body, "systemInstruction").Str})
	r.content(neutral.System, object(body, "systemInstruction"))
	for _, c := range list(body, "contents") {
		if c.Get("role").Str == "model" {
			r.content(neutral.Model, c)
		} else {
			r.content(neutral.User, c)
		}
	}
	for _, t := range list(body, "tools") {
		r.tools(t)
	}
	r.choice(object(object(body, "toolConfig"), "functionCallingConfig"))
	if get(body, "cachedContent").Str != "" {
		r.Refer(cachedContent)
	}
	return r.Request
}

const cachedContent = "cached content"

func (r reader) config(c *rawjson.Object) {
	r.MaxOutput = rawjson.Count(get(c, "maxOutputTokens"))
	r.Temperature, r.TopP = rawjson.Float(c.Get("temperature")), rawjson.Float(get(c, "topP"))
	r.Stop = rawjson.Strings(get(c, "stopSequences"))
	switch kind := get(c, "responseMimeType").Str; kind {
	case "", "text/plain":
	case "application/json":
		r.Output = &neutral.Output{Schema: schemaIn(c, "responseJsonSchema", "responseSchema")}
	default:
		r.Refuse("output of type %.40q", kind)
	}
	for _, modality := range rawjson.Strings(get(c, "responseModalities")) {
		if !strings.EqualFold(modality, "text") {
			r.Refuse("output of type %.40q", modality)
		}
	}
	if get(c, "candidateCount").Num > 1 {
		r.Refuse("a request for several answers")
	}
	if get(c, "responseLogprobs").Bool() {
		r.Refuse("a request for log probabilities")
	}
}

// schemaIn converts either kind, as Gemini CLI puts Google's in the standard's place.
func schemaIn(o *rawjson.Object, standard, own string) string {
	return schema.FromGemini(cmp.Or(rawjson.ObjectText(get(o, standard)), rawjson.ObjectText(get(o, own))))
}

func (r reader) content(role neutral.Role, c *rawjson.Object) {
	var parts []neutral.Part
	for _, p := range list(c, "parts") {
		if call := object(p, "functionCall"); !call.Empty() {
			r.Call(neutral.Call{ID: call.Get("id").Str, Tool: neutral.Name{Name: call.Get("name").Str}, Arguments: rawjson.ObjectText(call.Get("args"))})
		} else if response := object(p, "functionResponse"); !response.Empty() {
			r.Resolve(response.Get("id").Str, response.Get("name").Str, r.result(response))
		} else if n := len(parts); role == neutral.Model && n > 0 && p.Has("text") {
			parts[n-1].Text += r.part(p).Text // the pieces of a stream, kept as they came
		} else {
			parts = append(parts, r.part(p))
		}
	}
	if n := len(r.Turns); role == neutral.Model && n > 0 && r.Turns[n-1].Role == neutral.Model && len(parts) > 0 {
		// Google's SDKs keep each chunk of a stream as a turn of its own.
		if last := &r.Turns[n-1]; len(last.Calls) == 0 && parts[0].Media == nil {
			last.Parts[len(last.Parts)-1].Text += parts[0].Text
			parts = parts[1:]
		}
	}
	r.Say(role, parts...)
}

func (r reader) result(response *rawjson.Object) neutral.Result {
	value := response.Get("response")
	result := neutral.Result{Parts: []neutral.Part{{Text: value.Raw}}}
	if members := value.Map(); len(members) == 1 {
		if only, ok := members["output"]; ok {
			result.Parts[0].Text = only.String()
		} else if only, ok := members["error"]; ok {
			result.Parts[0].Text, result.Failed = only.String(), true
		}
	}
	for _, p := range list(response, "parts") {
		result.Parts = append(result.Parts, r.part(p))
	}
	return result
}

func (r reader) part(p *rawjson.Object) neutral.Part {
	inline, file := object(p, "inlineData"), object(p, "fileData")
	switch {
	case p.Get("thought").Bool():
	case !inline.Empty():
		return inlineData(get(inline, "mimeType").Str, inline.Get("data").Str)
	case !file.Empty():
		uri := get(file, "fileUri").Str
		if !strings.HasPrefix(uri, "http") || strings.Contains(uri, "generativelanguage.googleapis.com/") {
			r.Refer("an uploaded file")
		}
		return neutral.Part{Media: &neutral.Media{Type: get(file, "mimeType").Str, URL: uri}}
	case p.Has("text"):
		return neutral.Part{Text: p.Get("text").Str}
	default:
		if p.Delete("thought", key(p, "thoughtSignature")); !p.Empty() {
			r.Refuse("content that is not text, an attachment or a function's")
		}
	}
	return neutral.Part{}
}

func inlineData(kind, data string) neutral.Part {
	if strings.ContainsAny(data, "-_") { // the Python SDK's alphabet
		data = strings.NewReplacer("-", "+", "_", "/").Replace(data)
	}
	if strings.HasPrefix(kind, "text/") {
		if text, err := base64.StdEncoding.DecodeString(data); err == nil {
			return neutral.Part{Text: string(text)}
		}
	}
	return neutral.Part{Media: &neutral.Media{Type: kind, Data: data}}
}

func (r reader) tools(t *rawjson.Object) {
	for _, f := range list(t, "functionDeclarations") {
		r.Offer(neutral.Tool{
			Name:        neutral.Name{Name: f.Get("name").Str},
			Description: f.Get("description").Str,
			Schema:      schemaIn(f, "parametersJsonSchema", "parameters"),
		})
	}
	t.Delete(key(t, "functionDeclarations"))
	for _, name := range []string{"googleSearch", "urlContext"} {
		if t.Has(key(t, name)) {
			r.Extras = append(r.Extras, name)
			t.Delete(key(t, name))
		}
	}
	if !t.Empty() {
		r.Refuse("the provider's own tool %.40q", gjson.Get(t.String(), "@keys.0").Str)
	}
}

func (r reader) choice(c *rawjson.Object) {
	switch strings.ToUpper(c.Get("mode").Str) {
	case "NONE":
		r.Choice.Mode = neutral.None
	case "ANY":
		r.Choice.Mode = neutral.Required
	}
	for _, name := range rawjson.Strings(get(c, "allowedFunctionNames")) {
		r.Choice.Only = append(r.Choice.Only, neutral.Name{Name: name})
	}
}
