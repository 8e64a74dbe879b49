package weirtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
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
// Unless it is Silent, it is announced as the call's provider would: in OpenAI's
// or Anthropic's headers, in the body of Gemini's 429, or in the IETF RateLimit
// fields for a plain request. The first two cannot name a period and mean a
// minute, so for them any other period is misleading, as Groq's is.
type Limit struct {
	Unit   Unit // empty means Requests
	N      int
	Per    time.Duration // zero means a minute
	Shape  Shape
	Silent bool
	Model  string // the only model that it applies to; empty means all

	Burst   int           // the most that a Bucket holds; zero means N
	Phase   time.Duration // how far into a FixedWindow the clock starts
	Used    int           // gone already when the clock starts
	Outside int           // taken in each period, evenly, by some other client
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

// model returns the limit's allowance as it stands when the clock starts.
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

// A meter is one limit in force on one model.
type meter struct {
	*Limit    // in the provider's config, where SetLimit changes it
	allowance allowance.Limit
	outsideAt time.Duration // when the other client last took its share
}

// metersFor returns a model's meters, brought up to now.
func (p *Provider) metersFor(model string, now time.Duration) []*meter {
	meters, ok := p.meters[model]
	if !ok {
		for i := range p.config.Limits {
			if l := &p.config.Limits[i]; l.Model == "" || l.Model == model {
				meters = append(meters, &meter{Limit: l, allowance: l.model()})
			}
		}
		p.meters[model] = meters
	}
	for _, m := range meters {
		m.serveOutsider(now)
	}
	return meters
}

// serveOutsider lets the other client take what it has asked for up to now. Like
// anyone, it gets nothing from a limit that is empty.
func (m *meter) serveOutsider(now time.Duration) {
	if m.Outside <= 0 || m.Unit == InFlight {
		return
	}
	visits := min(m.Outside, 1000)
	step := max(m.Per/time.Duration(visits), 1)
	for m.outsideAt+step <= now {
		m.outsideAt += step
		allowance.Take(m.allowance, m.outsideAt, float64(m.Outside)/float64(visits))
	}
}

// charge admits a call under every meter, or refuses it for the one that would
// make it wait longest.
func (p *Provider) charge(meters []*meter, e *Entry) *problem {
	var tightest *meter
	var longest time.Duration
	for _, m := range meters {
		n, _ := m.Unit.cost(e)
		if wait := m.allowance.Wait(e.At, float64(max(n, 1))); wait > longest {
			tightest, longest = m, wait
		}
	}
	for _, m := range meters {
		if tightest == nil || p.config.ChargeRefused && m.Unit == Requests {
			n, _ := m.Unit.cost(e)
			m.allowance.Charge(e.At, float64(n))
		}
	}
	if tightest == nil {
		return nil
	}
	return tightest.refusal(e, p.config.Hint)
}

func (m *meter) refusal(e *Entry, hint Hint) *problem {
	n, _ := m.Unit.cost(e)
	limit := *m.Limit
	p := &problem{status: http.StatusTooManyRequests, limit: &limit, hint: hint}
	p.wait = m.allowance.Wait(e.At, float64(max(n, 1)))
	on := fmt.Sprintf("%s on %s per min", cmp.Or(e.Request.Model, "this service"), m.Unit)
	switch {
	case m.Unit == InFlight:
		p.wait = time.Second // nobody knows when a call will end
	case p.wait == allowance.Never:
		p.wait = m.Per
		p.message = fmt.Sprintf("Request too large for %s: Limit %.0f, Requested %d.", on, m.allowance.Size(), n)
	case !m.Silent:
		used := m.allowance.Size() - m.allowance.Remaining(e.At)
		p.message = fmt.Sprintf("Rate limit reached for %s: Limit %d, Used %.0f, Requested %d.", on, m.N, used, n)
	}
	return p
}

func (m *meter) settle(now time.Duration, e *Entry) {
	if inFlight, ok := m.allowance.(*allowance.InFlight); ok {
		inFlight.Release(1)
	} else if _, n := m.Unit.cost(e); n > 0 {
		m.allowance.Charge(now, float64(n))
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
	for model := range p.meters {
		for _, m := range p.metersFor(model, now) {
			if m.Limit == l {
				m.allowance.Resize(now, m.allowance.Size()*float64(n)/float64(l.N))
			}
		}
	}
	l.N, l.Burst = n, max(l.Burst*n/l.N, 1)
}
