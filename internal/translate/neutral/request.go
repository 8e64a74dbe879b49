// Package neutral is the one form that every format is read into and written
// from: a Request, and an answer as the events that a Sink receives.
package neutral

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Request asks a model for the next turn of a conversation.
type Request struct {
	// System holds the instructions that come before the conversation.
	System []string
	// Turns alternate between the user and the model, except that the results of
	// a model's calls may stand for the user's turn.
	Turns []Turn

	Tools []Tool
	// Extras names tools that only the provider can run and that a model can do
	// without, such as a web search offered beside the caller's own tools.
	Extras []string
	Choice Choice
	// Output is set if the answer must be JSON.
	Output *Output

	// MaxOutput caps the answer's tokens. Zero means no cap.
	MaxOutput         int
	Temperature, TopP *float64
	Stop              []string
	Stream            bool

	// Size is the length of the JSON that it was read from.
	Size int
	// Stored names something that the request needs and the provider keeps.
	Stored string
	// Obstacle names the first thing in the request that has no neutral form.
	Obstacle string

	waiting []*Call       // those with no result yet
	offered map[Name]bool // every tool that has been among Tools
}

// Role is who speaks in a turn.
type Role uint8

// The roles.
const (
	User Role = iota
	Model
	System // only as an argument to Say
)

// Turn is what one side said.
type Turn struct {
	Role  Role
	Parts []Part
	Calls []*Call
}

// Name is a tool's name, with the group that holds it in formats that have any.
type Name struct{ Space, Name string }

// Tool is one that the caller runs.
type Tool struct {
	Name
	Description string
	// Schema is the JSON Schema of its arguments, or "" if it has none.
	Schema string
	Strict bool
	// Freeform says that it takes text, not JSON.
	Freeform bool
}

// Call is a model's use of a tool. It holds its own result, so that no
// translation can part the two.
type Call struct {
	ID        string
	Tool      Name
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
	Only []Name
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
}

// Refuse notes something that has no neutral form.
func (r *Request) Refuse(format string, args ...any) {
	if r.Obstacle == "" {
		r.Obstacle = fmt.Sprintf(format, args...)
	}
}

// Refer notes something that only the provider has.
func (r *Request) Refer(what string) { r.Stored = cmp.Or(r.Stored, what) }

// Say adds a message. Instructions in the midst of a conversation become marked
// text of the user's: few servers take them there, and moving them to the top
// would change what they refer to.
func (r *Request) Say(role Role, parts ...Part) {
	parts = slices.DeleteFunc(parts, Part.Blank)
	if len(parts) == 0 {
		return
	}
	if role != User && HasMedia(parts) {
		r.Refuse("an attachment outside a user's message")
	}
	switch {
	case role == System && len(r.Turns) == 0:
		r.System = append(r.System, Text(parts))
	case role == System:
		r.Say(User, Part{Text: Instruction(Text(parts))})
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
	if n := len(r.Turns); n == 0 || r.Turns[n-1].Role != role || !r.allWait(r.Turns[n-1].Calls) {
		r.Turns = append(r.Turns, Turn{Role: role})
	}
	return &r.Turns[len(r.Turns)-1]
}

// allWait reports whether none of the latest calls has a result: whether they are all
// still at the end of those that wait.
func (r *Request) allWait(latest []*Call) bool {
	first := len(r.waiting) - len(latest)
	return len(latest) == 0 || first >= 0 && r.waiting[first] == latest[0]
}

// Call adds a call to the model's turn.
func (r *Request) Call(c Call) {
	t := r.turn(Model)
	t.Calls, r.waiting = append(t.Calls, &c), append(r.waiting, &c)
}

// Resolve gives a result to the call with this id or, where formats allow ids
// to be left out, to the first call of the named tool that has none yet.
func (r *Request) Resolve(id, tool string, result Result) {
	i := slices.IndexFunc(r.waiting, func(c *Call) bool { return id != "" && c.ID == id })
	if i < 0 {
		i = slices.IndexFunc(r.waiting, func(c *Call) bool { return c.Tool.Name == tool && (id == "" || c.ID == "") })
	}
	if i < 0 {
		r.Refuse("a tool result that answers no call")
		return
	}
	result.Parts = slices.DeleteFunc(result.Parts, Part.Blank)
	r.waiting[i].Result = &result
	// The gap is closed from the front, where it usually is.
	copy(r.waiting[1:], r.waiting[:i])
	r.waiting = r.waiting[1:]
}

// Unresolved reports whether some call has no result.
func (r *Request) Unresolved() bool { return len(r.waiting) > 0 }

// Prefilled reports whether the conversation ends with the model's own words.
func (r *Request) Prefilled() bool {
	n := len(r.Turns)
	return n > 0 && r.Turns[n-1].Role == Model && len(r.Turns[n-1].Calls) == 0
}

// Offer adds a tool, in place of any earlier one of its name.
func (r *Request) Offer(t Tool) {
	if r.offered[t.Name] {
		r.Withdraw(t.Name)
	} else if r.offered == nil {
		r.offered = map[Name]bool{}
	}
	r.Tools, r.offered[t.Name] = append(r.Tools, t), true
}

// Withdraw removes a tool.
func (r *Request) Withdraw(name Name) {
	r.Tools = slices.DeleteFunc(r.Tools, func(t Tool) bool { return t.Name == name })
}

// Instructions returns the system prompt as one text.
func (r *Request) Instructions() string { return strings.Join(r.System, "\n\n") }

// Calls yields every call in the conversation.
func (r *Request) Calls(yield func(*Call) bool) {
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
