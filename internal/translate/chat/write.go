package chat

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
	"github.com/weir/weir/internal/translate/schema"
)

type request struct {
	Model               string          `json:"model"`
	Messages            []message       `json:"messages"`
	Tools               []tool          `json:"tools,omitempty"`
	ToolChoice          json.RawMessage `json:"tool_choice,omitempty"`
	ParallelToolCalls   *bool           `json:"parallel_tool_calls,omitempty"`
	ResponseFormat      responseFormat  `json:"response_format,omitzero"`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
	Temperature         *float64        `json:"temperature,omitempty"`
	TopP                *float64        `json:"top_p,omitempty"`
	Stop                []string        `json:"stop,omitempty"`
	Stream              bool            `json:"stream,omitempty"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options,omitzero"`
}

type message struct {
	Role string `json:"role"`
	// Content is a string, nil or a []part.
	Content          any        `json:"content"`
	ReasoningContent *string    `json:"reasoning_content,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
	ToolCallID       string     `json:"tool_call_id,omitempty"`
}

type part struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	File struct {
		Name string `json:"filename"`
		Data string `json:"file_data"`
	} `json:"file,omitzero"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id,omitempty"`
	Type     string `json:"type,omitempty"`
	Function struct {
		Name      string `json:"name,omitempty"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Strict      bool            `json:"strict,omitempty"`
}

type responseFormat struct {
	Type   string `json:"type"`
	Schema struct {
		Name   string          `json:"name"`
		Schema json.RawMessage `json:"schema"`
		Strict bool            `json:"strict"`
	} `json:"json_schema,omitzero"`
}

const (
	// unsigned is what Google's compatible API takes on another model's call.
	unsigned = `{"google":{"thought_signature":"` + profile.Unsigned + `"}}`
	// bridge stands between a tool's result and a user's message, which Mistral
	// does not allow to meet.
	bridge = "OK."
	// maxStops is the most stop sequences that OpenAI takes.
	maxStops = 4
)

// WriteRequest returns the body of a request that has been fitted to p.
func (Codec) WriteRequest(r *neutral.Request, p profile.Profile) ([]byte, error) {
	if err := admit(p, r.Stop, r.Choice.Mode == neutral.Required); err != nil {
		return nil, err
	}
	for m := range r.Media {
		if !m.IsImage() && m.URL != "" {
			return nil, neutral.Unfitf("a link to a document")
		}
	}
	out := request{Model: p.Model, Messages: conversation(r, p), Temperature: r.Temperature, TopP: r.TopP, Stop: r.Stop, Stream: r.Stream}
	out.StreamOptions.IncludeUsage = r.Stream && p.Server != profile.Mistral // which reports it unasked, and refuses to be asked
	if capKey(p) == "max_tokens" {
		out.MaxTokens = r.MaxOutput
	} else {
		out.MaxCompletionTokens = r.MaxOutput
	}
	out.offer(r, p)
	if r.Output != nil {
		out.ResponseFormat.Type = "json_object"
		if s := r.Output.Schema; s != "" {
			if p.Server == profile.OpenAI && !schema.IsObject(s) {
				return nil, neutral.Unfitf("an output schema that is not an object")
			}
			f := &out.ResponseFormat
			f.Type, f.Schema.Name, f.Schema.Schema, f.Schema.Strict = "json_schema", "answer", json.RawMessage(s), schema.IsStrict(s)
		}
	}
	return rawjson.MarshalRequest(&out, "messages", &out.Messages, r.Size)
}

// admit refuses what p would refuse, or worse, ignore.
func admit(p profile.Profile, stop []string, forced bool) error {
	switch {
	case len(stop) > 0 && p.Reasons():
		return neutral.Unfitf("stop sequences")
	case len(stop) > maxStops && p.Server == profile.OpenAI:
		return neutral.Unfitf("more than %d stop sequences", maxStops)
	case forced && p.Server == profile.Ollama:
		return neutral.Unfitf("a forced tool call")
	}
	return nil
}

// capKey returns the name of the cap on output. OpenAI's newer models refuse
// the older name, and many other servers know no other.
func capKey(p profile.Profile) string {
	if p.Server == profile.OpenAI || p.Reasons() {
		return "max_completion_tokens"
	}
	return "max_tokens"
}

func (out *request) offer(r *neutral.Request, p profile.Profile) {
	if len(r.Tools) == 0 || r.Choice.Mode == neutral.None && p.Server == profile.Ollama {
		return
	}
	for _, t := range r.Tools {
		out.Tools = append(out.Tools, tool{"function", function{t.Name.Name, t.Description, json.RawMessage(t.Schema), t.Strict}})
	}
	switch r.Choice.Mode {
	case neutral.None:
		out.ToolChoice = rawjson.Marshal("none")
	case neutral.Required: // a named tool is by now the only one, and more servers know this form
		out.ToolChoice = rawjson.Marshal("required")
	case neutral.Auto:
	}
	if r.Choice.Serial && !p.OSeries() { // which refuse the parameter
		out.ParallelToolCalls = new(false)
	}
}

func conversation(r *neutral.Request, p profile.Profile) (all []message) {
	if len(r.System) > 0 {
		all = append(all, message{Role: "system", Content: r.Instructions()})
	}
	var attached []neutral.Part // from results, since a tool's message holds only text
	user := func(parts []neutral.Part) {
		if parts = append(attached, parts...); len(parts) == 0 {
			return
		}
		if n := len(all); n > 0 && all[n-1].Role == "tool" && p.Mistral() {
			all = append(all, message{Role: "assistant", Content: bridge})
		}
		all, attached = append(all, message{Role: "user", Content: content(parts)}), nil
	}
	for _, t := range r.Turns {
		if t.Role == neutral.User {
			user(t.Parts)
			continue
		}
		user(nil)
		all = append(all, assistant(neutral.Text(t.Parts), t.Calls, p))
		for _, c := range t.Calls {
			text := neutral.Text(c.Result.Marked())
			if neutral.HasMedia(c.Result.Parts) {
				text = cmp.Or(text, "The result is attached below.")
				attached = append(attached, neutral.Part{Text: "Attached to the result of " + c.ID + ":"})
				attached = append(attached, slices.DeleteFunc(slices.Clone(c.Result.Parts), func(p neutral.Part) bool { return p.Media == nil })...)
			}
			all = append(all, message{Role: "tool", Content: text, ToolCallID: c.ID})
		}
	}
	user(nil)
	return all
}

// assistant returns a model's turn as p takes it in a conversation.
func assistant(text string, calls []*neutral.Call, p profile.Profile) message {
	m := message{Role: "assistant"}
	if text != "" || len(calls) == 0 {
		m.Content = text
	}
	for _, c := range calls {
		m.ToolCalls = append(m.ToolCalls, newToolCall(c, p))
	}
	if len(calls) > 0 && p.Server == profile.DeepSeek {
		m.ReasoningContent = new("")
	}
	return m
}

func newToolCall(c *neutral.Call, p profile.Profile) toolCall {
	out := toolCall{ID: c.ID, Type: "function"}
	out.Function.Name, out.Function.Arguments = c.Tool.Name, c.Arguments
	if p.Server == profile.Google {
		out.ExtraContent = json.RawMessage(unsigned)
	}
	return out
}

// content returns a plain string where it can, as some servers take nothing else.
func content(parts []neutral.Part) any {
	if !neutral.HasMedia(parts) {
		return neutral.Text(parts)
	}
	out := make([]part, len(parts))
	for i, p := range parts {
		switch o := &out[i]; {
		case p.Media == nil:
			o.Type, o.Text = "text", p.Text
		case p.Media.IsImage():
			o.Type, o.ImageURL.URL = "image_url", p.Media.Address()
		default:
			o.Type, o.File.Name, o.File.Data = "file", "document.pdf", p.Media.Address()
		}
	}
	return out
}
