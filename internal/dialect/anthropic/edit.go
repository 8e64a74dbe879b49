package anthropic

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/dialect/neutral"
	"github.com/weir/weir/internal/rawjson"
)

// EditRequest implements neutral.Codec.
func (codec) EditRequest(body *rawjson.Object, r *neutral.Request, p neutral.Profile) error {
	if r.Prefilled() && p.ClaudeFrom(406) {
		return neutral.Unsupportedf("the start of an answer to continue")
	}
	body.Set("model", p.Model)
	body.Delete("diagnostics") // It names one of the primary's messages.
	if r.MaxOutput > 0 {
		body.Set("max_tokens", p.ClampOutput(r.MaxOutput))
	}
	if p.FixedSampling() {
		body.Delete("temperature", "top_p", "top_k")
	}
	editThinking(body, r, p)

	var changes []*rawjson.Object
	expired := expiredMessages(body.Get("messages"))
	body.Filter("messages", func(m *rawjson.Object) bool {
		switch gone, role := expired(m), m.Get("role").Str; {
		case role == "assistant":
			return !m.Filter("content", isNotThinking)
		case role != "system" || p.ClaudeFrom(505):
			return true
		case gone:
			return false
		}
		changes = append(changes, systemToUser(m)...)
		return rawjson.NonEmpty(m.Get("content"))
	})
	for _, change := range changes {
		changeTools(body, change)
	}
	return nil
}

// isNotThinking reports whether a block is anything but reasoning, which is signed
// for one model and refused by others.
func isNotThinking(b *rawjson.Object) bool { return !strings.HasSuffix(b.Type(), "thinking") }

// editThinking converts the request's thinking settings to the kind that the model
// takes, or removes them.
func editThinking(body *rawjson.Object, r *neutral.Request, p neutral.Profile) {
	if p.ClaudeBefore(406) {
		body.Edit("output_config", func(c *rawjson.Object) { c.Delete("effort") })
		if !rawjson.NonEmpty(body.Get("output_config")) {
			body.Delete("output_config")
		}
	}
	// With a fixed budget, thinking cannot be on in the middle of a tool turn
	// whose earlier thinking blocks have been removed.
	midTurn := len(r.Turns) > 1 && slices.ContainsFunc(r.Turns[len(r.Turns)-2:], func(t neutral.Turn) bool { return len(t.Calls) > 0 })
	thinking := body.Get("thinking")
	switch kind := thinking.Get("type").Str; {
	case kind == "enabled" && p.ClaudeFrom(407):
		body.SetRaw("thinking", `{"type":"adaptive"}`)
	case kind == "adaptive" && p.ClaudeBefore(406),
		kind == "enabled" && (midTurn || rawjson.Count(thinking.Get("budget_tokens")) >= p.ClampOutput(r.MaxOutput)):
		body.Delete("thinking")
		emptied := false
		body.Edit("context_management", func(c *rawjson.Object) {
			emptied = c.Filter("edits", func(e *rawjson.Object) bool { return !strings.HasPrefix(e.Type(), "clear_thinking") })
		})
		if emptied {
			body.Delete("context_management")
		}
	}
}

// systemToUser turns a system message in mid-conversation, which only the latest
// models take, into a user's message. It removes and returns the blocks that add
// or remove tools.
func systemToUser(m *rawjson.Object) (changes []*rawjson.Object) {
	m.Set("role", "user")
	m.Delete("output_config", "clear_at")
	if text := m.Get("content").Str; text != "" {
		m.Set("content", neutral.Instruction(text))
	}
	m.Filter("content", func(b *rawjson.Object) bool {
		if b.Type() != "text" {
			changes = append(changes, b)
			return false
		}
		b.Set("text", neutral.Instruction(b.Get("text").Str))
		return true
	})
	return changes
}

// changeTools applies a tool_addition or tool_removal to the request's own list.
func changeTools(body, change *rawjson.Object) {
	target := change.Get("tool")
	definition := target.Get("definition")
	name := target.Get("name").Str + definition.Get("name").Str
	body.Filter("tools", func(t *rawjson.Object) bool {
		if t.Get("name").Str != name {
			return true
		}
		t.Delete("defer_loading")
		return change.Type() == "tool_addition" && !definition.Exists()
	})
	if definition.IsObject() {
		body.Append("tools", definition.Raw)
	}
}

// AnswerEditor implements neutral.Codec.
func (codec) AnswerEditor(to neutral.Caller) func(*rawjson.Object) bool {
	keep := func(b *rawjson.Object) bool {
		if b.Type() == "tool_use" {
			b.Set("id", to.IDs.New(b.Get("id").Str))
		}
		return isNotThinking(b)
	}
	var blocks rawjson.Renumbering
	return func(e *rawjson.Object) bool {
		e.Filter("content", keep)
		e.Edit("content_block", func(b *rawjson.Object) {
			if !keep(b) {
				blocks.Drop(e.Get("index"))
			}
		})
		return blocks.Apply(e, "index")
	}
}
