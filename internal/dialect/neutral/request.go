package neutral

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/rawjson"
)

// Request asks a model for the next turn of a conversation.
type Request struct {
	// System holds the instructions that come before the conversation.
	System []string
	// Turns alternate between the user and the model, except that the results of
	// a model's calls may stand for the user's turn.
	Turns []Turn

	Tools []Tool
	// ProviderTools names tools that only the provider can run and that a model
	// can do without, such as a web search offered alongside the caller's own
	// tools.
	ProviderTools []string
	// Needless names tools of the provider's that have nothing to do elsewhere, such as
	// a search among tools that are all offered anyway.
	Needless []string
	Choice   Choice
	// Output is set if the answer must be JSON.
	Output *Output

	// MaxOutput caps the answer's tokens. Zero means no cap.
	MaxOutput         int
	Temperature, TopP *float64
	Stop              []string
	Stream            bool

	// Size is the length of the JSON that it was read from.
	Size int
	// Stored names state that the request refers to and the provider keeps, such
	// as an uploaded file. It is "" if there is none.
	Stored string
	// Unsupported names the first thing in the request that has no neutral form.
	// It is "" if there is none.
	Unsupported string

	pending []*ToolCall       // calls with no result yet, in order
	offered map[ToolName]bool // every tool that has been among Tools
}

// Role is who speaks in a turn.
type Role uint8

// The roles.
const (
	User Role = iota
	Model
	System // only as an argument to AddMessage
)

// Turn is what one side said.
type Turn struct {
	Role  Role
	Parts []Part
	Calls []*ToolCall
}

// ToolName is a tool's name, and its namespace in formats that group tools.
type ToolName struct{ Namespace, Name string }

// Tool is a tool that the caller runs.
type Tool struct {
	ToolName
	Description string
	// Schema is the JSON Schema of its arguments, or "" if it has none.
	Schema string
	Strict bool
	// Freeform says that it takes text, not JSON.
	Freeform bool
}

// ToolCall is a model's use of a tool. It holds its own result, so that no
// translation can separate the two.
type ToolCall struct {
	ID        string
	Tool      ToolName
	Arguments string
	Freeform  bool    `json:",omitempty"`
	Result    *Result `json:",omitempty"`
}

// Result is what a tool gave.
type Result struct {
	Parts  []Part
	Failed bool
}

// Choice is how the model may use its tools.
type Choice struct {
	Mode Mode
	// Only, if not empty, lists the tools that it may call.
	Only []ToolName
	// Serial allows one call in a turn at most.
	Serial bool
}

// Mode is whether a model must call a tool.
type Mode uint8

// The modes.
const (
	Auto Mode = iota
	None
	Required
)

// Output is the form that an answer must have.
type Output struct {
	// Schema is a JSON Schema, or "" for any JSON object.
	Schema string
	// Name and Description tell the model what the answer is for. They may be empty.
	Name, Description string
}

// DescribedSchema returns the schema with the name and the description inside it, for
// formats that have no other place for them.
func (o *Output) DescribedSchema() string {
	if o.Schema == "" || o.Name+o.Description == "" {
		return o.Schema
	}
	s := rawjson.Parse(o.Schema)
	if o.Name != "" && !s.Has("title") {
		s.Set("title", o.Name)
	}
	if own := s.Get("description").Str; o.Description != "" && o.Description != own {
		s.Set("description", strings.TrimSpace(o.Description+" "+own))
	}
	return s.String()
}

// MarkUnsupported notes something that has no neutral form.
func (r *Request) MarkUnsupported(format string, args ...any) {
	if r.Unsupported == "" {
		r.Unsupported = fmt.Sprintf(format, args...)
	}
}

// MarkStored notes that the request refers to state that the provider keeps.
func (r *Request) MarkStored(what string) { r.Stored = cmp.Or(r.Stored, what) }

// AddMessage adds a message. A system message in mid-conversation becomes marked
// text in the user's turn. Few servers take a system message there, and moving it
// to the top would change what it refers to.
func (r *Request) AddMessage(role Role, parts ...Part) {
	parts = slices.DeleteFunc(parts, Part.Blank)
	if len(parts) == 0 {
		return
	}
	if role != User && HasMedia(parts) {
		r.MarkUnsupported("an attachment outside a user's message")
	}
	switch {
	case role == System && len(r.Turns) == 0:
		r.System = append(r.System, Text(parts))
	case role == System:
		r.AddMessage(User, Part{Text: Instruction(Text(parts))})
	default:
		t := r.turn(role)
		t.Parts = append(t.Parts, parts...)
	}
}

// Instruction marks text as the system's, within a user's message.
func Instruction(text string) string {
	return "<system-reminder>\n" + text + "\n</system-reminder>"
}

// turn returns the turn that role's next words belong to.
func (r *Request) turn(role Role) *Turn {
	if n := len(r.Turns); n == 0 || r.Turns[n-1].Role != role || !r.allPending(r.Turns[n-1].Calls) {
		r.Turns = append(r.Turns, Turn{Role: role})
	}
	return &r.Turns[len(r.Turns)-1]
}

// allPending reports whether none of the latest turn's calls has a result yet. If
// none has, they are still the last entries of r.pending.
func (r *Request) allPending(latest []*ToolCall) bool {
	first := len(r.pending) - len(latest)
	return len(latest) == 0 || first >= 0 && r.pending[first] == latest[0]
}

// AddCall adds a call to the model's turn.
func (r *Request) AddCall(c ToolCall) {
	t := r.turn(Model)
	t.Calls, r.pending = append(t.Calls, &c), append(r.pending, &c)
}

// AddResult gives a result to the call with this id. Some formats allow ids to be
// left out, and then it goes to the named tool's first call that has no result.
func (r *Request) AddResult(id, tool string, result Result) {
	i := slices.IndexFunc(r.pending, func(c *ToolCall) bool { return id != "" && c.ID == id })
	if i < 0 {
		i = slices.IndexFunc(r.pending, func(c *ToolCall) bool { return c.Tool.Name == tool && (id == "" || c.ID == "") })
	}
	if i < 0 {
		r.MarkUnsupported("a tool result that answers no call")
		return
	}
	result.Parts = slices.DeleteFunc(result.Parts, Part.Blank)
	r.pending[i].Result = &result
	// Remove the call by shifting those before it, since it is usually the first.
	copy(r.pending[1:], r.pending[:i])
	r.pending = r.pending[1:]
}

// HasPendingCalls reports whether some call has no result.
func (r *Request) HasPendingCalls() bool { return len(r.pending) > 0 }

// Prefilled reports whether the conversation ends with the start of the model's
// answer, for the model to continue.
func (r *Request) Prefilled() bool {
	n := len(r.Turns)
	return n > 0 && r.Turns[n-1].Role == Model && len(r.Turns[n-1].Calls) == 0
}

// AddTool adds a tool, in place of any earlier one of its name.
func (r *Request) AddTool(t Tool) {
	if r.offered[t.ToolName] {
		r.RemoveTool(t.ToolName)
	} else if r.offered == nil {
		r.offered = map[ToolName]bool{}
	}
	r.Tools, r.offered[t.ToolName] = append(r.Tools, t), true
}

// RemoveTool removes a tool.
func (r *Request) RemoveTool(name ToolName) {
	r.Tools = slices.DeleteFunc(r.Tools, func(t Tool) bool { return t.ToolName == name })
}

// Instructions returns the system prompt as one text.
func (r *Request) Instructions() string { return strings.Join(r.System, "\n\n") }

// Calls yields every call in the conversation.
func (r *Request) Calls(yield func(*ToolCall) bool) {
	for _, t := range r.Turns {
		for _, c := range t.Calls {
			if !yield(c) {
				return
			}
		}
	}
}

// Media yields every attachment, those in tools' results included.
func (r *Request) Media(yield func(*Media) bool) {
	each := func(parts []Part) bool {
		return !slices.ContainsFunc(parts, func(p Part) bool { return p.Media != nil && !yield(p.Media) })
	}
	for _, t := range r.Turns {
		if !each(t.Parts) {
			return
		}
	}
	for c := range r.Calls {
		if c.Result != nil && !each(c.Result.Parts) {
			return
		}
	}
}

// Part is a piece of a message: Media if that is set, or else Text.
type Part struct {
	Text  string
	Media *Media
}

// Blank reports whether p is only white space, which Anthropic refuses.
func (p Part) Blank() bool { return p.Media == nil && strings.TrimSpace(p.Text) == "" }

// Text joins the text in parts.
func Text(parts []Part) string {
	var texts []string
	for _, p := range parts {
		if p.Media == nil {
			texts = append(texts, p.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

// HasMedia reports whether any of parts is an attachment.
func HasMedia(parts []Part) bool {
	return slices.ContainsFunc(parts, func(p Part) bool { return p.Media != nil })
}

// WithErrorPrefix returns a result's parts, after "Error:" if it failed. It is for
// formats that have no flag for failure.
func (r *Result) WithErrorPrefix() []Part {
	if r.Failed {
		return append([]Part{{Text: "Error:"}}, r.Parts...)
	}
	return r.Parts
}

// The media types that every format has a form for.
const (
	PDF = "application/pdf"
	// AnyImage is the type of a linked image whose address does not show its own.
	AnyImage = "image/*"
)

// Media is an attachment, given as Data or by URL.
type Media struct {
	Type string
	Data string // in standard base64
	URL  string
	Name string // of the file; it may be empty
}

// Link returns the attachment at a web address or in a data URL. assumed is its
// media type if the address does not show one.
func Link(address, assumed string) Part {
	if rest, ok := strings.CutPrefix(address, "data:"); ok {
		header, data, _ := strings.Cut(rest, ",")
		kind, _, _ := strings.Cut(header, ";")
		if !strings.HasSuffix(header, ";base64") {
			return Part{Media: &Media{Type: kind + " without base64", Data: data}}
		}
		return Inline(kind, data)
	}
	m := &Media{Type: assumed, URL: address}
	if u, err := url.Parse(address); err == nil && assumed == AnyImage {
		if kind := mime.TypeByExtension(path.Ext(u.Path)); strings.HasPrefix(kind, "image/") {
			m.Type = kind
		}
	}
	return Part{Media: m}
}

// IsImage reports whether m is a picture.
func (m *Media) IsImage() bool { return strings.HasPrefix(m.Type, "image/") }

// Address returns m's URL, which is a data URL if m is inline.
func (m *Media) Address() string {
	if m.URL != "" {
		return m.URL
	}
	return "data:" + m.Type + ";base64," + m.Data
}

// Inline returns the attachment whose data is in base64. A file of text becomes text,
// which every model takes.
func Inline(kind, data string) Part {
	if strings.HasPrefix(kind, "text/") || kind == "application/json" {
		if text, err := base64.StdEncoding.DecodeString(data); err == nil && utf8.Valid(text) {
			return Part{Text: string(text)}
		}
	}
	return Part{Media: &Media{Type: kind, Data: data}}
}

// File returns the file with this name, which may be empty. data is a data URL, a web
// address, or the bare base64 of a PDF.
func File(name, data string) Part {
	p := Part{Media: &Media{Type: PDF, Data: data}}
	if strings.Contains(data[:min(len(data), len("https:"))], ":") {
		p = Link(data, PDF)
	}
	return p.Named(name)
}

// Named returns p as the contents of a file with this name, which may be empty.
func (p Part) Named(name string) Part {
	if p.Media != nil {
		p.Media.Name = name
	} else if name != "" {
		p.Text = name + ":\n" + p.Text
	}
	return p
}
