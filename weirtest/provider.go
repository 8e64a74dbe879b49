// Package weirtest is a simulated model provider for tests: it answers like
// OpenAI, Anthropic or Google, enforces rate limits as they do, and fails when
// and how you tell it to. It needs no key and no network.
//
// A [Provider] tells the dialect from the end of the path, whatever precedes it:
//
//	POST …/chat/completions            Chat Completions
//	POST …/responses                   Responses
//	POST …/messages                    Messages
//	POST …/models/M:generateContent    Gemini, and :streamGenerateContent
//
// It also counts tokens and lists models. Any other path is a plain HTTP
// service, under the same limits and faults.
//
// The provider shares no code with the parts of weir that read these formats or
// pace calls, so its [Stats] and [Provider.Log] are independent evidence of what
// a client really did.
package weirtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// Config describes a provider. The zero Config answers every call at once.
type Config struct {
	// Answer decides what to say to a call that was admitted. It may be called
	// concurrently. Nil answers [DefaultText].
	Answer func(*Request) Answer

	// Strict refuses, with a 400, what the real provider would: unknown
	// parameters and roles, bad call ids, calls and results that do not pair up,
	// schemas that it does not take, and reasoning that this provider did not sign
	// for the same model. A model's name brings in the rules of its family.
	Strict bool
	// Reasoning opens every answer with reasoning, signed where the dialect signs it.
	Reasoning bool

	// Latency is the range from which each answer's duration is drawn. A stream
	// opens halfway through, and spreads its events over the rest.
	Latency Range
	// Seed seeds those draws.
	Seed uint64

	// Limits must all have room for a call, or it gets a 429.
	Limits []Limit
	// Hint is how such a 429 says when to come back. Zero is not at all.
	Hint Hint
	// ChargeRefused makes such a 429 count against the request limits, as
	// OpenAI's does.
	ChargeRefused bool
	// CacheHit is the share of each prompt, from 0 to 1, that is reported as read
	// from the prompt cache. In Messages those tokens are free of limits.
	CacheHit float64

	// Faults are tried in order, before the limits. The first that applies wins.
	Faults []Fault
}

// A Range is a span of durations. If Max is below Min, it is exactly Min.
type Range struct{ Min, Max time.Duration }

// A Provider is a simulated provider, and an [http.Handler]. It is safe for
// concurrent use.
//
// Its clock starts at the first call, so that a script plays out the same way
// however long the client takes to start. A call is a generation or a plain
// request; counting tokens and listing models are never limited or faulted.
type Provider struct {
	config Config
	doors  doors
	secret string // tells its signatures from another provider's

	mu     sync.Mutex
	start  time.Time // zero until the first call
	rng    *rand.Rand
	meters map[string][]*meter // by model
	faults []*activeFault
	stats  Stats
	log    []*Entry
}

// New returns a provider. Serve it with [Provider.Listen], [Provider.Transport]
// or a server of your own. It panics if a limit is not valid.
func New(c Config) *Provider {
	c.Limits = checkedLimits(c.Limits)
	p := &Provider{
		config: c,
		secret: fmt.Sprint(rand.Uint64()),
		rng:    rand.New(rand.NewPCG(c.Seed, 0)),
		meters: map[string][]*meter{},
	}
	for _, f := range c.Faults {
		p.Inject(f)
	}
	return p
}

// Elapsed is the time on the provider's clock: zero until the first call.
func (p *Provider) Elapsed() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now()
}

func (p *Provider) now() time.Duration {
	if p.start.IsZero() {
		return 0
	}
	return time.Since(p.start)
}

// ServeHTTP implements [http.Handler].
func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req, err := readRequest(r)
	if err == nil && p.config.Strict && req.side == nil {
		err = p.inspect(req)
	}
	x := &exchange{w: w, ctx: r.Context(), req: req, wire: wireOf(req.Dialect)}
	switch {
	case err != nil:
		p.note(req, Invalid, http.StatusBadRequest)
		x.refuse(problem{status: http.StatusBadRequest, message: err.Error()})
	case req.side != nil:
		status, body := req.side(req)
		p.note(req, Aside, status)
		x.send(status, body)
	default:
		p.call(x)
	}
}

// call takes a generation or a plain request through faults and limits.
func (p *Provider) call(x *exchange) {
	v := p.admit(x.req, p.candidates(x.req), x.w.Header())
	switch {
	case v.problem != nil:
		x.refuse(*v.problem)
	case v.effect.kind == hang:
		<-x.ctx.Done()
	case v.effect.kind == reset:
		x.reset()
	default:
		p.answer(x, v)
	}
}

// A verdict is what was decided about a call on its arrival.
type verdict struct {
	entry   *Entry
	serial  int      // unique to the call, for ids
	problem *problem // set if the call gets an error status
	effect  Effect
	latency time.Duration
}

// admit judges a call in one atomic step, and announces the limits in h.
func (p *Provider) admit(req *Request, faults []*activeFault, h http.Header) verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.start.IsZero() {
		p.start = time.Now()
	}
	now := p.now()
	v := verdict{entry: p.record(req, now), serial: len(p.log), effect: strike(faults, now)}
	v.entry.Usage = p.promptUsage(req)
	p.stats.Calls++

	if v.effect.preempts() {
		v.problem = v.effect.problem
		p.conclude(v.entry, Faulted, v.effect.status(req.Dialect))
		return v
	}
	meters := p.metersFor(req.Model, now)
	v.problem = p.charge(meters, v.entry)
	announce(h, req.Dialect, meters, now)
	if v.problem != nil {
		p.conclude(v.entry, Refused, v.problem.status)
		return v
	}
	p.stats.InFlight++
	p.stats.PeakInFlight = max(p.stats.PeakInFlight, p.stats.InFlight)
	v.latency = p.config.Latency.draw(p.rng)
	return v
}

func (r Range) draw(rng *rand.Rand) time.Duration {
	if r.Max <= r.Min {
		return r.Min
	}
	return r.Min + time.Duration(rng.Int64N(int64(r.Max-r.Min)))
}

func (p *Provider) promptUsage(req *Request) Usage {
	cached := int(float64(req.InputTokens) * p.config.CacheHit)
	return Usage{Input: req.InputTokens, Cached: cached}
}

// answer plays an admitted call's answer, whole or spoiled.
func (p *Provider) answer(x *exchange, v verdict) {
	a := Answer{Text: DefaultText}
	if p.config.Answer != nil {
		a = p.config.Answer(x.req)
	}
	if a.Latency != 0 {
		v.latency = a.Latency
	}
	r := newReply(x.req, a, p.promptUsage(x.req), v.serial)
	r.reasons, r.signature = p.config.Reasoning, p.signature(x.req.Model)
	x.play(r, v.latency, v.effect, func(result Result) { p.settle(v, r.usage, result) })
}

// settle closes the books on an admitted call.
func (p *Provider) settle(v verdict, usage Usage, result Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	v.entry.Usage, v.entry.Latency = usage, v.latency
	now := p.now()
	for _, m := range p.metersFor(v.entry.Request.Model, now) {
		m.settle(now, v.entry)
	}
	p.stats.InFlight--
	p.conclude(v.entry, result, http.StatusOK)
}
