// Package messages translates Anthropic's Messages.
package messages

import (
	"cmp"
	"slices"
	"strings"
	"sync"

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
		MaxOutput:   rawjson.Count(body.Get("max_tokens")),
		Temperature: rawjson.Float(body.Get("temperature")),
		TopP:        rawjson.Float(body.Get("top_p")),
		Stop:        rawjson.Strings(body.Get("stop_sequences")),
	}}
	for t := range rawjson.Elements(body.Get("tools")) {
		r.tool(t)
	}
	// Claude Code's first block is for Anthropic's accounts, not for a model.
	r.Say(neutral.System, slices.DeleteFunc(r.parts(body.Get("system")), func(p neutral.Part) bool {
		return strings.HasPrefix(p.Text, "x-anthropic-billing-header:")
	})...)
	expired := expiry(body.Get("messages"))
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
		r.Refer("a container")
	}
	if rawjson.NonEmpty(body.Get("mcp_servers")) {
		r.Refuse("MCP servers that the provider calls")
	}
	if body.Has("compaction") {
		r.Refuse("a request for compaction")
	}
	return r.Request
}

// expiry returns a test for system messages that a model no longer sees. It is
// to be given each of a conversation's messages in turn.
func expiry(conversation gjson.Result) func(m *rawjson.Object) bool {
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
		r.Refuse("a message with the role %.40q", name)
	}
	parts := []neutral.Part{{Text: m.Get("content").Str}}
	for b := range rawjson.Elements(m.Get("content")) {
		switch b.Type() {
		case "tool_use":
			r.Call(neutral.Call{ID: b.Get("id").Str, Tool: neutral.Name{Name: b.Get("name").Str}, Arguments: b.Get("input").Raw})
		case "tool_result":
			r.Resolve(b.Get("tool_use_id").Str, "", neutral.Result{Parts: r.parts(b.Get("content")), Failed: b.Get("is_error").Bool()})
		case "tool_addition": // a deferred tool is offered from the start
			if definition := b.Get("tool").Get("definition"); definition.IsObject() {
				r.tool(rawjson.Parse(definition.Raw))
			}
		case "tool_removal":
			r.Withdraw(neutral.Name{Name: b.Get("tool").Get("name").Str})
		default:
			parts = append(parts, r.block(b)...)
		}
	}
	r.Say(role, parts...)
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
		// What a search found is encrypted. What the model made of it follows as text.
		"server_tool_use", "web_search_tool_result", "web_fetch_tool_result", "tool_search_tool_result":
	default:
		r.Refuse("content of type %.40q", kind)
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
		r.Refer("an uploaded file")
	default:
		r.Refuse("an attachment of type %.40q", s.Type())
	}
	return nil
}

func (r reader) tool(t *rawjson.Object) {
	switch kind := t.Type(); {
	case kind == "", kind == "custom":
		r.Offer(neutral.Tool{
			Name:        neutral.Name{Name: t.Get("name").Str},
			Description: t.Get("description").Str,
			Schema:      rawjson.ObjectText(t.Get("input_schema")),
			Strict:      t.Get("strict").Bool(),
		})
	case strings.HasPrefix(kind, "tool_search_"): // every tool is offered, so there is none to find
	case strings.HasPrefix(kind, "web_"):
		r.Extras = append(r.Extras, t.Get("name").Str)
	default:
		r.Refuse("the provider's own tool %.40q", kind)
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
		r.Choice.Mode, r.Choice.Only = neutral.Required, []neutral.Name{{Name: choice.Get("name").Str}}
	}
}
