package chat

import (
	"cmp"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

// EditRequest changes what p would refuse in a request of its own format.
func (Codec) EditRequest(body *rawjson.Object, r *neutral.Request, p profile.Profile) error {
	if err := admit(p, r.Stop, r.Choice.Mode == neutral.Required); err != nil {
		return err
	}
	body.Set("model", p.Model)
	for _, key := range []string{"max_tokens", "max_completion_tokens"} {
		if n := rawjson.Count(body.Get(key)); n > 0 {
			body.Set(key, p.Lower(n))
		}
		if p.Reasons() || !p.Home && p.Server != profile.OpenAI {
			body.Rename(key, capKey(p))
		}
	}
	dropRefused(body, r, p)

	ids, last := p.IDs(), ""
	body.Each("messages", func(m *rawjson.Object) {
		role := m.Get("role").Str
		switch {
		case role == "assistant":
			editAssistant(m, p, p.Home, ids.New)
		case role == "tool":
			m.Set("tool_call_id", ids.Of(m.Get("tool_call_id").Str))
		case role == "developer" && !p.Home && p.Server != profile.OpenAI:
			m.Set("role", "system")
		case role == "user" && last == "tool" && p.Mistral():
			m.Precede(message{Role: "assistant", Content: bridge})
		}
		last = role
	})
	return nil
}

func dropRefused(body *rawjson.Object, r *neutral.Request, p profile.Profile) {
	if p.FixedSampling() {
		body.Delete("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
	}
	if p.GPTBefore(500) {
		body.Delete("reasoning_effort", "verbosity")
	}
	if p.OSeries() {
		body.Delete("parallel_tool_calls", "verbosity")
	}
	switch {
	case p.Home:
	case p.Server == profile.Mistral:
		body.Rename("seed", "random_seed")
		body.Delete("stream_options", "user", "reasoning_effort")
		fallthrough
	case p.Server != profile.OpenAI:
		body.Delete("store", "metadata", "service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "verbosity")
	}
	if p.Server == profile.Ollama && r.Choice.Mode == neutral.None {
		body.Delete("tools", "tool_choice")
	}
}

// editAssistant makes a message, or a delta of one, fit to be sent to p.
func editAssistant(m *rawjson.Object, p profile.Profile, home bool, id func(string) string) {
	m.Delete("reasoning_details", "thinking_blocks", "extra_content") // signed
	if !home && p.Server != profile.DeepSeek {
		m.Delete("reasoning_content", "reasoning")
	}
	if m.Filter("content", func(part *rawjson.Object) bool { return part.Type() != "thinking" }) {
		m.Set("content", "")
	}
	m.Each("tool_calls", func(c *rawjson.Object) {
		c.Delete("extra_content")
		if c.Get("id").Str == "" {
			return
		}
		if c.Set("id", id(c.Get("id").Str)); p.Server == profile.Google {
			c.SetRaw("extra_content", unsigned)
		}
	})
	if p.Server == profile.DeepSeek && rawjson.NonEmpty(m.Get("tool_calls")) {
		m.Set("reasoning_content", cmp.Or(m.Get("reasoning_content").Str, m.Get("reasoning").Str))
	}
}

// Filter returns a function that takes from an answer, or from each chunk of
// one, what the caller's primary would later refuse.
func (Codec) Filter(to profile.Caller) func(*rawjson.Object) bool {
	return func(chunk *rawjson.Object) bool {
		chunk.Each("choices", func(choice *rawjson.Object) {
			choice.Edit("message", func(m *rawjson.Object) { editAssistant(m, to.Primary, to.Home, to.IDs.New) })
			choice.Edit("delta", func(m *rawjson.Object) { editAssistant(m, to.Primary, to.Home, to.IDs.Of) })
		})
		return true
	}
}
