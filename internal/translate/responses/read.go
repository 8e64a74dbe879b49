// Package responses translates OpenAI's Responses.
package responses

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
)

// Codec reads and writes the format.
type Codec struct{}

type reader struct{ *neutral.Request }

// ReadRequest returns a request's neutral form.
func (Codec) ReadRequest(body *rawjson.Object) *neutral.Request {
	r := reader{&neutral.Request{
		MaxOutput:   rawjson.Count(body.Get("max_output_tokens")),
		Temperature: rawjson.Float(body.Get("temperature")),
		TopP:        rawjson.Float(body.Get("top_p")),
	}}
	r.tools(body.Get("tools"), group{})
	r.Say(neutral.System, neutral.Part{Text: body.Get("instructions").Str})
	r.Say(neutral.User, neutral.Part{Text: body.Get("input").Str})
	for item := range rawjson.Elements(body.Get("input")) {
		r.item(item)
	}
	r.choice(body.Get("tool_choice"))
	r.Choice.Serial = body.Get("parallel_tool_calls").Type == gjson.False
	if format := body.Get("text").Get("format"); strings.HasPrefix(format.Get("type").Str, "json_") {
		r.Output = &neutral.Output{Schema: rawjson.ObjectText(format.Get("schema"))}
	}
	for _, key := range []string{"previous_response_id", "conversation", "prompt"} {
		if rawjson.NonEmpty(body.Get(key)) {
			r.Refer(key)
		}
	}
	if body.Get("background").Bool() {
		r.Refer("a background response")
	}
	if strings.Contains(body.Get("include").Raw, "logprobs") {
		r.Refuse("a request for log probabilities")
	}
	return r.Request
}

func nameOf(o *rawjson.Object) neutral.Name {
	return neutral.Name{Space: o.Get("namespace").Str, Name: o.Get("name").Str}
}

func (r reader) item(item *rawjson.Object) {
	id := item.Get("call_id").Str
	switch kind := item.Type(); kind {
	case "message", "":
		r.message(item)
	case "function_call":
		r.Call(neutral.Call{ID: id, Tool: nameOf(item), Arguments: item.Get("arguments").Str})
	case "custom_tool_call":
		r.Call(neutral.Call{ID: id, Tool: nameOf(item), Arguments: item.Get("input").Str, Freeform: true})
	case "function_call_output", "custom_tool_call_output":
		r.Resolve(id, "", neutral.Result{Parts: r.parts(item.Get("output"))})
	case "additional_tools", "tool_search_output":
		r.tools(item.Get("tools"), group{})
	case "reasoning", "configuration_update",
		// These hold no findings. What the model made of them follows as text.
		"web_search_call", "tool_search_call":
	case "item_reference":
		r.Refer("a stored item")
	case "compaction":
		r.Refer("a compacted conversation")
	default:
		r.Refuse("an item of type %.40q", kind)
	}
}

func (r reader) message(m *rawjson.Object) {
	switch role, parts := m.Get("role").Str, r.parts(m.Get("content")); {
	case role == "user":
		r.Say(neutral.User, parts...)
	case role == "assistant":
		r.Say(neutral.Model, parts...)
	case role == "system", role == "developer":
		r.Say(neutral.System, parts...)
	case role == "" && m.Has("id"):
		r.Refer("a stored item")
	default:
		r.Refuse("a message with the role %.40q", role)
	}
}

func (r reader) parts(content gjson.Result) []neutral.Part {
	parts := []neutral.Part{{Text: content.Str}}
	for p := range rawjson.Elements(content) {
		switch kind := p.Type(); {
		case p.Has("file_id"):
			r.Refer("an uploaded file")
		case kind == "input_text", kind == "output_text", kind == "refusal":
			parts = append(parts, neutral.Part{Text: cmp.Or(p.Get("text").Str, p.Get("refusal").Str)})
		case kind == "input_image":
			parts = append(parts, neutral.Link(p.Get("image_url").Str, neutral.AnyImage))
		case kind == "input_file" && p.Has("file_url"):
			parts = append(parts, neutral.Link(p.Get("file_url").Str, neutral.PDF))
		case kind == "input_file":
			parts = append(parts, neutral.File(p.Get("file_data").Str))
		default:
			r.Refuse("content of type %.40q", kind)
		}
	}
	return parts
}

// group is a namespace of tools.
type group struct{ name, description string }

func (r reader) tools(list gjson.Result, in group) {
	for t := range rawjson.Elements(list) {
		name, description := t.Get("name").Str, t.Get("description").Str
		switch kind := t.Type(); {
		case kind == "namespace" && in.name == "" && name != "":
			r.tools(t.Get("tools"), group{name, description})
		case kind == "function", kind == "custom":
			if grammar := t.Get("format"); grammar.Get("definition").Exists() {
				description += "\n\nThe input must match this " + grammar.Get("syntax").Str + " grammar:\n" + grammar.Get("definition").Str
			}
			r.Offer(neutral.Tool{
				Name:        neutral.Name{Space: in.name, Name: name},
				Description: strings.TrimSpace(in.description + "\n\n" + description),
				Schema:      rawjson.ObjectText(t.Get("parameters")),
				Strict:      t.Get("strict").Bool(),
				Freeform:    kind == "custom",
			})
		case strings.HasPrefix(kind, "web_search"), kind == "image_generation", kind == "tool_search":
			r.Extras = append(r.Extras, kind) // Codex offers these whatever its task
		default:
			r.Refuse("the provider's own tool %.40q", kind)
		}
	}
}

func (r reader) choice(choice gjson.Result) {
	named := rawjson.Parse(choice.Raw)
	switch mode := cmp.Or(choice.Str, named.Get("mode").Str, named.Type()); mode {
	case "", "auto":
	case "none":
		r.Choice.Mode = neutral.None
	case "required":
		r.Choice.Mode = neutral.Required
	case "function", "custom":
		r.Choice.Mode, r.Choice.Only = neutral.Required, []neutral.Name{nameOf(named)}
	default:
		r.Refuse("the provider's own tool %.40q", mode)
	}
	for t := range rawjson.Elements(named.Get("tools")) {
		r.Choice.Only = append(r.Choice.Only, nameOf(t))
	}
}
