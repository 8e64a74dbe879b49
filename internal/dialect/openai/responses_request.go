package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// responsesReader builds the neutral form of a Responses request.
type responsesReader struct{ *neutral.Request }

// ReadRequest implements neutral.Codec.
func (responsesCodec) ReadRequest(body *rawjson.Object) *neutral.Request {
	r := responsesReader{&neutral.Request{
		MaxOutput:   rawjson.Count(body.Get("max_output_tokens")),
		Temperature: rawjson.Float(body.Get("temperature")),
		TopP:        rawjson.Float(body.Get("top_p")),
	}}
	r.tools(body.Get("tools"), toolNamespace{})
	r.AddMessage(neutral.System, neutral.Part{Text: body.Get("instructions").Str})
	r.AddMessage(neutral.User, neutral.Part{Text: body.Get("input").Str})
	for item := range rawjson.Elements(body.Get("input")) {
		r.item(item)
	}
	r.choice(body.Get("tool_choice"))
	r.Choice.Serial = body.Get("parallel_tool_calls").Type == gjson.False
	if format := body.Get("text").Get("format"); strings.HasPrefix(format.Get("type").Str, "json_") {
		r.Output = outputIn(format)
	}
	for _, key := range []string{"previous_response_id", "conversation", "prompt"} {
		if rawjson.NonEmpty(body.Get(key)) {
			r.MarkStored(key)
		}
	}
	if body.Get("background").Bool() {
		r.MarkStored("a background response")
	}
	if strings.Contains(body.Get("include").Raw, "logprobs") {
		r.MarkUnsupported("a request for log probabilities")
	}
	return r.Request
}

func nameOf(o *rawjson.Object) neutral.ToolName {
	return neutral.ToolName{Namespace: o.Get("namespace").Str, Name: o.Get("name").Str}
}

func (r responsesReader) item(item *rawjson.Object) {
	id := item.Get("call_id").Str
	switch kind := item.Type(); kind {
	case "message", "":
		r.message(item)
	case "function_call":
		r.AddCall(neutral.ToolCall{ID: id, Tool: nameOf(item), Arguments: item.Get("arguments").Str})
	case "custom_tool_call":
		r.AddCall(neutral.ToolCall{ID: id, Tool: nameOf(item), Arguments: item.Get("input").Str, Freeform: true})
	case "function_call_output", "custom_tool_call_output":
		r.AddResult(id, "", neutral.Result{Parts: r.parts(item.Get("output"))})
	case "tool_search_output":
		r.tools(item.Get("tools"), toolNamespace{})
	case "additional_tools":
		r.tools(item.Get("tools"), toolNamespace{})
		if r.Prefilled() { // The answer before it is over, and is not one to continue.
			r.AddMessage(neutral.System, neutral.Part{Text: "More tools are available now."})
		}
	case "reasoning", "configuration_update",
		// These hold no search results. What the model wrote about them follows as text.
		"web_search_call", "tool_search_call":
	case "item_reference":
		r.MarkStored("a stored item")
	case "compaction":
		r.MarkStored("a compacted conversation")
	default:
		r.MarkUnsupported("an item of type %.40q", kind)
	}
}

func (r responsesReader) message(m *rawjson.Object) {
	switch role, parts := m.Get("role").Str, r.parts(m.Get("content")); {
	case role == "user":
		r.AddMessage(neutral.User, parts...)
	case role == "assistant":
		r.AddMessage(neutral.Model, parts...)
	case role == "system", role == "developer":
		r.AddMessage(neutral.System, parts...)
	case role == "" && m.Has("id"):
		r.MarkStored("a stored item")
	default:
		r.MarkUnsupported("a message with the role %.40q", role)
	}
}

func (r responsesReader) parts(content gjson.Result) []neutral.Part {
	parts := []neutral.Part{{Text: content.Str}}
	for p := range rawjson.Elements(content) {
		switch kind := p.Type(); {
		case p.Has("file_id"):
			r.MarkStored("an uploaded file")
		case kind == "input_text", kind == "output_text", kind == "refusal":
			parts = append(parts, neutral.Part{Text: cmp.Or(p.Get("text").Str, p.Get("refusal").Str)})
		case kind == "input_image":
			parts = append(parts, neutral.Link(p.Get("image_url").Str, neutral.AnyImage))
		case kind == "input_file" && p.Has("file_url"):
			parts = append(parts, neutral.Link(p.Get("file_url").Str, neutral.PDF).Named(p.Get("filename").Str))
		case kind == "input_file":
			parts = append(parts, neutral.File(p.Get("filename").Str, p.Get("file_data").Str))
		default:
			r.MarkUnsupported("content of type %.40q", kind)
		}
	}
	return parts
}

// toolNamespace is a named group of tools.
type toolNamespace struct{ name, description string }

func (r responsesReader) tools(list gjson.Result, in toolNamespace) {
	for t := range rawjson.Elements(list) {
		name, description := t.Get("name").Str, t.Get("description").Str
		switch kind := t.Type(); {
		case kind == "namespace" && in.name == "" && name != "":
			r.tools(t.Get("tools"), toolNamespace{name, description})
		case kind == "function", kind == "custom":
			if grammar := t.Get("format"); grammar.Get("definition").Exists() {
				description += "\n\nThe input must match this " + grammar.Get("syntax").Str + " grammar:\n" + grammar.Get("definition").Str
			}
			r.AddTool(neutral.Tool{
				ToolName:    neutral.ToolName{Namespace: in.name, Name: name},
				Description: strings.TrimSpace(in.description + "\n\n" + description),
				Schema:      rawjson.ObjectText(t.Get("parameters")),
				Strict:      t.Get("strict").Bool(),
				Freeform:    kind == "custom",
			})
		case strings.HasPrefix(kind, "web_search"), kind == "image_generation", kind == "tool_search":
			r.ProviderTools = append(r.ProviderTools, kind) // Codex offers these whatever its task
		default:
			r.MarkUnsupported("the provider's own tool %.40q", kind)
		}
	}
}

func (r responsesReader) choice(choice gjson.Result) {
	named := rawjson.Parse(choice.Raw)
	switch mode := cmp.Or(choice.Str, named.Get("mode").Str, named.Type()); mode {
	case "", "auto":
	case "none":
		r.Choice.Mode = neutral.None
	case "required":
		r.Choice.Mode = neutral.Required
	case "function", "custom":
		r.Choice.Mode, r.Choice.Only = neutral.Required, []neutral.ToolName{nameOf(named)}
	default:
		r.MarkUnsupported("the provider's own tool %.40q", mode)
	}
	for t := range rawjson.Elements(named.Get("tools")) {
		r.Choice.Only = append(r.Choice.Only, nameOf(t))
	}
}

type responsesRequest struct {
	Model             string          `json:"model"`
	Instructions      string          `json:"instructions,omitempty"`
	Input             []responsesItem `json:"input"`
	Tools             []responsesTool `json:"tools,omitempty"`
	ToolChoice        string          `json:"tool_choice,omitempty"`
	ParallelToolCalls *bool           `json:"parallel_tool_calls,omitempty"`
	MaxOutputTokens   int             `json:"max_output_tokens,omitempty"`
	Temperature       *float64        `json:"temperature,omitempty"`
	TopP              *float64        `json:"top_p,omitempty"`
	Stream            bool            `json:"stream,omitempty"`
	Store             bool            `json:"store"` // always written, because the default is true
	Text              struct {
		Format responsesOutputFormat `json:"format"`
	} `json:"text,omitzero"`
}

type responsesOutputFormat struct {
	Type        string          `json:"type"`
	Name        string          `json:"name,omitempty"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema,omitempty"`
	Strict      *bool           `json:"strict,omitempty"`
}

// responsesItem is a piece of a conversation, in a request or an answer.
type responsesItem struct {
	ID      string          `json:"id,omitempty"`
	Type    string          `json:"type"`
	Status  string          `json:"status,omitempty"`
	Role    string          `json:"role,omitempty"`
	Content []responsesPart `json:"content,omitzero"`

	CallID    string  `json:"call_id,omitempty"`
	Name      string  `json:"name,omitempty"`
	Namespace string  `json:"namespace,omitempty"`
	Arguments *string `json:"arguments,omitempty"`
	Input     *string `json:"input,omitempty"`
	// Output is a string or a []part.
	Output any `json:"output,omitempty"`
}

type responsesPart struct {
	Type        string     `json:"type"`
	Text        *string    `json:"text,omitempty"`
	Annotations []struct{} `json:"annotations,omitzero"`
	ImageURL    string     `json:"image_url,omitempty"`
	Detail      string     `json:"detail,omitempty"`
	Filename    string     `json:"filename,omitempty"`
	FileData    string     `json:"file_data,omitempty"`
	FileURL     string     `json:"file_url,omitempty"`
}

type responsesTool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"` // always written, because the default is true
}

// minOutputTokens is the lowest max_output_tokens that OpenAI takes.
const minOutputTokens = 16

// WriteRequest implements neutral.Codec.
func (responsesCodec) WriteRequest(r *neutral.Request, p neutral.Profile) ([]byte, error) {
	if len(r.Stop) > 0 {
		return nil, neutral.Unsupportedf("stop sequences")
	}
	out := responsesRequest{Model: p.Model, Instructions: r.Instructions(), Input: responsesConversation(r), Temperature: r.Temperature, TopP: r.TopP, Stream: r.Stream}
	if r.MaxOutput > 0 {
		out.MaxOutputTokens = max(r.MaxOutput, minOutputTokens)
	}
	out.setTools(r)
	switch {
	case r.Output == nil:
	case r.Output.Schema == "":
		// JSON mode requires the word JSON in the input, and does not look in the
		// instructions, so they move there.
		out.Input = append([]responsesItem{{Type: "message", Role: "developer", Content: responsesParts([]neutral.Part{{Text: out.Instructions}})}}, out.Input...)
		out.Text.Format.Type, out.Instructions = "json_object", ""
	case neutral.IsObjectSchema(r.Output.Schema):
		out.Text.Format = responsesOutputFormat{
			"json_schema", outputName(r.Output), r.Output.Description, json.RawMessage(r.Output.Schema), new(neutral.IsStrictSchema(r.Output.Schema)),
		}
	default:
		return nil, neutral.Unsupportedf("an output schema that is not an object")
	}
	return rawjson.MarshalRequest(&out, "input", &out.Input, r.Size)
}

func (out *responsesRequest) setTools(r *neutral.Request) {
	if len(r.Tools) == 0 {
		return
	}
	for _, t := range r.Tools {
		out.Tools = append(out.Tools, responsesTool{"function", t.Name, t.Description, json.RawMessage(t.Schema), t.Strict})
	}
	out.ToolChoice = [...]string{neutral.Auto: "auto", neutral.None: "none", neutral.Required: "required"}[r.Choice.Mode]
	out.ParallelToolCalls = new(!r.Choice.Serial)
}

func responsesConversation(r *neutral.Request) (all []responsesItem) {
	for _, t := range r.Turns {
		switch {
		case t.Role == neutral.User:
			all = append(all, responsesItem{Type: "message", Role: "user", Content: responsesParts(t.Parts)})
		case len(t.Parts) > 0:
			all = append(all, responsesItem{Type: "message", Role: "assistant", Content: []responsesPart{outputText(neutral.Text(t.Parts))}})
		}
		for _, c := range t.Calls {
			all = append(all, responsesItem{Type: "function_call", CallID: c.ID, Name: c.Tool.Name, Arguments: &c.Arguments})
		}
		for _, c := range t.Calls {
			result := responsesItem{Type: "function_call_output", CallID: c.ID, Output: neutral.Text(c.Result.WithErrorPrefix())}
			if neutral.HasMedia(c.Result.Parts) {
				result.Output = responsesParts(c.Result.WithErrorPrefix())
			}
			all = append(all, result)
		}
	}
	return all
}

func outputText(text string) responsesPart {
	return responsesPart{Type: "output_text", Text: &text, Annotations: []struct{}{}}
}

func responsesParts(from []neutral.Part) (all []responsesPart) {
	for _, p := range from {
		switch m := p.Media; {
		case m == nil:
			all = append(all, responsesPart{Type: "input_text", Text: &p.Text})
		case m.IsImage():
			all = append(all, responsesPart{Type: "input_image", ImageURL: m.Address(), Detail: "auto"})
		case m.URL != "":
			all = append(all, responsesPart{Type: "input_file", FileURL: m.URL})
		default:
			all = append(all, responsesPart{Type: "input_file", Filename: fileName(m), FileData: m.Address()})
		}
	}
	return all
}
