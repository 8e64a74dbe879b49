package gemini

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// reader builds the neutral form of a request.
type reader struct{ *neutral.Request }

// ReadRequest implements neutral.Codec.
func (codec) ReadRequest(body *rawjson.Object) *neutral.Request {
	if inEnvelope(body) {
		body = object(body, "request")
	}
	r := reader{&neutral.Request{}}
	r.config(object(body, "generationConfig"))
	r.AddMessage(neutral.System, neutral.Part{Text: get(body, "systemInstruction").Str})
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
		r.MarkStored(cachedContent)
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
		r.MarkUnsupported("output of type %.40q", kind)
	}
	for _, modality := range rawjson.Strings(get(c, "responseModalities")) {
		if !strings.EqualFold(modality, "text") {
			r.MarkUnsupported("output of type %.40q", modality)
		}
	}
	if get(c, "candidateCount").Num > 1 {
		r.MarkUnsupported("a request for several answers")
	}
	if get(c, "responseLogprobs").Bool() {
		r.MarkUnsupported("a request for log probabilities")
	}
}

// schemaIn returns the schema under either key: the one for JSON Schema, or the
// one for Gemini's own kind. It converts both, because Gemini CLI puts Gemini's
// kind under the key for JSON Schema.
func schemaIn(o *rawjson.Object, standard, own string) string {
	return toJSONSchema(cmp.Or(rawjson.ObjectText(get(o, standard)), rawjson.ObjectText(get(o, own))))
}

func (r reader) content(role neutral.Role, c *rawjson.Object) {
	var parts []neutral.Part
	for _, p := range list(c, "parts") {
		if call := object(p, "functionCall"); !call.Empty() {
			r.AddCall(neutral.ToolCall{ID: call.Get("id").Str, Tool: neutral.ToolName{Name: call.Get("name").Str}, Arguments: rawjson.ObjectText(call.Get("args"))})
		} else if response := object(p, "functionResponse"); !response.Empty() {
			r.AddResult(response.Get("id").Str, response.Get("name").Str, r.result(response))
		} else if n := len(parts); role == neutral.Model && n > 0 && p.Has("text") {
			parts[n-1].Text += r.part(p).Text // pieces of a streamed answer, so nothing goes between them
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
	r.AddMessage(role, parts...)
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
			r.MarkStored("an uploaded file")
		}
		return neutral.Part{Media: &neutral.Media{Type: get(file, "mimeType").Str, URL: uri}}
	case p.Has("text"):
		return neutral.Part{Text: p.Get("text").Str}
	default:
		if p.Delete("thought", key(p, "thoughtSignature")); !p.Empty() {
			r.MarkUnsupported("content that is not text, an attachment or a function's")
		}
	}
	return neutral.Part{}
}

func inlineData(kind, data string) neutral.Part {
	if strings.ContainsAny(data, "-_") { // the Python SDK sends URL-safe base64
		data = strings.NewReplacer("-", "+", "_", "/").Replace(data)
	}
	return neutral.Inline(kind, data)
}

func (r reader) tools(t *rawjson.Object) {
	for _, f := range list(t, "functionDeclarations") {
		r.AddTool(neutral.Tool{
			ToolName:    neutral.ToolName{Name: f.Get("name").Str},
			Description: f.Get("description").Str,
			Schema:      schemaIn(f, "parametersJsonSchema", "parameters"),
		})
	}
	t.Delete(key(t, "functionDeclarations"))
	for _, name := range []string{"googleSearch", "urlContext"} {
		if t.Has(key(t, name)) {
			r.ProviderTools = append(r.ProviderTools, name)
			t.Delete(key(t, name))
		}
	}
	if !t.Empty() {
		r.MarkUnsupported("the provider's own tool %.40q", gjson.Get(t.String(), "@keys.0").Str)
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
		r.Choice.Only = append(r.Choice.Only, neutral.ToolName{Name: name})
	}
}

type request struct {
	SystemInstruction *content  `json:"systemInstruction,omitempty"`
	Contents          []content `json:"contents"`
	Tools             []toolSet `json:"tools,omitempty"`
	ToolConfig        struct {
		Calling struct {
			Mode string `json:"mode"`
		} `json:"functionCallingConfig"`
	} `json:"toolConfig,omitzero"`
	Config config `json:"generationConfig,omitzero"`
}

type config struct {
	MaxOutputTokens int             `json:"maxOutputTokens,omitempty"`
	Temperature     *float64        `json:"temperature,omitempty"`
	TopP            *float64        `json:"topP,omitempty"`
	StopSequences   []string        `json:"stopSequences,omitempty"`
	MIMEType        string          `json:"responseMimeType,omitempty"`
	Schema          json.RawMessage `json:"responseJsonSchema,omitempty"`
}

type content struct {
	Role  string `json:"role,omitempty"`
	Parts []part `json:"parts"`
}

type part struct {
	Text      *string           `json:"text,omitempty"`
	Inline    *blob             `json:"inlineData,omitempty"`
	File      *blob             `json:"fileData,omitempty"`
	Call      *functionCall     `json:"functionCall,omitempty"`
	Response  *functionResponse `json:"functionResponse,omitempty"`
	Signature string            `json:"thoughtSignature,omitempty"`
}

type blob struct {
	Type string `json:"mimeType"`
	Data string `json:"data,omitempty"`
	URI  string `json:"fileUri,omitempty"`
}

// functionCall has no id, because Vertex refuses one. Results are matched to calls
// by their order.
type functionCall struct {
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

type functionResponse struct {
	Name     string `json:"name"`
	Response struct {
		Output *string `json:"output,omitempty"`
		Error  *string `json:"error,omitempty"`
	} `json:"response"`
}

type toolSet struct {
	Functions []function `json:"functionDeclarations"`
}

type function struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Schema does not use the key "parameters", under which Gemini refuses much of
	// JSON Schema.
	Schema json.RawMessage `json:"parametersJsonSchema"`
}

// maxStops is the most stop sequences that Gemini takes.
const maxStops = 5

// WriteRequest implements neutral.Codec.
func (codec) WriteRequest(r *neutral.Request, p neutral.Profile) ([]byte, error) {
	if err := checkSupported(r, p); err != nil {
		return nil, err
	}
	out := request{
		Contents: conversation(r),
		Config:   config{MaxOutputTokens: r.MaxOutput, Temperature: r.Temperature, TopP: r.TopP, StopSequences: r.Stop},
	}
	if len(r.System) > 0 {
		out.SystemInstruction = &content{Parts: []part{{Text: new(r.Instructions())}}}
	}
	if len(r.Tools) > 0 {
		out.Tools = make([]toolSet, 1)
		for _, t := range r.Tools {
			out.Tools[0].Functions = append(out.Tools[0].Functions, function{t.Name, t.Description, json.RawMessage(t.Schema)})
		}
		out.ToolConfig.Calling.Mode = [...]string{neutral.None: "NONE", neutral.Required: "ANY"}[r.Choice.Mode]
	}
	if r.Output != nil {
		out.Config.MIMEType, out.Config.Schema = "application/json", json.RawMessage(r.Output.DescribedSchema())
	}
	return rawjson.MarshalRequest(&out, "contents", &out.Contents, r.Size)
}

func checkSupported(r *neutral.Request, p neutral.Profile) error {
	if len(r.Stop) > maxStops {
		return neutral.Unsupportedf("more than %d stop sequences", maxStops)
	}
	if r.Output != nil && len(r.Tools) > 0 && p.GeminiBefore(300) {
		return neutral.Unsupportedf("JSON output beside tools")
	}
	for m := range r.Media {
		if m.Type == neutral.AnyImage {
			return neutral.Unsupportedf("a link to an image of unknown type")
		}
	}
	return nil
}

func conversation(r *neutral.Request) (all []content) {
	for _, t := range r.Turns {
		if t.Role == neutral.User {
			all = append(all, content{"user", parts(t.Parts)})
			continue
		}
		said := parts(t.Parts)
		var results, attached []part
		for _, c := range t.Calls {
			said = append(said, callPart(c, neutral.PlaceholderSignature))
			results = append(results, resultPart(c))
			for _, p := range c.Result.Parts {
				if p.Media != nil {
					attached = append(attached, mediaPart(p.Media))
				}
			}
		}
		if all = append(all, content{"model", said}); len(results) > 0 {
			all = append(all, content{"user", append(results, attached...)})
		}
	}
	return all
}

func callPart(c *neutral.ToolCall, signature string) part {
	return part{Call: &functionCall{c.Tool.Name, json.RawMessage(c.Arguments)}, Signature: signature}
}

func resultPart(c *neutral.ToolCall) part {
	response, text := &functionResponse{Name: c.Tool.Name}, neutral.Text(c.Result.Parts)
	if c.Result.Failed {
		response.Response.Error = &text
	} else {
		response.Response.Output = &text
	}
	return part{Response: response}
}

func mediaPart(m *neutral.Media) part {
	if m.URL != "" {
		return part{File: &blob{Type: m.Type, URI: m.URL}}
	}
	return part{Inline: &blob{Type: m.Type, Data: m.Data}}
}

func parts(from []neutral.Part) (all []part) {
	for _, p := range from {
		if p.Media != nil {
			if p.Media.Name != "" { // The format has no place for it.
				all = append(all, part{Text: new(p.Media.Name + ":")})
			}
			all = append(all, mediaPart(p.Media))
		} else {
			all = append(all, part{Text: &p.Text})
		}
	}
	return all
}
