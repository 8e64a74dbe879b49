package simulator

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/allowance"
)

// Load is the shape of a case, whatever the kind of limit.
type Load struct {
	Agents  int
	Latency time.Duration
	// PerSecond is the calls that the provider allows, and InHand how many it
	// allows at the start.
	PerSecond, InHand float64
	// Lasts is about how long the work takes at that rate.
	Lasts     time.Duration
	RoundTrip time.Duration
}

// Kind is a way of limiting callers.
type Kind struct {
	Name     string
	provider func(l Load, r *rand.Rand) Provider
}

// Kinds lists the ways in which providers are known to limit callers.
func Kinds() []Kind {
	minute := func(l Load, cost float64) allowance.Limit {
		return allowance.NewBucket(l.PerSecond*cost, 60*l.PerSecond*cost, min(l.InHand, 60*l.PerSecond)*cost)
	}
	window := func(l Load, about time.Duration, r *rand.Rand) allowance.Limit {
		n := math.Ceil(l.PerSecond * about.Seconds())
		period := time.Duration(n / l.PerSecond * float64(time.Second))
		return allowance.NewFixedWindow(n, period, time.Duration(r.Int64N(int64(period))))
	}
	return []Kind{
		{"announced requests", func(l Load, r *rand.Rand) Provider {
			return Provider{Limit: minute(l, 1), Announce: true, Coarse: r.IntN(2) == 0}
		}},
		{"announced tokens", func(l Load, r *rand.Rand) Provider {
			return Provider{Limit: minute(l, MeanTokens), Tokens: true, Announce: true, Coarse: r.IntN(2) == 0}
		}},
		{"announced, refusals charged", func(l Load, _ *rand.Rand) Provider {
			return Provider{Limit: minute(l, 1), Announce: true, ChargeRefused: true}
		}},
		{"announced by the minute, enforced by the second", func(l Load, r *rand.Rand) Provider {
			second := window(l, time.Second, r)
			if r.IntN(2) == 0 {
				n := math.Ceil(l.PerSecond)
				second = allowance.NewBucket(l.PerSecond, n, n)
			}
			l.InHand = math.Inf(1)
			return Provider{Limit: minute(l, 1), Announce: true, Also: second}
		}},
		{"silent rate", func(l Load, _ *rand.Rand) Provider {
			return Provider{Limit: allowance.NewBucket(l.PerSecond, l.InHand, l.InHand)}
		}},
		{"silent cap", func(l Load, _ *rand.Rand) Provider {
			return Provider{Limit: allowance.NewInFlight(max(1, math.Round(l.PerSecond*l.Latency.Seconds())))}
		}},
		{"silent window of a second", func(l Load, r *rand.Rand) Provider {
			return Provider{Limit: window(l, time.Second, r)}
		}},
		{"silent window of a minute", func(l Load, r *rand.Rand) Provider {
			return Provider{Limit: window(l, time.Minute, r)}
		}},
		{"silent sliding minute", func(l Load, _ *rand.Rand) Provider {
			return Provider{Limit: allowance.NewSlidingWindow(math.Ceil(60*l.PerSecond), time.Minute)}
		}},
		{"silent tokens", func(l Load, _ *rand.Rand) Provider {
			inHand := max(l.InHand, 4) * MeanTokens
			return Provider{Limit: allowance.NewBucket(l.PerSecond*MeanTokens, inHand, inHand), Tokens: true}
		}},
	}
}

// Case returns a case of kind k under l. The seed decides all that they leave open.
func (k Kind) Case(l Load, hint bool, seed uint64) Case {
	p := k.provider(l, rand.New(rand.NewPCG(seed, 1)))
	p.Hint = hint
	calls := max(3, int(math.Round(l.PerSecond*l.Lasts.Seconds()/float64(l.Agents))))
	return Case{Seed: seed, Agents: l.Agents, Calls: calls, Latency: l.Latency, RoundTrip: l.RoundTrip, Provider: p}
}

// Usual returns a load near that of the benchmarks: 32 agents who ask for four
// times about 20 calls a second.
func Usual(lasts time.Duration, seed uint64) Load {
	r := rand.New(rand.NewPCG(seed, 2))
	return Load{
		Agents: 32, Latency: 400 * time.Millisecond, PerSecond: math.Round(spread(r, 17, 23)),
		InHand: math.Round(spread(r, 30, 36)), Lasts: lasts,
		RoundTrip: time.Duration(spread(r, 0.3, 5) * float64(time.Millisecond)),
	}
}

// Any returns a load of 1 to 500 agents, 10 to 10,000 calls a minute and
// latencies of 0.1 to 120 seconds, in which the agents ask for more than the limit.
func Any(seed uint64) Load {
	r := rand.New(rand.NewPCG(seed, 3))
	for {
		l := Load{
			Agents: int(spread(r, 1, 501)), PerSecond: spread(r, 10, 10000) / 60,
			Latency:   time.Duration(spread(r, 0.1, 120) * float64(time.Second)),
			RoundTrip: time.Duration(spread(r, 1, 100) * float64(time.Millisecond)),
		}
		l.InHand = math.Ceil(spread(r, 2, max(60*l.PerSecond, 3)))
		l.Lasts = max(5*time.Minute, 20*l.Latency, time.Duration(1000/l.PerSecond*float64(time.Second)))
		if float64(l.Agents)/(l.Latency+l.RoundTrip).Seconds() > 1.5*l.PerSecond {
			return l
		}
	}
}

// spread returns a number between lo and hi whose logarithm is uniform.
func spread(r *rand.Rand, lo, hi float64) float64 { return lo * math.Pow(hi/lo, r.Float64()) }
