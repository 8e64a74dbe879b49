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
// It also knows the clouds' paths:
//
//	POST …/model/M/invoke              Messages on Bedrock, and /invoke-with-response-stream
//	POST …/model/M/converse            Converse on Bedrock, and /converse-stream
//	POST …/models/M:rawPredict         Messages on Vertex AI, and :streamRawPredict
//	POST …/deployments/M/…             OpenAI's formats on Azure
//	POST …/token                       an OAuth token, for any form that asks for one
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

	// Strict refuses, with a 400, what the real provider would: unknown parameters
	// and roles, bad tool call ids, tool calls and results that do not pair up,
	// unsupported schemas, and reasoning that this provider did not sign for the
	// same model. Rules that are particular to a family of models, such as
	// Mistral's, apply according to the model's name.
	Strict bool
	// AWSSecret, if set, is the secret access key with which requests to Bedrock's paths
	// must be signed. A signature that is wrong, or over five minutes old, gets a 403.
	AWSSecret string
	// Reasoning opens every answer with reasoning, signed where the dialect signs it.
	Reasoning bool

	// Latency is the range from which each answer's duration is drawn. A stream
	// opens halfway through, and spreads its events over the rest.
	Latency Range
	// Seed seeds those draws.
	Seed uint64

	// Limits must all have room for a call, or it gets a 429.
	Limits []Limit
	// Hint is how such a 429 says when to retry. Zero means that it does not say.
	Hint Hint
	// ChargeRefused makes such a 429 count against the request limits, as
	// OpenAI's does.
	ChargeRefused bool
	// CacheHit is the share of each prompt, from 0 to 1, that is reported as read
	// from the prompt cache. In Messages those tokens do not count against limits.
	CacheHit float64

	// Faults are tried in order, before the limits. The first that applies wins.
	Faults []Fault
}

// A Range is a span from which durations are drawn uniformly. If Max is not
// above Min, every duration is Min.
type Range struct {
	Min time.Duration // the shortest duration
	Max time.Duration // the upper bound, which is never itself drawn
}

// A Provider is a simulated provider, and an [http.Handler]. It is safe for
// concurrent use.
//
// Its clock starts at the first call, so that a script plays out the same way
// however long the client takes to start. A call is a generation or a plain
// request; counting tokens and listing models are never limited or faulted.
type Provider struct {
	config  Config
	servers servers
	secret  string // makes its reasoning signatures differ from another provider's

	mu       sync.Mutex
	start    time.Time // zero until the first call
	rng      *rand.Rand
	limiters map[string][]*limiter // by model
	faults   []*activeFault
	stats    Stats
	log      []*Entry
}

// New returns a provider. Serve it with [Provider.Listen], [Provider.Transport]
// or a server of your own. It panics if a limit is not valid.
func New(c Config) *Provider {
	c.Limits = checkedLimits(c.Limits)
	p := &Provider{
		config:   c,
		secret:   fmt.Sprint(rand.Uint64()),
		rng:      rand.New(rand.NewPCG(c.Seed, 0)),
		limiters: map[string][]*limiter{},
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
	if err == nil && p.config.Strict && req.aux == nil {
		err = p.validate(req)
	}
	x := &exchange{w: w, ctx: r.Context(), req: req, wire: wireOf(req.Dialect)}
	if req.Cloud == Bedrock {
		x.wire = bedrockWire{x.wire}
	}
	switch forbidden := p.checkSignature(r, req); {
	case forbidden != nil:
		p.logNonCall(req, Forbidden, http.StatusForbidden)
		x.refuse(problem{status: http.StatusForbidden, message: forbidden.Error()})
	case err != nil:
		p.logNonCall(req, Invalid, http.StatusBadRequest)
		x.refuse(problem{status: http.StatusBadRequest, message: err.Error()})
	case req.aux != nil:
		status, body := req.aux(req)
		p.logNonCall(req, Aside, status)
		x.send(status, body)
	default:
		p.call(x)
	}
}

// call takes a generation or a plain request through faults and limits.
func (p *Provider) call(x *exchange) {
	adm := p.admit(x.req, p.candidates(x.req), x.w.Header())
	switch {
	case adm.problem != nil:
		x.refuse(*adm.problem)
	case adm.effect.kind == hang:
		<-x.ctx.Done()
	case adm.effect.kind == reset:
		x.reset()
	default:
		p.answer(x, adm)
	}
}

// An admission is what the provider decided about a call when it arrived.
type admission struct {
	entry   *Entry
	serial  int      // unique to the call, for ids
	problem *problem // set if the call gets an error status
	effect  Effect
	latency time.Duration
}

// admit applies the faults and limits to a call in one atomic step, and writes
// the limit headers to h.
func (p *Provider) admit(req *Request, faults []*activeFault, h http.Header) admission {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.start.IsZero() {
		p.start = time.Now()
	}
	now := p.now()
	adm := admission{entry: p.record(req, now), serial: len(p.log), effect: dueEffect(faults, now)}
	adm.entry.Usage = p.promptUsage(req)
	p.stats.Calls++

	if adm.effect.skipsLimits() {
		adm.problem = adm.effect.problem
		p.finishEntry(adm.entry, Faulted, adm.effect.status(req.Dialect))
		return adm
	}
	limiters := p.limitersFor(req.Model, now)
	adm.problem = p.charge(limiters, adm.entry)
	if req.Cloud != Bedrock && req.Cloud != Vertex {
		announce(h, req.Dialect, limiters, now)
	}
	if adm.problem != nil {
		p.finishEntry(adm.entry, Refused, adm.problem.status)
		return adm
	}
	p.stats.InFlight++
	p.stats.PeakInFlight = max(p.stats.PeakInFlight, p.stats.InFlight)
	adm.latency = p.config.Latency.draw(p.rng)
	return adm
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

// answer sends an admitted call's answer, with the effect of any fault.
func (p *Provider) answer(x *exchange, adm admission) {
	a := Answer{Text: DefaultText}
	if p.config.Answer != nil {
		a = p.config.Answer(x.req)
	}
	if a.Latency != 0 {
		adm.latency = a.Latency
	}
	r := newReply(x.req, a, p.promptUsage(x.req), adm.serial)
	r.reasons, r.signature = p.config.Reasoning, p.signature(x.req.Model)
	x.play(r, adm.latency, adm.effect, func(result Result) { p.settle(adm, r.usage, result) })
}

// settle records the end of an admitted call, and charges the limits for it.
func (p *Provider) settle(adm admission, usage Usage, result Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	adm.entry.Usage, adm.entry.Latency = usage, adm.latency
	now := p.now()
	for _, m := range p.limitersFor(adm.entry.Request.Model, now) {
		m.settle(now, adm.entry)
	}
	p.stats.InFlight--
	p.finishEntry(adm.entry, result, http.StatusOK)
}
