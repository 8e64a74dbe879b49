package neutral

// Sink receives an answer as events: Begin, then text and calls in any order,
// then End. A call is over at the first event after it that is not Arguments.
// An answer that breaks off never gets its End.
type Sink interface {
	Begin(model string)
	Text(text string)
	// Call opens a call, whose arguments are yet to come.
	Call(c Call)
	Arguments(fragment string)
	End(stop Stop, usage Usage)
}

// Stop is why an answer ended.
type Stop string

// The reasons.
const (
	Done     Stop = "done"     // the model had finished, or met a stop sequence
	Called   Stop = "called"   // it waits for the results of its calls
	Capped   Stop = "capped"   // it ran out of tokens
	Filtered Stop = "filtered" // it, or its provider, declined
)

// Usage is an answer's cost in tokens.
type Usage struct {
	Input, Output int
	// Cached is a part of Input, and Reasoning a part of Output.
	Cached, Reasoning int
}

// Answer is a whole answer. As a Sink, it gathers one.
type Answer struct {
	Model string
	// Content is all of its text.
	Content string
	Calls   []Call `json:",omitempty"`
	Stop    Stop
	Usage   Usage

	pending []byte // the text or arguments being gathered
	inCall  bool
}

// Complete reports whether the model ended the answer by itself.
func (a *Answer) Complete() bool { return a.Stop == Done || a.Stop == Called }

// HasCalls reports whether the answer calls a tool.
func (a *Answer) HasCalls() bool { return len(a.Calls) > 0 }

// Begin implements Sink.
func (a *Answer) Begin(model string) { a.Model = model }

// Text implements Sink.
func (a *Answer) Text(text string) {
	if a.inCall {
		a.settle()
	}
	a.pending = append(a.pending, text...)
}

// Call implements Sink.
func (a *Answer) Call(c Call) {
	a.settle()
	a.Calls, a.inCall = append(a.Calls, c), true
}

// Arguments implements Sink.
func (a *Answer) Arguments(fragment string) { a.pending = append(a.pending, fragment...) }

// End implements Sink.
func (a *Answer) End(stop Stop, usage Usage) {
	a.settle()
	a.Stop, a.Usage = stop, usage
}

func (a *Answer) settle() {
	if a.inCall {
		a.Calls[len(a.Calls)-1].Arguments = string(a.pending)
	} else {
		a.Content += string(a.pending)
	}
	a.pending, a.inCall = nil, false
}

// Replay sends the answer to s.
func (a *Answer) Replay(s Sink) {
	s.Begin(a.Model)
	if a.Content != "" {
		s.Text(a.Content)
	}
	for _, c := range a.Calls {
		arguments := c.Arguments
		c.Arguments = ""
		s.Call(c)
		s.Arguments(arguments)
	}
	s.End(a.Stop, a.Usage)
}
