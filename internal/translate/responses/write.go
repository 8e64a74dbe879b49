package responses

import (
	"encoding/json"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
	"github.com/weir/weir/internal/translate/schema"
)

type request struct {
	Model             string   `json:"model"`
	Instructions      string   `json:"instructions,omitempty"`
	Input             []item   `json:"input"`
	Tools             []tool   `json:"tools,omitempty"`
	ToolChoice        string   `json:"tool_choice,omitempty"`
	ParallelToolCalls *bool    `json:"parallel_tool_calls,omitempty"`
	MaxOutputTokens   int      `json:"max_output_tokens,omitempty"`
	Temperature       *float64 `json:"temperature,omitempty"`
	TopP              *float64 `json:"top_p,omitempty"`
	Stream            bool     `json:"stream,omitempty"`
	Store             bool     `json:"store"` // which is true if left out
	Text              struct {
		Format format `json:"format"`
	} `json:"text,omitzero"`
}

type format struct {
	Type   string          `json:"type"`
	Name   string          `json:"name,omitempty"`
	Schema json.RawMessage `json:"schema,omitempty"`
	Strict *bool           `json:"strict,omitempty"`
}

// item is a piece of a conversation, in a request or an answer.
type item struct {
	ID      string `json:"id,omitempty"`
	Type    string `json:"type"`
	Status  string `json:"status,omitempty"`
	Role    string `json:"role,omitempty"`
	Content []part `json:"content,omitzero"`

	CallID    string  `json:"call_id,omitempty"`
	Name      string  `json:"name,omitempty"`
	Namespace string  `json:"namespace,omitempty"`
	Arguments *string `json:"arguments,omitempty"`
	Input     *string `json:"input,omitempty"`
	// Output is a string or a []part.
	Output any `json:"output,omitempty"`
}

type part struct {
	Type        string     `json:"type"`
	Text        *string    `json:"text,omitempty"`
	Annotations []struct{} `json:"annotations,omitzero"`
	ImageURL    string     `json:"image_url,omitempty"`
	Detail      string     `json:"detail,omitempty"`
	Filename    string     `json:"filename,omitempty"`
	FileData    string     `json:"file_data,omitempty"`
	FileURL     string     `json:"file_url,omitempty"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"` // which is true if left out
}

// leastCap is the lowest max_output_tokens that OpenAI takes.
const leastCap = 16

// WriteRequest returns the body of a request that has been fitted to p.
func (Codec) WriteRequest(r *neutral.Request, p profile.Profile) ([]byte, error) {
	if len(r.Stop) > 0 {
		return nil, neutral.Unfitf("stop sequences")
	}
	out := request{Model: p.Model, Instructions: r.Instructions(), Input: conversation(r), Temperature: r.Temperature, TopP: r.TopP, Stream: r.Stream}
	if r.MaxOutput > 0 {
		out.MaxOutputTokens = max(r.MaxOutput, leastCap)
	}
	out.offer(r)
	switch {
	case r.Output == nil:
	case r.Output.Schema == "":
		// This mode looks for the word JSON in the input, and not in the instructions.
		out.Input = append([]item{{Type: "message", Role: "developer", Content: parts([]neutral.Part{{Text: out.Instructions}})}}, out.Input...)
		out.Text.Format.Type, out.Instructions = "json_object", ""
	case schema.IsObject(r.Output.Schema):
		out.Text.Format = format{"json_schema", "answer", json.RawMessage(r.Output.Schema), new(schema.IsStrict(r.Output.Schema))}
	default:
		return nil, neutral.Unfitf("an output schema that is not an object")
	}
	return rawjson.MarshalRequest(&out, "input", &out.Input, r.Size)
}

func (out *request) offer(r *neutral.Request) {
	if len(r.Tools) == 0 {
		return
	}
	for _, t := range r.Tools {
		out.Tools = append(out.Tools, tool{"function", t.Name.Name, t.Description, json.RawMessage(t.Schema), t.Strict})
	}
	out.ToolChoice = [...]string{neutral.Auto: "auto", neutral.None: "none", neutral.Required: "required"}[r.Choice.Mode]
	out.ParallelToolCalls = new(!r.Choice.Serial)
}

func conversation(r *neutral.Request) (all []item) {
	for _, t := range r.Turns {
		switch {
		case t.Role == neutral.User:
			all = append(all, item{Type: "message", Role: "user", Content: parts(t.Parts)})
		case len(t.Parts) > 0:
			all = append(all, item{Type: "message", Role: "assistant", Content: []part{outputText(neutral.Text(t.Parts))}})
		}
		for _, c := range t.Calls {
			all = append(all, item{Type: "function_call", CallID: c.ID, Name: c.Tool.Name, Arguments: &c.Arguments})
		}
		for _, c := range t.Calls {
			result := item{Type: "function_call_output", CallID: c.ID, Output: neutral.Text(c.Result.Marked())}
			if neutral.HasMedia(c.Result.Parts) {
				result.Output = parts(c.Result.Marked())
			}
			all = append(all, result)
		}
	}
	return all
}

func outputText(text string) part {
	return part{Type: "output_text", Text: &text, Annotations: []struct{}{}}
}

func parts(from []neutral.Part) (all []part) {
	for _, p := range from {
		switch m := p.Media; {
		case m == nil:
			all = append(all, part{Type: "input_text", Text: &p.Text})
		case m.IsImage():
			all = append(all, part{Type: "input_image", ImageURL: m.Address(), Detail: "auto"})
		case m.URL != "":
			all = append(all, part{Type: "input_file", FileURL: m.URL})
		default:
			all = append(all, part{Type: "input_file", Filename: "document.pdf", FileData: m.Address()})
		}
	}
	return all
}
