package bedrock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// ReadRequest implements neutral.Codec.
func (converseCodec) ReadRequest(body *rawjson.Object) *neutral.Request {
	config := body.Get("inferenceConfig")
	r := reader{&neutral.Request{
		MaxOutput:   rawjson.Count(config.Get("maxTokens")),
		Temperature: rawjson.Float(config.Get("temperature")),
		TopP:        rawjson.Float(config.Get("topP")),
		Stop:        rawjson.Strings(config.Get("stopSequences")),
	}}
	r.AddMessage(neutral.System, r.parts(body.Get("system"))...)
	for m := range rawjson.Elements(body.Get("messages")) {
		role := neutral.User
		if m.Get("role").Str == "assistant" {
			role = neutral.Model
		}
		r.AddMessage(role, r.parts(m.Get("content"))...)
	}
	r.tools(body.Get("toolConfig"))
	if format := body.Get("outputConfig").Get("textFormat.structure.jsonSchema"); format.Exists() {
		r.Output = &neutral.Output{Schema: format.Get("schema").Str, Name: format.Get("name").Str, Description: format.Get("description").Str}
	}
	if body.Has("promptVariables") {
		r.MarkStored("a managed prompt")
	}
	return r.Request
}

// reader builds the neutral form of a request.
type reader struct{ *neutral.Request }

// parts reads a list of blocks. Each is an object whose only key is its type.
func (r reader) parts(content gjson.Result) (parts []neutral.Part) {
	for b := range rawjson.Elements(content) {
		for kind, v := range b.All {
			switch kind {
			case "text":
				parts = append(parts, neutral.Part{Text: v.Str})
			case "json":
				parts = append(parts, neutral.Part{Text: v.Raw})
			case "image", "document":
				parts = append(parts, r.attachment(kind, v))
			case "toolUse":
				r.AddCall(neutral.ToolCall{ID: v.Get("toolUseId").Str, Tool: neutral.ToolName{Name: v.Get("name").Str}, Arguments: v.Get("input").Raw})
			case "toolResult":
				r.AddResult(v.Get("toolUseId").Str, "", neutral.Result{Parts: r.parts(v.Get("content")), Failed: v.Get("status").Str == "error"})
			case "cachePoint", "reasoningContent":
			default:
				r.MarkUnsupported("content of type %.40q", kind)
			}
		}
	}
	return parts
}

func (r reader) attachment(kind string, v gjson.Result) neutral.Part {
	format, data := v.Get("format").Str, v.Get("source.bytes").Str
	switch {
	case v.Get("source.text").Exists():
		return neutral.Part{Text: v.Get("source.text").Str}.Named(v.Get("name").Str)
	case data == "":
		r.MarkStored("a file in S3")
		return neutral.Part{}
	case kind == "image":
		return neutral.Inline("image/"+format, data)
	case slices.Contains([]string{"txt", "md", "csv", "html"}, format):
		return neutral.Inline("text/plain", data).Named(v.Get("name").Str)
	}
	return neutral.Inline("application/"+format, data).Named(v.Get("name").Str)
}

func (r reader) tools(config gjson.Result) {
	for t := range rawjson.Elements(config.Get("tools")) {
		switch spec := t.Get("toolSpec"); {
		case spec.Exists():
			r.AddTool(neutral.Tool{
				ToolName:    neutral.ToolName{Name: spec.Get("name").Str},
				Description: spec.Get("description").Str,
				Schema:      rawjson.ObjectText(spec.Get("inputSchema.json")),
				Strict:      spec.Get("strict").Bool(),
			})
		case t.Has("systemTool"):
			r.ProviderTools = append(r.ProviderTools, t.Get("systemTool").Get("name").Str)
		}
	}
	switch choice := config.Get("toolChoice"); {
	case choice.Get("any").Exists():
		r.Choice.Mode = neutral.Required
	case choice.Get("tool").Exists():
		r.Choice.Mode, r.Choice.Only = neutral.Required, []neutral.ToolName{{Name: choice.Get("tool.name").Str}}
	}
}

// EditRequest implements neutral.Codec.
func (converseCodec) EditRequest(body *rawjson.Object, r *neutral.Request, p neutral.Profile) error {
	body.Edit("inferenceConfig", func(c *rawjson.Object) {
		if r.MaxOutput > 0 {
			c.Set("maxTokens", p.ClampOutput(r.MaxOutput))
		}
		if p.FixedSampling() {
			c.Delete("temperature", "topP")
		}
	})
	body.Filter("messages", func(m *rawjson.Object) bool { return !m.Filter("content", isNotReasoning) })
	return nil
}

// isNotReasoning reports whether a block is anything but reasoning, which is signed for
// one model and refused by others.
func isNotReasoning(b *rawjson.Object) bool { return !b.Has("reasoningContent") }

type request struct {
	System   []block   `json:"system,omitempty"`
	Messages []message `json:"messages"`
	Config   struct {
		MaxTokens     int      `json:"maxTokens,omitempty"`
		Temperature   *float64 `json:"temperature,omitempty"`
		TopP          *float64 `json:"topP,omitempty"`
		StopSequences []string `json:"stopSequences,omitempty"`
	} `json:"inferenceConfig,omitzero"`
	ToolConfig struct {
		Tools  []tool          `json:"tools"`
		Choice json.RawMessage `json:"toolChoice,omitempty"`
	} `json:"toolConfig,omitzero"`
	Output struct {
		Format struct {
			Type      string `json:"type"`
			Structure struct {
				Schema outputSchema `json:"jsonSchema"`
			} `json:"structure"`
		} `json:"textFormat"`
	} `json:"outputConfig,omitzero"`
}

type outputSchema struct {
	Schema      string `json:"schema"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

type block struct {
	Text       string      `json:"text,omitempty"`
	Image      *attachment `json:"image,omitempty"`
	Document   *attachment `json:"document,omitempty"`
	ToolUse    *toolUse    `json:"toolUse,omitempty"`
	ToolResult *toolResult `json:"toolResult,omitempty"`
}

type attachment struct {
	Format string `json:"format"`
	Name   string `json:"name,omitempty"`
	Source struct {
		Bytes string `json:"bytes"`
	} `json:"source"`
}

type toolUse struct {
	ID    string          `json:"toolUseId,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}

type toolResult struct {
	ID      string  `json:"toolUseId"`
	Content []block `json:"content"`
}

type tool struct {
	Spec struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
		Schema      struct {
			JSON json.RawMessage `json:"json"`
		} `json:"inputSchema"`
	} `json:"toolSpec"`
}

// WriteRequest implements neutral.Codec.
func (converseCodec) WriteRequest(r *neutral.Request, _ neutral.Profile) ([]byte, error) {
	for m := range r.Media {
		if m.URL != "" {
			return nil, neutral.Unsupportedf("a link to an attachment")
		}
	}
	out := request{Messages: new(writer).conversation(r)}
	if len(r.System) > 0 {
		out.System = []block{{Text: r.Instructions()}}
	}
	out.Config.MaxTokens, out.Config.TopP, out.Config.StopSequences = r.MaxOutput, r.TopP, r.Stop
	if r.Temperature != nil { // Bedrock takes at most 1
		out.Config.Temperature = new(min(*r.Temperature, 1))
	}
	if err := out.setTools(r); err != nil {
		return nil, err
	}
	if o := r.Output; o != nil {
		if o.Schema == "" {
			return nil, neutral.Unsupportedf("JSON output with no schema, beside tools")
		}
		out.Output.Format.Type, out.Output.Format.Structure.Schema = "json_schema", outputSchema{o.Schema, o.Name, o.Description}
	}
	return rawjson.MarshalRequest(&out, "messages", &out.Messages, r.Size)
}

func (out *request) setTools(r *neutral.Request) error {
	if len(r.Tools) == 0 || r.Choice.Mode == neutral.None {
		// Converse cannot forbid the use of a tool, and needs tools to make sense of past calls.
		for range r.Calls {
			return neutral.Unsupportedf("past tool calls, with no tool that may be used")
		}
		return nil
	}
	out.ToolConfig.Tools = make([]tool, len(r.Tools))
	for i, t := range r.Tools {
		spec := &out.ToolConfig.Tools[i].Spec
		spec.Name, spec.Description, spec.Schema.JSON = t.Name, t.Description, json.RawMessage(t.Schema)
	}
	if r.Choice.Mode == neutral.Required {
		out.ToolConfig.Choice = json.RawMessage(`{"any":{}}`)
	}
	return nil
}

// writer writes a conversation.
type writer struct {
	messages  []message
	documents int
}

func (w *writer) add(role string, content ...block) {
	if n := len(w.messages); n == 0 || w.messages[n-1].Role != role {
		w.messages = append(w.messages, message{Role: role})
	}
	last := &w.messages[len(w.messages)-1]
	last.Content = append(last.Content, content...)
}

func (w *writer) conversation(r *neutral.Request) []message {
	for _, t := range r.Turns {
		if t.Role == neutral.User {
			w.add("user", w.blocks(t.Parts)...)
			continue
		}
		w.add("assistant", w.blocks(t.Parts)...)
		for _, c := range t.Calls {
			w.add("assistant", callBlock(c))
		}
		for _, c := range t.Calls {
			// Only some models take a result's status, and none takes an empty result.
			content := w.blocks(c.Result.WithErrorPrefix())
			if len(content) == 0 {
				content = []block{{Text: "(no output)"}}
			}
			w.add("user", block{ToolResult: &toolResult{c.ID, content}})
		}
	}
	return w.messages
}

func callBlock(c *neutral.ToolCall) block {
	return block{ToolUse: &toolUse{c.ID, c.Tool.Name, json.RawMessage(c.Arguments)}}
}

func (w *writer) blocks(parts []neutral.Part) (all []block) {
	for _, p := range parts {
		if p.Media == nil {
			all = append(all, block{Text: p.Text})
			continue
		}
		a := &attachment{Format: path.Base(p.Media.Type)}
		if a.Source.Bytes = p.Media.Data; p.Media.IsImage() {
			all = append(all, block{Image: a})
			continue
		}
		// A document's name must be unique, and may have neither dots nor underscores.
		w.documents++
		a.Name = fmt.Sprintf("%s (%d)", strings.ReplaceAll(neutral.Sanitize(cmp.Or(p.Media.Name, "document")), "_", "-"), w.documents)
		all = append(all, block{Document: a})
	}
	return all
}
