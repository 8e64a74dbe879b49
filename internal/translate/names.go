package translate

import (
	"crypto/rand"
	"strings"

	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
)

// toolNames maps the caller's tools to names that every provider takes, and back.
type toolNames struct {
	flat  map[neutral.Name]string
	tools map[string]neutral.Tool
	// answer names the made-up tool, if any, whose arguments are the answer's text.
	answer string
}

const (
	maxName = 64
	// defaultSpace holds the tools that a prompt calls by their bare names.
	defaultSpace = "functions"
)

// add returns a new name for t, which is its own if that will do.
func (n *toolNames) add(t neutral.Tool) string {
	full := t.Name.Name
	if t.Space != "" && t.Space != defaultSpace {
		full = t.Space + "__" + full
	}
	name := profile.Plain(full)
	if name == "" || strings.ContainsAny(name[:1], "-0123456789") { // which Gemini refuses
		name = "_" + name
	}
	for _, taken := n.tools[name]; taken || len(name) > maxName; _, taken = n.tools[name] {
		const digits = 8
		name = name[:min(len(name), maxName-digits-1)] + "_" + profile.Digest(name + t.Space + t.Name.Name)[:digits]
	}
	n.flat[t.Name], n.tools[name] = name, t
	return name
}

// of returns the name for a tool that was called, and may no longer be offered.
func (n *toolNames) of(name neutral.Name) string {
	if flat, ok := n.flat[name]; ok {
		return flat
	}
	if flat, ok := n.flat[neutral.Name{Space: defaultSpace, Name: name.Name}]; ok && name.Space == "" {
		return flat
	}
	return n.add(neutral.Tool{Name: name})
}

// homeward is a Sink that undoes what fit did to tools, and gives calls ids that
// the primary will accept.
type homeward struct {
	neutral.Sink
	tools toolNames
	ids   *profile.IDs

	asText   bool            // the open call is the answer itself
	freeform bool            // the open call takes text, which is known only at its end
	input    strings.Builder // its arguments so far
}

func (h *homeward) Text(text string) {
	h.closeCall()
	h.Sink.Text(text)
}

func (h *homeward) Call(c neutral.Call) {
	h.closeCall()
	if h.asText = c.Tool.Name == h.tools.answer; h.asText {
		return
	}
	if t, ok := h.tools.tools[c.Tool.Name]; ok {
		c.Tool, c.Freeform = t.Name, t.Freeform
	} else {
		c.Tool.Name = profile.Plain(c.Tool.Name[:min(len(c.Tool.Name), maxName)]) // one that the model made up
	}
	if c.ID == "" {
		c.ID = "call_" + rand.Text()
	}
	c.ID, h.freeform = h.ids.New(c.ID), c.Freeform
	h.Sink.Call(c)
}

func (h *homeward) Arguments(fragment string) {
	switch {
	case h.asText:
		h.Sink.Text(fragment)
	case h.freeform:
		h.input.WriteString(fragment)
	default:
		h.Sink.Arguments(fragment)
	}
}

func (h *homeward) End(stop neutral.Stop, usage neutral.Usage) {
	h.closeCall()
	if h.asText && stop == neutral.Called {
		stop = neutral.Done
	}
	h.Sink.End(stop, usage)
}

func (h *homeward) closeCall() {
	if h.freeform {
		h.Sink.Arguments(neutral.UnwrapInput(h.input.String()))
		h.input.Reset()
		h.freeform = false
	}
}
