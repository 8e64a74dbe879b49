package messages

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
	"github.com/weir/weir/internal/translate/schema"
)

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

// defaultCap is the max_tokens of a request that had no cap.
const defaultCap = 32000

// WriteRequest returns the body of a request that has been fitted to p.
func (Codec) WriteRequest(r *neutral.Request, p profile.Profile) ([]byte, error) {
	if slices.ContainsFunc(r.Stop, func(s string) bool { return strings.TrimSpace(s) == "" }) {
		return nil, neutral.Unfitf("a stop sequence that is only white space")
	}
	out := request{
		Model: p.Model, MaxTokens: p.Lower(cmp.Or(r.MaxOutput, defaultCap)), System: r.Instructions(),
		Messages: conversation(r), TopP: r.TopP, StopSequences: r.Stop, Stream: r.Stream,
	}
	if r.Temperature != nil { // its range ends at 1, and it is refused beside top_p
		out.Temperature, out.TopP = new(min(*r.Temperature, 1)), nil
	}
	if out.offer(r); len(out.Tools) > 0 && len(out.Messages) > 1 && p.Server == profile.Anthropic {
		// The other providers cache an agent's growing conversation unasked.
		last := out.Messages[len(out.Messages)-1].Content
		last[len(last)-1].CacheControl.Type = "ephemeral"
	}
	if r.Output != nil {
		closed, obstacle := schema.Closed(r.Output.Schema)
		switch {
		case r.Output.Schema == "":
			return nil, neutral.Unfitf("JSON output with no schema, beside tools")
		case obstacle != "":
			return nil, neutral.Unfitf("an output schema with %s", obstacle)
		}
		out.OutputConfig.Format.Type, out.OutputConfig.Format.Schema = "json_schema", json.RawMessage(closed)
	}
	return rawjson.MarshalRequest(&out, "messages", &out.Messages, r.Size)
}

func (out *request) offer(r *neutral.Request) {
	for _, t := range r.Tools {
		out.Tools = append(out.Tools, tool{t.Name.Name, t.Description, json.RawMessage(t.Schema)})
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
			// A failure must have content.
			failed, parts := c.Result.Failed, c.Result.Parts
			if len(parts) == 0 {
				parts = c.Result.Marked()
			}
			add("user", block{Type: "tool_result", ToolUseID: c.ID, Content: blocks(parts), IsError: failed})
		}
	}
	return all
}

func textBlock(text string) block { return block{Type: "text", Text: &text} }

func toolUse(c *neutral.Call, input string) block {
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
		}
		if p.Media.URL != "" {
			b.Source = source{Type: "url", URL: p.Media.URL}
		}
		all = append(all, b)
	}
	return all
}
