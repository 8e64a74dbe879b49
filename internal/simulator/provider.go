package simulator

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/policy"
)

// Provider describes how a provider limits its callers, and what it tells them.
type Provider struct {
	// Limit is the limit, or nil for none. It counts requests unless Tokens is set.
	Limit allowance.Limit
	// Also is a second limit on requests, which is never announced.
	Also allowance.Limit

	// Tokens makes Limit count the tokens of prompts from 0.6 to 20 KB.
	Tokens bool
	// Announce gives Limit in each reply, as a limit by the minute. Coarse
	// rounds its tokens to thousands and its reset to seconds.
	Announce, Coarse bool
	// Hint gives the wait, in whole seconds, with each refusal.
	Hint bool
	// ChargeRefused makes refused calls count against Limit.
	ChargeRefused bool

	// RandomRefusals is the share of calls that are refused for no reason.
	RandomRefusals float64
	// Outsider is what someone else takes from Limit each second, while it lasts.
	Outsider float64
	// At ResizeAt, if that is not zero, Limit is multiplied by ResizeBy.
	ResizeAt time.Duration
	ResizeBy float64
}

// MeanTokens is about what a call costs a Provider that counts Tokens.
const MeanTokens = 2600

type request struct {
	latency time.Duration
	size    policy.Size
	usage   policy.Usage
	cost    float64 // to the provider's Limit
}

type provider struct {
	Provider
	rand         *rand.Rand
	bytesToToken float64
	outsiderAt   time.Duration
}

func newProvider(p *Provider, r *rand.Rand) *provider {
	return &provider{Provider: *p, rand: r, bytesToToken: 3 + 2*r.Float64()}
}

func (p *provider) limits() (all []allowance.Limit) {
	for _, l := range []allowance.Limit{p.Limit, p.Also} {
		if l != nil {
			all = append(all, l)
		}
	}
	return all
}

func (p *provider) newRequest(latency time.Duration) request {
	r := request{latency: latency, cost: 1}
	if p.Tokens {
		r.size.Text = 600 + p.rand.IntN(19400)
		input := float64(r.size.Text) / p.bytesToToken * (0.9 + 0.2*p.rand.Float64())
		r.usage = policy.Usage{Input: int(input), Output: 10 + p.rand.IntN(100)}
		r.cost = float64(r.usage.Input + r.usage.Output)
	}
	return r
}

// receive decides on r.
func (p *provider) receive(r *request, now time.Duration) policy.Result {
	p.catchUp(now)
	var wait time.Duration
	if p.Limit != nil {
		wait = p.Limit.Wait(now, r.cost)
	}
	if p.Also != nil {
		wait = max(wait, p.Also.Wait(now, 1))
	}
	if p.rand.Float64() < p.RandomRefusals {
		wait = max(wait, 1)
	}

	res := policy.Result{Status: 200, Usage: r.usage}
	if wait > 0 {
		res = policy.Result{Outcome: policy.Throttled, Status: 429}
	}
	if wait == allowance.Never {
		wait = time.Second
	}
	if p.Hint {
		res.Hint = ceil(wait, time.Second)
	}
	if p.Limit != nil && (wait == 0 || p.ChargeRefused) {
		p.Limit.Charge(now, r.cost)
	}
	if p.Also != nil && wait == 0 {
		p.Also.Charge(now, 1)
	}
	if p.Announce {
		res.Limits = []policy.LimitHeaders{p.headers(now)}
	}
	return res
}

// catchUp applies what has happened to the limit since the last call.
func (p *provider) catchUp(now time.Duration) {
	for step := time.Duration(float64(time.Second) / p.Outsider); p.Outsider > 0 && p.outsiderAt+step <= now; {
		p.outsiderAt += step
		allowance.Take(p.Limit, p.outsiderAt, 1)
	}
	if p.ResizeAt != 0 && now >= p.ResizeAt {
		p.Limit.Resize(now, p.Limit.Size()*p.ResizeBy)
		p.ResizeAt = 0
	}
}

func (p *provider) headers(now time.Duration) policy.LimitHeaders {
	r := policy.LimitHeaders{
		Limit: p.Limit.Size(), Remaining: math.Floor(p.Limit.Remaining(now)),
		Window: time.Minute, Grain: time.Millisecond,
	}
	if p.Tokens {
		r.Unit = policy.Tokens
	}
	if p.Coarse {
		r.Grain = time.Second
	}
	if p.Coarse && p.Tokens {
		r.Remaining = 1000 * math.Round(r.Remaining/1000)
	}
	r.Reset = ceil(p.Limit.UntilFull(now), r.Grain)
	return r
}

// finish ends a served call, whose result is res, after latency.
func (p *provider) finish(res *policy.Result, latency time.Duration) {
	for _, l := range p.limits() {
		if slots, ok := l.(*allowance.InFlight); ok {
			slots.Release(1)
		}
	}
	if p.Coarse && p.Announce { // The reset is a date, so it has come nearer.
		res.Limits[0].Reset = max(res.Limits[0].Reset-latency, 0)
	}
}

func ceil(d, grain time.Duration) time.Duration { return (d + grain - 1).Truncate(grain) }
