package weir

import "github.com/weir/weir/internal/policy"

// The engine cannot import this package, so it has its own form of each setting.
// These functions convert between the two. TestPolicySurvivesConversion fails if
// a field is added to one form and not to the other.

func (p Policy) internal() policy.Policy {
	r, b := p.Retry, p.Breaker
	return policy.Policy{
		Limits: p.Limits.internal(),
		Retry:  policy.Retry{Attempts: r.Attempts, Base: r.Base, Jitter: r.Jitter, NoHedge: r.NoHedge, On: r.On.internal()},
		Breaker: policy.Breaker{
			Failures: b.Failures, Throttles: b.Throttles, Ratio: b.Ratio, Window: b.Window,
			Cooldown: b.Cooldown, MaxCooldown: b.MaxCooldown, Probes: b.Probes, On: b.On.internal(),
		},
		WhenOpen: policy.WhenOpen(p.WhenOpen), MaxWait: p.MaxWait, FallbackAfter: p.FallbackAfter,
	}
}

func publicPolicy(p policy.Policy) Policy {
	r, b := p.Retry, p.Breaker
	return Policy{
		Limits: publicLimits(p.Limits),
		Retry:  Retry{Attempts: r.Attempts, Base: r.Base, Jitter: r.Jitter, NoHedge: r.NoHedge, On: publicMatch(r.On)},
		Breaker: Breaker{
			Failures: b.Failures, Throttles: b.Throttles, Ratio: b.Ratio, Window: b.Window,
			Cooldown: b.Cooldown, MaxCooldown: b.MaxCooldown, Probes: b.Probes, On: publicMatch(b.On),
		},
		WhenOpen: WhenOpen(p.WhenOpen), MaxWait: p.MaxWait, FallbackAfter: p.FallbackAfter,
	}
}

func (l Limits) internal() policy.Limits {
	return policy.Limits{Requests: policy.Rate(l.Requests), Tokens: policy.Rate(l.Tokens), Concurrency: l.Concurrency}
}

func publicLimits(l policy.Limits) Limits {
	return Limits{Requests: Rate(l.Requests), Tokens: Rate(l.Tokens), Concurrency: l.Concurrency}
}

func (m Match) internal() policy.Match {
	return policy.Match{Statuses: m.Statuses, Outcomes: convertOutcomes[policy.Outcome](m.Outcomes), Timeout: m.Timeout}
}

func publicMatch(m policy.Match) Match {
	return Match{Statuses: m.Statuses, Outcomes: convertOutcomes[Outcome](m.Outcomes), Timeout: m.Timeout}
}

func convertOutcomes[To, From ~uint8](from []From) (to []To) {
	for _, o := range from {
		to = append(to, To(o))
	}
	return to
}
