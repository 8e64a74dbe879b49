package weirtest

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A Fault says which calls go wrong, and how. With only an Effect, it is all of
// them; each other field narrows it.
type Fault struct {
	// Effect is what happens to the calls that the fault applies to.
	Effect Effect

	// After is when the fault begins, on the provider's clock.
	After time.Duration
	// For is how long it lasts. Zero means for ever.
	For time.Duration
	// When selects the calls that it applies to. Nil means all. It may be called
	// concurrently.
	When func(*Request) bool
	// Skip is how many of those calls pass unharmed first.
	Skip int
	// Count is how many calls it then affects. Zero means all.
	Count int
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

// A Point is a position in a stream: the number of events sent before it, or one
// of the constants. A number past the end means just before the last event. An
// answer that is not streamed counts as two events, the halves of its body.
type Point int

// Points whose number of preceding events differs between dialects.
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

// skipsLimits reports whether the effect ends the call before the limits see it.
func (e Effect) skipsLimits() bool { return e.kind == refuse || e.kind == hang || e.kind == reset }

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

// Inject adds a fault, which is tried after the existing ones, until stop is
// called. Its After counts from now.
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

// dueEffect returns the effect of the first fault that is due.
func dueEffect(faults []*activeFault, now time.Duration) Effect {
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

// statusOverloaded is Anthropic's own status for an overload.
const statusOverloaded = 529

// A Hint is a set of ways in which a refusal says when to come back. Combine
// them with |.
type Hint uint8

// The forms of hint.
const (
	NoHint             Hint = 0
	RetryAfter         Hint = 1 << iota // Retry-After in whole seconds, rounded up
	RetryAfterFraction                  // Retry-After: 1.5
	RetryAfterDate                      // Retry-After as an HTTP date
	RetryAfterUnix                      // Retry-After as a Unix time
	RetryAfterMs                        // Retry-After-Ms
	InBody                              // in the message, and in Gemini's RetryInfo
)

// A problem is an error reply, before a dialect has given it a body.
type problem struct {
	status  int
	cause   cause
	message string // empty for the usual words
	hint    Hint
	wait    time.Duration
	limit   *Limit // that refused the call, if one did
}

// A cause tells apart the errors that share a status.
type cause int

const (
	general cause = iota
	noCredit
	overflow
)

// statusIn is the status that a dialect gives the problem. They disagree on
// spent credit.
func (p problem) statusIn(d Dialect) int {
	switch {
	case p.cause == noCredit && d == Messages:
		return http.StatusBadRequest
	case p.cause == noCredit && (d == Chat || d == Responses):
		return http.StatusTooManyRequests
	}
	return p.status
}

func (p problem) setHint(h http.Header) {
	at := time.Now().Add(p.wait + time.Second - 1) // both forms drop the fraction
	switch {
	case p.hint&RetryAfter != 0:
		h.Set("Retry-After", strconv.Itoa(wholeSeconds(p.wait)))
	case p.hint&RetryAfterFraction != 0:
		h.Set("Retry-After", strconv.FormatFloat(p.wait.Seconds(), 'f', -1, 64))
	case p.hint&RetryAfterDate != 0:
		h.Set("Retry-After", at.UTC().Format(http.TimeFormat))
	case p.hint&RetryAfterUnix != 0:
		h.Set("Retry-After", strconv.FormatInt(at.Unix(), 10))
	}
	if p.hint&RetryAfterMs != 0 {
		h.Set("Retry-After-Ms", strconv.FormatInt(wholeMs(p.wait).Milliseconds(), 10))
	}
}

func wholeSeconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

func wholeMs(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1).Truncate(time.Millisecond)
}

// text is the message, followed by the hint in the given form if one is due.
func (p problem) text(hintForm string) string {
	text := cmp.Or(p.message, p.defaultMessage())
	if p.hint&InBody != 0 {
		text += " " + fmt.Sprintf(hintForm, fmt.Sprintf("%gs", wholeMs(p.wait).Seconds()))
	}
	return text
}

func (p problem) defaultMessage() string {
	switch p.status {
	case http.StatusTooManyRequests:
		return "Rate limit reached."
	case http.StatusInternalServerError:
		return "The server had an error while processing your request."
	case http.StatusServiceUnavailable:
		return "The model is overloaded. Please try again later."
	case statusOverloaded:
		return "Overloaded"
	}
	return cmp.Or(http.StatusText(p.status), "Error")
}
