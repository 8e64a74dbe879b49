// Package chat translates OpenAI's Chat Completions.
package chat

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
		MaxOutput:   cmp.Or(rawjson.Count(body.Get("max_completion_tokens")), rawjson.Count(body.Get("max_tokens"))),
		Temperature: rawjson.Float(body.Get("temperature")),
		TopP:        rawjson.Float(body.Get("top_p")),
		Stop:        rawjson.Strings(body.Get("stop")),
	}}
	for m := range rawjson.Elements(body.Get("messages")) {
		r.message(m)
	}
	for t := range rawjson.Elements(body.Get("tools")) {
		r.tool(t)
	}
	r.choice(body.Get("tool_choice"))
	r.Choice.Serial = body.Get("parallel_tool_calls").Type == gjson.False
	if format := body.Get("response_format"); strings.HasPrefix(format.Get("type").Str, "json_") {
		r.Output = &neutral.Output{Schema: rawjson.ObjectText(format.Get("json_schema.schema"))}
	}
	for _, key := range []string{"functions", "audio", "logit_bias"} {
		if rawjson.NonEmpty(body.Get(key)) {
			r.Refuse("the parameter %s", key)
		}
	}
	switch {
	case body.Get("n").Num > 1:
		r.Refuse("a request for several answers")
	case body.Get("logprobs").Bool():
		r.Refuse("a request for log probabilities")
	case body.Has("web_search_options"):
		r.Refuse("the provider's own tool web_search")
	}
	return r.Request
}

func (r reader) message(m *rawjson.Object) {
	parts := r.parts(m.Get("content"))
	switch role := m.Get("role").Str; role {
	case "system", "developer":
		r.Say(neutral.System, parts...)
	case "user":
		r.Say(neutral.User, parts...)
	case "tool":
		r.Resolve(m.Get("tool_call_id").Str, m.Get("name").Str, neutral.Result{Parts: parts})
	case "assistant":
		r.Say(neutral.Model, append(parts, neutral.Part{Text: m.Get("refusal").Str})...)
		for c := range rawjson.Elements(m.Get("tool_calls")) {
			f := c.Get("function")
			if !f.IsObject() {
				r.Refuse("a tool call of type %.40q", c.Type())
			}
			r.Call(neutral.Call{ID: c.Get("id").Str, Tool: neutral.Name{Name: f.Get("name").Str}, Arguments: f.Get("arguments").String()})
		}
		if m.Has("audio") {
			r.Refer("an earlier spoken answer")
		}
	default:
		r.Refuse("a message with the role %.40q", role)
	}
}

func (r reader) parts(content gjson.Result) (parts []neutral.Part) {
	if content.Type == gjson.String {
		return []neutral.Part{{Text: content.Str}}
	}
	for p := range rawjson.Elements(content) {
		switch kind := p.Type(); kind {
		case "text", "refusal":
			parts = append(parts, neutral.Part{Text: p.Get(kind).Str})
		case "image_url":
			parts = append(parts, neutral.Link(cmp.Or(p.Get(kind).Str, p.Get(kind).Get("url").Str), neutral.AnyImage))
		case "file":
			if data := p.Get(kind).Get("file_data").Str; data != "" {
				parts = append(parts, neutral.File(data))
			} else {
				r.Refer("an uploaded file")
			}
		case "thinking": // Mistral's
		default:
			r.Refuse("content of type %.40q", kind)
		}
	}
	return parts
}

func (r reader) tool(t *rawjson.Object) {
	if !t.Has("function") {
		r.Refuse("a tool of type %.40q", t.Type())
	}
	f := rawjson.Parse(t.Get("function").Raw)
	r.Offer(neutral.Tool{
		Name:        neutral.Name{Name: f.Get("name").Str},
		Description: f.Get("description").Str,
		Schema:      rawjson.ObjectText(f.Get("parameters")),
		Strict:      f.Get("strict").Bool(),
	})
}

func (r reader) choice(choice gjson.Result) {
	switch cmp.Or(choice.Str, choice.Get("allowed_tools.mode").Str, choice.Get("type").Str) {
	case "none":
		r.Choice.Mode = neutral.None
	case "required", "any", "function":
		r.Choice.Mode = neutral.Required
	}
	for _, name := range append(rawjson.Strings(choice.Get("function.name")), rawjson.Strings(choice.Get("allowed_tools.tools.#.function.name"))...) {
		r.Choice.Only = append(r.Choice.Only, neutral.Name{Name: name})
	}
}
