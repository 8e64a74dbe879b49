package neutral

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/rawjson"
)

// Relay takes an answer as a provider gives it, where fragments of several
// calls may be interleaved, and passes it to a Sink in order. Only what comes
// out of turn is held.
type Relay struct {
	// Model, Stop and Usage are for the format's decoder to fill in.
	Model string
	Stop  Stop
	Usage Usage

	sink   Sink
	begun  bool
	calls  []*draft
	byKey  map[int]*draft
	opened int    // how many of calls the sink has; the last is open unless sealed
	held   []byte // text that came in the midst of a call
	err    error
}

// draft is a tool call as far as it has arrived.
type draft struct {
	Call
	arguments rawjson.Partial
	sealed    bool // the sink has all of it
}

// NewRelay returns a Relay to sink. The model is the one to name if the answer
// names none.
func NewRelay(sink Sink, model string) *Relay {
	return &Relay{sink: sink, Model: model, byKey: map[int]*draft{}}
}

// Name notes the model that an answer names, if it names one.
func (r *Relay) Name(model string) { r.Model = cmp.Or(model, r.Model) }

// Refuse notes something in the answer that has no neutral form.
func (r *Relay) Refuse(what string) {
	r.err = cmp.Or(r.err, fmt.Errorf("the answer holds %s", what))
}

// Err returns the reason why the answer cannot be passed on, once there is one.
func (r *Relay) Err() error { return r.err }

func (r *Relay) begin() {
	if !r.begun {
		r.begun = true
		r.sink.Begin(r.Model)
	}
}

// Text passes on some text.
func (r *Relay) Text(text string) {
	if text != "" {
		r.held = append(r.held, text...)
		r.advance()
	}
}

// Call starts a call, which later fragments know by key. It does nothing for a
// repeat of the call that has the key, since some servers send the id with
// every fragment, and others give every call the same key.
func (r *Relay) Call(key int, id, name string) {
	if d := r.byKey[key]; d != nil && (id == "" || id == d.ID) && (name == "" || !d.sealed && !d.arguments.Complete()) {
		return
	}
	if name == "" {
		r.Refuse("a tool call with no name")
		return
	}
	d := &draft{Call: Call{ID: id, Tool: Name{Name: name}}}
	r.calls, r.byKey[key] = append(r.calls, d), d
	r.advance()
}

// HasCall reports whether a call with this id has been started.
func (r *Relay) HasCall(id string) bool {
	return slices.ContainsFunc(r.calls, func(d *draft) bool { return d.ID == id })
}

// Arguments adds to the arguments of a call.
func (r *Relay) Arguments(key int, fragment string) {
	d := r.byKey[key]
	switch {
	case fragment == "":
	case d == nil || d.sealed:
		if len(bytes.TrimSpace([]byte(fragment))) > 0 {
			r.Refuse("arguments that belong to no tool call")
		}
	default:
		if d.arguments.Add(fragment); d == r.calls[r.opened-1] {
			r.sink.Arguments(fragment)
		}
		r.advance()
	}
}

// Settle says that a call is over, and gives its arguments if none have come.
func (r *Relay) Settle(key int, arguments string) {
	if d := r.byKey[key]; d != nil && len(d.arguments.Bytes()) == 0 {
		r.Arguments(key, cmp.Or(arguments, "{}"))
	}
}

// advance passes on what is waiting, for as long as the open call is whole.
func (r *Relay) advance() {
	r.begin()
	for r.opened < len(r.calls) || len(r.held) > 0 {
		if r.opened > 0 {
			open := r.calls[r.opened-1]
			if open.sealed = open.sealed || open.arguments.Complete(); !open.sealed {
				return
			}
		}
		if r.opened == len(r.calls) {
			r.sink.Text(string(r.held))
			r.held = r.held[:0]
			return
		}
		next := r.calls[r.opened]
		r.opened++
		if r.sink.Call(next.Call); len(next.arguments.Bytes()) > 0 {
			r.sink.Arguments(string(next.arguments.Bytes()))
		}
	}
}

// Close ends an answer that its provider has finished.
func (r *Relay) Close() error {
	r.begin()
	cutShort := r.Stop == Capped || r.Stop == Filtered
	for i, d := range r.calls {
		if len(bytes.TrimSpace(d.arguments.Bytes())) == 0 && !cutShort && i < r.opened {
			d.sealed = true
			r.sink.Arguments("{}")
			r.advance()
		}
		if !d.sealed && !d.arguments.Complete() && !cutShort {
			return errors.New("the model wrote a tool call whose arguments are not a JSON object")
		}
	}
	if r.err != nil {
		return r.err
	}
	if !cutShort {
		// Gemini, and some servers of other formats, have one word for both.
		if r.Stop = Done; len(r.calls) > 0 {
			r.Stop = Called
		}
	}
	r.Usage.Cached, r.Usage.Reasoning = min(r.Usage.Cached, r.Usage.Input), min(r.Usage.Reasoning, r.Usage.Output)
	r.sink.End(r.Stop, r.Usage)
	return nil
}
