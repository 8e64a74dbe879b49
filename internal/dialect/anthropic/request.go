package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// reader builds the neutral form of a request.
type reader struct{ *neutral.Request }

// ReadRequest implements neutral.Codec.
func (codec) ReadRequest(body *rawjson.Object) *neutral.Request {
	r := reader{&neutral.Request{
		MaxOutput:   rawjson.Count(body.Get("max_tokens")),
		Temperature: rawjson.Float(body.Get("temperature")),
		TopP:        rawjson.Float(body.Get("top_p")),
		Stop:        rawjson.Strings(body.Get("stop_sequences")),
	}}
	for t := range rawjson.Elements(body.Get("tools")) {
		r.tool(t)
	}
	// Claude Code's first block is for Anthropic's billing, not for a model.
	r.AddMessage(neutral.System, slices.DeleteFunc(r.parts(body.Get("system")), func(p neutral.Part) bool {
		return strings.HasPrefix(p.Text, "x-anthropic-billing-header:")
	})...)
	expired := expiredMessages(body.Get("messages"))
	for m := range rawjson.Elements(body.Get("messages")) {
		if !expired(m) {
			r.message(m)
		}
	}
	r.choice(body.Get("tool_choice"))
	if s := cmp.Or(rawjson.ObjectText(body.Get("output_config").Get("format.schema")), rawjson.ObjectText(body.Get("output_format").Get("schema"))); s != "" {
		r.Output = &neutral.Output{Schema: s}
	}
	if body.Has("container") {
		r.MarkStored("a container")
	}
	if rawjson.NonEmpty(body.Get("mcp_servers")) {
		r.MarkUnsupported("MCP servers that the provider calls")
	}
	if body.Has("compaction") {
		r.MarkUnsupported("a request for compaction")
	}
	return r.Request
}

// expiredMessages returns a function that reports whether a message has expired:
// it has "clear_at": "next_user_message", and a user's message follows it. The
// function must be called once for each message, in order.
func expiredMessages(conversation gjson.Result) func(m *rawjson.Object) bool {
	roles, i := sync.OnceValue(func() []gjson.Result { return conversation.Get("#.[role]").Array() }), 0
	return func(m *rawjson.Object) bool {
		i++
		return m.Get("clear_at").Str == "next_user_message" &&
			slices.ContainsFunc(roles()[min(i, len(roles())):], func(role gjson.Result) bool { return role.Get("0").Str == "user" })
	}
}

func (r reader) message(m *rawjson.Object) {
	var role neutral.Role
	switch name := m.Get("role").Str; name {
	case "user":
	case "assistant":
		role = neutral.Model
	case "system":
		role = neutral.System
	default:
		r.MarkUnsupported("a message with the role %.40q", name)
	}
	parts := []neutral.Part{{Text: m.Get("content").Str}}
	for b := range rawjson.Elements(m.Get("content")) {
		switch b.Type() {
		case "tool_use":
			r.AddCall(neutral.ToolCall{ID: b.Get("id").Str, Tool: neutral.ToolName{Name: b.Get("name").Str}, Arguments: b.Get("input").Raw})
		case "tool_result":
			r.AddResult(b.Get("tool_use_id").Str, "", neutral.Result{Parts: r.parts(b.Get("content")), Failed: b.Get("is_error").Bool()})
		case "tool_addition": // a deferred tool is offered from the start
			if definition := b.Get("tool").Get("definition"); definition.IsObject() {
				r.tool(rawjson.Parse(definition.Raw))
			}
		case "tool_removal":
			r.RemoveTool(neutral.ToolName{Name: b.Get("tool").Get("name").Str})
		default:
			parts = append(parts, r.block(b)...)
		}
	}
	r.AddMessage(role, parts...)
}

func (r reader) parts(content gjson.Result) []neutral.Part {
	parts := []neutral.Part{{Text: content.Str}}
	for b := range rawjson.Elements(content) {
		parts = append(parts, r.block(b)...)
	}
	return parts
}

func (r reader) block(b *rawjson.Object) []neutral.Part {
	switch kind := b.Type(); kind {
	case "text":
		return []neutral.Part{{Text: b.Get("text").Str}}
	case "image":
		return r.source(b, neutral.AnyImage)
	case "document":
		return append([]neutral.Part{{Text: b.Get("title").Str}, {Text: b.Get("context").Str}}, r.source(b, neutral.PDF)...)
	case "search_result":
		text := append([]string{b.Get("title").Str, b.Get("source").Str}, rawjson.Strings(b.Get("content").Get("#.text"))...)
		return []neutral.Part{{Text: strings.Join(text, "\n")}}
	case "tool_reference":
		return []neutral.Part{{Text: "The tool " + b.Get("tool_name").Str + " is available."}}
	case "thinking", "redacted_thinking",
		// Search results are encrypted, so they are dropped. What the model wrote
		// about them follows as text.
		"server_tool_use", "web_search_tool_result", "web_fetch_tool_result", "tool_search_tool_result":
	default:
		r.MarkUnsupported("content of type %.40q", kind)
	}
	return nil
}

func (r reader) source(b *rawjson.Object, assumed string) []neutral.Part {
	switch s := rawjson.Parse(b.Get("source").Raw); s.Type() {
	case "base64":
		return []neutral.Part{{Media: &neutral.Media{Type: s.Get("media_type").Str, Data: s.Get("data").Str}}}
	case "url":
		return []neutral.Part{neutral.Link(s.Get("url").Str, assumed)}
	case "text":
		return []neutral.Part{{Text: s.Get("data").Str}}
	case "file":
		r.MarkStored("an uploaded file")
	default:
		r.MarkUnsupported("an attachment of type %.40q", s.Type())
	}
	return nil
}

func (r reader) tool(t *rawjson.Object) {
	switch kind := t.Type(); {
	case kind == "", kind == "custom":
		r.AddTool(neutral.Tool{
			ToolName:    neutral.ToolName{Name: t.Get("name").Str},
			Description: t.Get("description").Str,
			Schema:      rawjson.ObjectText(t.Get("input_schema")),
			Strict:      t.Get("strict").Bool(),
		})
	case strings.HasPrefix(kind, "tool_search_"): // every tool is offered, so there is none to find
		r.Needless = append(r.Needless, cmp.Or(t.Get("name").Str, kind))
	case strings.HasPrefix(kind, "web_"):
		r.ProviderTools = append(r.ProviderTools, t.Get("name").Str)
	default:
		r.MarkUnsupported("the provider's own tool %.40q", kind)
	}
}

func (r reader) choice(choice gjson.Result) {
	r.Choice.Serial = choice.Get("disable_parallel_tool_use").Bool()
	switch choice.Get("type").Str {
	case "none":
		r.Choice.Mode = neutral.None
	case "any":
		r.Choice.Mode = neutral.Required
	case "tool":
		r.Choice.Mode, r.Choice.Only = neutral.Required, []neutral.ToolName{{Name: choice.Get("name").Str}}
	}
}

type request struct {
	Model         string     `json:"model"`
	MaxTokens     int        `json:"max_tokens"`
	System        string     `json:"system,omitempty"`
	Messages      []message  `json:"messages"`
	Tools         []tool     `json:"tools,omitempty"`
	ToolChoice    toolChoice `json:"tool_choice,omitzero"`
	Temperature   *float64   `json:"temperature,omitempty"`
	TopP          *float64   `json:"top_p,omitempty"`
	StopSequences []string   `json:"stop_sequences,omitempty"`
	Stream        bool       `json:"stream,omitempty"`
	OutputConfig  struct {
		Format struct {
			Type   string          `json:"type"`
			Schema json.RawMessage `json:"schema"`
		} `json:"format"`
	} `json:"output_config,omitzero"`
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

type block struct {
	Type   string  `json:"type"`
	Text   *string `json:"text,omitempty"`
	Source source  `json:"source,omitzero"`
	Title  string  `json:"title,omitempty"`

	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`

	ToolUseID string  `json:"tool_use_id,omitempty"`
	Content   []block `json:"content,omitempty"`
	IsError   bool    `json:"is_error,omitempty"`

	CacheControl struct {
		Type string `json:"type"`
	} `json:"cache_control,omitzero"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type,omitempty"`
	Data      string `json:"data,omitempty"`
	URL       string `json:"url,omitempty"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type toolChoice struct {
	Type   string `json:"type"`
	Serial bool   `json:"disable_parallel_tool_use,omitempty"`
}

// defaultMaxTokens is the max_tokens of a request that had no cap.
const defaultMaxTokens = 32000

// WriteRequest implements neutral.Codec.
func (codec) WriteRequest(r *neutral.Request, p neutral.Profile) ([]byte, error) {
	if slices.ContainsFunc(r.Stop, func(s string) bool { return strings.TrimSpace(s) == "" }) {
		return nil, neutral.Unsupportedf("a stop sequence that is only white space")
	}
	out := request{
		Model: p.Model, MaxTokens: p.ClampOutput(cmp.Or(r.MaxOutput, defaultMaxTokens)), System: r.Instructions(),
		Messages: conversation(r), TopP: r.TopP, StopSequences: r.Stop, Stream: r.Stream,
	}
	if r.Temperature != nil { // Anthropic takes at most 1, and refuses it together with top_p
		out.Temperature, out.TopP = new(min(*r.Temperature, 1)), nil
	}
	if out.setTools(r); len(out.Tools) > 0 && len(out.Messages) > 1 && (p.Server == neutral.Anthropic || p.IsCloudClaude()) {
		// Other providers cache an agent's growing conversation automatically.
		// Anthropic has to be asked.
		last := out.Messages[len(out.Messages)-1].Content
		last[len(last)-1].CacheControl.Type = "ephemeral"
	}
	if r.Output != nil {
		closed, obstacle := closeSchema(r.Output.DescribedSchema())
		switch {
		case r.Output.Schema == "":
			return nil, neutral.Unsupportedf("JSON output with no schema, beside tools")
		case obstacle != "":
			return nil, neutral.Unsupportedf("an output schema with %s", obstacle)
		}
		out.OutputConfig.Format.Type, out.OutputConfig.Format.Schema = "json_schema", json.RawMessage(closed)
	}
	return rawjson.MarshalRequest(&out, "messages", &out.Messages, r.Size)
}

func (out *request) setTools(r *neutral.Request) {
	for _, t := range r.Tools {
		out.Tools = append(out.Tools, tool{t.Name, t.Description, json.RawMessage(t.Schema)})
	}
	switch {
	case len(r.Tools) == 0:
	case r.Choice.Mode == neutral.None:
		out.ToolChoice.Type = "none"
	case r.Choice.Mode == neutral.Required:
		out.ToolChoice = toolChoice{"any", r.Choice.Serial}
	case r.Choice.Serial:
		out.ToolChoice = toolChoice{"auto", true}
	}
}

func conversation(r *neutral.Request) (all []message) {
	add := func(role string, content ...block) {
		if n := len(all); n == 0 || all[n-1].Role != role {
			all = append(all, message{Role: role})
		}
		all[len(all)-1].Content = append(all[len(all)-1].Content, content...)
	}
	for _, t := range r.Turns {
		if t.Role == neutral.User {
			add("user", blocks(t.Parts)...)
			continue
		}
		add("assistant", blocks(t.Parts)...)
		for _, c := range t.Calls {
			add("assistant", toolUse(c, c.Arguments))
		}
		for _, c := range t.Calls {
			// Anthropic refuses a failed result that has no content.
			failed, parts := c.Result.Failed, c.Result.Parts
			if len(parts) == 0 {
				parts = c.Result.WithErrorPrefix()
			}
			add("user", block{Type: "tool_result", ToolUseID: c.ID, Content: blocks(parts), IsError: failed})
		}
	}
	return all
}

func textBlock(text string) block { return block{Type: "text", Text: &text} }

func toolUse(c *neutral.ToolCall, input string) block {
	return block{Type: "tool_use", ID: c.ID, Name: c.Tool.Name, Input: json.RawMessage(input)}
}

func blocks(parts []neutral.Part) (all []block) {
	for _, p := range parts {
		if p.Media == nil {
			all = append(all, textBlock(p.Text))
			continue
		}
		b := block{Type: "document", Source: source{Type: "base64", MediaType: p.Media.Type, Data: p.Media.Data}}
		if p.Media.IsImage() {
			b.Type = "image"
		} else {
			b.Title = p.Media.Name
		}
		if p.Media.URL != "" {
			b.Source = source{Type: "url", URL: p.Media.URL}
		}
		all = append(all, b)
	}
	return all
}

// closeSchema returns a schema as Anthropic's structured output takes it: no
// object allows additional properties, and bounds such as "minimum" are moved into
// descriptions. If that would rule out answers that the schema allows, obstacle
// says why.
func closeSchema(text string) (closed, obstacle string) {
	closed = neutral.WalkSchema(text, func(s *rawjson.Object) {
		s.Delete("$schema")
		s.Rename("oneOf", "anyOf")
		for _, bound := range []string{
			"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
			"minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties",
		} {
			neutral.MoveToDescription(s, bound)
		}
		if !neutral.DescribesObject(s) {
			return
		}
		if more := s.Get("additionalProperties"); more.IsObject() || more.Type != gjson.False && !s.Has("properties") {
			obstacle = "objects with free keys"
		}
		s.Set("additionalProperties", false)
	})
	if isRecursive(text) {
		obstacle = cmp.Or(obstacle, "recursion")
	}
	return closed, obstacle
}

// isRecursive reports whether some chain of references comes back to its start.
func isRecursive(text string) bool {
	const open, done = 1, 2
	state := map[string]int{}
	var loops func(ref string) bool
	loops = func(ref string) (found bool) {
		if state[ref] != 0 {
			return state[ref] == open
		}
		state[ref] = open
		target := rawjson.Parse(text)
		for _, step := range strings.Split(ref, "/")[1:] {
			target = rawjson.Parse(target.Get(step).Raw)
		}
		target.Delete("$defs", "definitions")
		neutral.WalkSchema(target.String(), func(s *rawjson.Object) {
			next := s.Get("$ref").Str
			found = found || next != "" && loops(next)
		})
		state[ref] = done
		return found
	}
	return loops("#")
}
