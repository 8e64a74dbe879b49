package gemini

import (
	"encoding/json"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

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

// functionCall has no id, which Vertex refuses. Results pair by their order.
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
	// Schema is not in "parameters", which refuses much of JSON Schema.
	Schema json.RawMessage `json:"parametersJsonSchema"`
}

// maxStops is the most stop sequences that Gemini takes.
const maxStops = 5

// WriteRequest returns the body of a request that has been fitted to p.
func (Codec) WriteRequest(r *neutral.Request, p profile.Profile) ([]byte, error) {
	if err := admit(r, p); err != nil {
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
			out.Tools[0].Functions = append(out.Tools[0].Functions, function{t.Name.Name, t.Description, json.RawMessage(t.Schema)})
		}
		out.ToolConfig.Calling.Mode = [...]string{neutral.None: "NONE", neutral.Required: "ANY"}[r.Choice.Mode]
	}
	if r.Output != nil {
		out.Config.MIMEType, out.Config.Schema = "application/json", json.RawMessage(r.Output.Schema)
	}
	return rawjson.MarshalRequest(&out, "contents", &out.Contents, r.Size)
}

func admit(r *neutral.Request, p profile.Profile) error {
	if len(r.Stop) > maxStops {
		return neutral.Unfitf("more than %d stop sequences", maxStops)
	}
	if r.Output != nil && len(r.Tools) > 0 && p.GeminiBefore(300) {
		return neutral.Unfitf("JSON output beside tools")
	}
	for m := range r.Media {
		if m.Type == neutral.AnyImage {
			return neutral.Unfitf("a link to an image of unknown type")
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
			said = append(said, callPart(c, profile.Unsigned))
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

func callPart(c *neutral.Call, signature string) part {
	return part{Call: &functionCall{c.Tool.Name, json.RawMessage(c.Arguments)}, Signature: signature}
}

func resultPart(c *neutral.Call) part {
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
			all = append(all, mediaPart(p.Media))
		} else {
			all = append(all, part{Text: &p.Text})
		}
	}
	return all
}
