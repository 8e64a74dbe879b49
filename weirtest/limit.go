package weirtest

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/allowance"
)

// A Unit is what a limit counts.
type Unit string

// The units of a limit. Tokens follows the rule of the call's provider: OpenAI
// charges the larger of the prompt and the output cap, Anthropic the uncached
// prompt and then the output, and Google the prompt alone.
const (
	Requests     Unit = "requests"
	Tokens       Unit = "tokens"
	InputTokens  Unit = "input-tokens"
	OutputTokens Unit = "output-tokens" // charged when the answer ends
	InFlight     Unit = "in-flight"     // calls under way at once; never announced
)

func (u Unit) isTokens() bool { return u == Tokens || u == InputTokens || u == OutputTokens }

// A Shape is the way in which a limit gives allowance back.
type Shape int

// The shapes of a limit.
const (
	Bucket        Shape = iota // continuously, as OpenAI and Anthropic do
	FixedWindow                // all at once, as each period ends
	SlidingWindow              // each charge one period after it was made
)

// A Limit allows N of a unit in each period. Each model has its own allowance.
//
// Unless it is Silent, it is announced as the call's provider would announce it:
// in OpenAI's or Anthropic's headers, in the body of Gemini's 429, or in the
// IETF RateLimit fields for a plain request. OpenAI's and Anthropic's headers do
// not state a period, and clients assume a minute. A limit with another period
// therefore misleads them, as Groq's daily limit does.
type Limit struct {
	// Unit is what the limit counts. Empty means Requests.
	Unit Unit
	// N is how many of the unit are allowed in each period. It must be positive.
	N int
	// Per is the length of the period. Zero means a minute.
	Per time.Duration
	// Shape is how used allowance comes back. Zero means Bucket.
	Shape Shape
	// Silent keeps the limit out of headers and error messages.
	Silent bool
	// Model is the only model that the limit applies to. Empty means all.
	Model string

	// Burst is the most that a Bucket holds. Zero means N.
	Burst int
	// Phase is how far into a FixedWindow's period the provider's clock starts.
	Phase time.Duration
	// Used is how much of the allowance is already spent when the clock starts.
	Used int
	// Outside is how much another, unseen client uses in each period, at an even rate.
	Outside int
}

func (l Limit) perMinute() int { return int(float64(l.N) / l.Per.Minutes()) }

// checkedLimits returns a copy of limits with the defaults filled in.
func checkedLimits(limits []Limit) []Limit {
	limits = slices.Clone(limits)
	for i := range limits {
		l := &limits[i]
		l.Unit, l.Per = cmp.Or(l.Unit, Requests), cmp.Or(l.Per, time.Minute)
		l.Burst, l.Silent = cmp.Or(l.Burst, l.N), l.Silent || l.Unit == InFlight
		if l.N <= 0 || l.Per < 0 || l.Burst < 0 {
			panic(fmt.Sprintf("weirtest: Limits[%d]: N, Per and Burst must be positive", i))
		}
		if l.Unit != Requests && l.Unit != InFlight && !l.Unit.isTokens() {
			panic(fmt.Sprintf("weirtest: Limits[%d]: unknown unit %q", i, l.Unit))
		}
	}
	return limits
}

// model returns a simulation of the limit, in its state when the clock starts.
func (l Limit) model() allowance.Limit {
	n := float64(l.N)
	var a allowance.Limit
	switch {
	case l.Unit == InFlight:
		a = allowance.NewInFlight(n)
	case l.Shape == FixedWindow:
		a = allowance.NewFixedWindow(n, l.Per, l.Phase)
	case l.Shape == SlidingWindow:
		a = allowance.NewSlidingWindow(n, l.Per)
	default:
		a = allowance.NewBucket(n/l.Per.Seconds(), float64(l.Burst), float64(l.Burst))
	}
	a.Charge(0, float64(l.Used))
	return a
}

// cost is what a call is charged as it arrives, and then as it ends.
func (u Unit) cost(e *Entry) (arrival, end int) {
	input, d := e.Usage.Input, e.Request.Dialect
	if d == Messages {
		input -= e.Usage.Cached
	}
	switch {
	case !u.isTokens():
		return 1, 0
	case u == OutputTokens:
		return 0, e.Usage.Output
	case u == Tokens && d == Messages:
		return input, e.Usage.Output
	case u == Tokens && (d == Chat || d == Responses):
		return max(input, e.Request.MaxTokens), 0
	}
	return input, 0
}

// A limiter is one limit in force on one model.
type limiter struct {
	*Limit    // in the provider's config, where SetLimit changes it
	allowance allowance.Limit
	outsideAt time.Duration // when the other client last took its share
}

// limitersFor returns a model's limiters, brought up to now.
func (p *Provider) limitersFor(model string, now time.Duration) []*limiter {
	limiters, ok := p.limiters[model]
	if !ok {
		for i := range p.config.Limits {
			if l := &p.config.Limits[i]; l.Model == "" || l.Model == model {
				limiters = append(limiters, &limiter{Limit: l, allowance: l.model()})
			}
		}
		p.limiters[model] = limiters
	}
	for _, lim := range limiters {
		lim.chargeOutside(now)
	}
	return limiters
}

// chargeOutside charges the limit for what the client of [Limit.Outside] has
// used up to now. Like any client, that one gets nothing while the limit is
// empty.
func (lim *limiter) chargeOutside(now time.Duration) {
	if lim.Outside <= 0 || lim.Unit == InFlight {
		return
	}
	steps := min(lim.Outside, 1000)
	step := max(lim.Per/time.Duration(steps), 1)
	for lim.outsideAt+step <= now {
		lim.outsideAt += step
		allowance.Take(lim.allowance, lim.outsideAt, float64(lim.Outside)/float64(steps))
	}
}

// charge admits a call under every limiter, or refuses it for the one that would
// make it wait longest.
func (p *Provider) charge(limiters []*limiter, e *Entry) *problem {
	var tightest *limiter
	var longest time.Duration
	for _, lim := range limiters {
		n, _ := lim.Unit.cost(e)
		if wait := lim.allowance.Wait(e.At, float64(max(n, 1))); wait > longest {
			tightest, longest = lim, wait
		}
	}
	for _, lim := range limiters {
		if tightest == nil || p.config.ChargeRefused && lim.Unit == Requests {
			n, _ := lim.Unit.cost(e)
			lim.allowance.Charge(e.At, float64(n))
		}
	}
	if tightest == nil {
		return nil
	}
	return tightest.refusal(e, p.config.Hint)
}

func (lim *limiter) refusal(e *Entry, hint Hint) *problem {
	n, _ := lim.Unit.cost(e)
	limit := *lim.Limit
	p := &problem{status: http.StatusTooManyRequests, limit: &limit, hint: hint}
	p.wait = lim.allowance.Wait(e.At, float64(max(n, 1)))
	on := fmt.Sprintf("%s on %s per min", cmp.Or(e.Request.Model, "this service"), lim.Unit)
	switch {
	case lim.Unit == InFlight:
		p.wait = time.Second // nobody knows when a call will end
	case p.wait == allowance.Never:
		p.wait = lim.Per
		p.message = fmt.Sprintf("Request too large for %s: Limit %.0f, Requested %d.", on, lim.allowance.Size(), n)
	case !lim.Silent:
		used := lim.allowance.Size() - lim.allowance.Remaining(e.At)
		p.message = fmt.Sprintf("Rate limit reached for %s: Limit %d, Used %.0f, Requested %d.", on, lim.N, used, n)
	}
	return p
}

func (lim *limiter) settle(now time.Duration, e *Entry) {
	if inFlight, ok := lim.allowance.(*allowance.InFlight); ok {
		inFlight.Release(1)
	} else if _, n := lim.Unit.cost(e); n > 0 {
		lim.allowance.Charge(now, float64(n))
	}
}

// SetLimit changes the N of [Config.Limits][i] from now on, and its Burst in
// proportion. It panics unless n is positive.
func (p *Provider) SetLimit(i, n int) {
	if n <= 0 {
		panic("weirtest: SetLimit: n must be positive")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l, now := &p.config.Limits[i], p.now()
	for model := range p.limiters {
		for _, lim := range p.limitersFor(model, now) {
			if lim.Limit == l {
				lim.allowance.Resize(now, lim.allowance.Size()*float64(n)/float64(l.N))
			}
		}
	}
	l.N, l.Burst = n, max(l.Burst*n/l.N, 1)
}

// A limitStatus is what the headers report about one limit.
type limitStatus struct {
	limit     int
	remaining float64
	untilFull time.Duration
	per       time.Duration
}

// announce writes the limit headers of dialect d, as the limits stand just after
// a call was admitted or refused.
func announce(h http.Header, d Dialect, limiters []*limiter, now time.Duration) {
	statuses := map[Unit]limitStatus{}
	for _, lim := range limiters {
		r := limitStatus{lim.N, lim.allowance.Remaining(now), lim.allowance.UntilFull(now), lim.Per}
		if other, ok := statuses[lim.Unit]; !lim.Silent && (!ok || r.remaining < other.remaining) {
			statuses[lim.Unit] = r
		}
	}
	switch d {
	case Chat, Responses:
		announceOpenAI(h, statuses)
	case Messages:
		announceAnthropic(h, statuses)
	case Plain:
		announceIETF(h, statuses)
	case Gemini, Converse:
	}
}

func announceOpenAI(h http.Header, statuses map[Unit]limitStatus) {
	for _, unit := range []Unit{Requests, Tokens} {
		if r, ok := statuses[unit]; ok {
			h.Set("X-Ratelimit-Limit-"+string(unit), strconv.Itoa(r.limit))
			h.Set("X-Ratelimit-Remaining-"+string(unit), strconv.Itoa(int(r.remaining)))
			h.Set("X-Ratelimit-Reset-"+string(unit), r.untilFull.Truncate(time.Millisecond).String())
		}
	}
}

// announceAnthropic rounds tokens to the nearest thousand, and drops the
// fraction of a second from the moment at which a limit is full.
func announceAnthropic(h http.Header, statuses map[Unit]limitStatus) {
	in, hasIn := statuses[InputTokens]
	out, hasOut := statuses[OutputTokens]
	if _, ok := statuses[Tokens]; !ok && hasIn && hasOut {
		statuses[Tokens] = limitStatus{in.limit + out.limit, in.remaining + out.remaining, max(in.untilFull, out.untilFull), in.per}
	}
	for unit, r := range statuses {
		if unit.isTokens() {
			r.remaining = math.Round(r.remaining/1000) * 1000
		}
		prefix := "Anthropic-Ratelimit-" + string(unit)
		h.Set(prefix+"-Limit", strconv.Itoa(r.limit))
		h.Set(prefix+"-Remaining", strconv.Itoa(int(r.remaining)))
		h.Set(prefix+"-Reset", time.Now().Add(r.untilFull).UTC().Format(time.RFC3339))
	}
}

func announceIETF(h http.Header, statuses map[Unit]limitStatus) {
	if r, ok := statuses[Requests]; ok {
		h.Set("Ratelimit-Policy", fmt.Sprintf(`"default";q=%d;w=%d`, r.limit, wholeSeconds(r.per)))
		h.Set("Ratelimit", fmt.Sprintf(`"default";r=%d;t=%d`, int(r.remaining), wholeSeconds(r.untilFull)))
	}
}
