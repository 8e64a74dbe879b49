package weirtest

import (
	"net/http"
	"slices"
	"time"
)

// A Fault says which calls go wrong, and how. With only an Effect, it is all of
// them; each other field narrows it.
type Fault struct {
	Effect Effect

	After time.Duration       // when it begins, on the provider's clock
	For   time.Duration       // how long it lasts; zero means for ever
	When  func(*Request) bool // which calls it is for; may be called concurrently
	Skip  int                 // how many of those calls it lets pass first
	Count int                 // how many it then strikes; zero means all
}

// An Effect is what a fault does to a call. The zero Effect does nothing.
type Effect struct {
	kind    effectKind
	problem *problem
	at      Point
	stall   time.Duration
}

type effectKind int

const (
	none effectKind = iota
	refuse
	hang
	reset
	errorEvent
	cut
	closeEarly
	stall
)

// A Point is a place in a stream: the number of events sent before it, or one of
// the constants. It never falls after the last event. An answer that is not
// streamed has two events, the halves of its body.
type Point int

// Places that are at a different number in each dialect.
const (
	BeforeContent Point = -1 // after the opening events
	AfterContent  Point = -2 // after the first piece of the answer
)

// Status answers with an error status, such as 500, 503 or 529, and the body
// that the call's provider gives it. A 429 has no hint.
func Status(code int) Effect { return Hinted(code, 0, NoHint) }

// Throttle answers 429, and asks the client to wait.
func Throttle(wait time.Duration, hint Hint) Effect {
	return Hinted(http.StatusTooManyRequests, wait, hint)
}

// Hinted is [Status] with a request to wait.
func Hinted(code int, wait time.Duration, hint Hint) Effect {
	return Effect{kind: refuse, problem: &problem{status: code, wait: wait, hint: hint}}
}

// SpentCredit says that the account has no money left: a 429 from OpenAI, a 400
// from Anthropic and otherwise a 402.
func SpentCredit() Effect {
	return Effect{kind: refuse, problem: &problem{status: http.StatusPaymentRequired, cause: noCredit}}
}

// ContextOverflow says that the prompt is longer than the model's context.
func ContextOverflow() Effect {
	return Effect{kind: refuse, problem: &problem{status: http.StatusBadRequest, cause: overflow}}
}

// Hang never answers: the call lasts until the client gives up.
func Hang() Effect { return Effect{kind: hang} }

// Reset resets the connection without answering.
func Reset() Effect { return Effect{kind: reset} }

// ErrorEvent answers 200 and then ends the stream with the dialect's error
// event. An answer that is not streamed is an error's body under a 200.
func ErrorEvent(at Point) Effect { return Effect{kind: errorEvent, at: at} }

// Cut answers 200 and then drops the connection.
func Cut(at Point) Effect { return Effect{kind: cut, at: at} }

// CloseEarly answers 200 and then ends the body cleanly, as if it were complete.
func CloseEarly(at Point) Effect { return Effect{kind: closeEarly, at: at} }

// Stall answers 200, falls silent for d, and then carries on. If d is zero the
// silence lasts until the client gives up.
func Stall(at Point, d time.Duration) Effect { return Effect{kind: stall, at: at, stall: d} }

// preempts reports whether the call never gets as far as the limits.
func (e Effect) preempts() bool { return e.kind == refuse || e.kind == hang || e.kind == reset }

// status is zero for an effect that sends none.
func (e Effect) status(d Dialect) int {
	if e.problem == nil {
		return 0
	}
	return e.problem.statusIn(d)
}

// index is the number of events that precede the point.
func (p Point) index(events []event) int {
	n := int(p)
	if p < 0 {
		n = max(slices.IndexFunc(events, func(e event) bool { return e.content }), 0)
	}
	if p == AfterContent {
		n++
	}
	return min(n, len(events)-1)
}

type activeFault struct {
	Fault
	seen int // guarded by the provider's mutex
}

// Inject adds a fault, behind those that there are, until stop is called. Its
// After counts from now.
func (p *Provider) Inject(f Fault) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.After += p.now()
	added := &activeFault{Fault: f}
	p.faults = append(p.faults, added)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(f *activeFault) bool { return f == added })
	}
}

// candidates returns the faults that are meant for req. Their predicates run
// outside the lock, so that they may use the provider.
func (p *Provider) candidates(req *Request) []*activeFault {
	p.mu.Lock()
	faults := slices.Clone(p.faults)
	p.mu.Unlock()
	return slices.DeleteFunc(faults, func(f *activeFault) bool { return f.When != nil && !f.When(req) })
}

// strike returns the effect of the first fault that is due.
func strike(faults []*activeFault, now time.Duration) Effect {
	for _, f := range faults {
		if now < f.After || f.For > 0 && now-f.After >= f.For {
			continue
		}
		if f.seen++; f.seen > f.Skip && (f.Count == 0 || f.seen-f.Skip <= f.Count) {
			return f.Effect
		}
	}
	return Effect{}
}
