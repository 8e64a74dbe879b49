package swarm

import (
	"math"
	"math/rand/v2"
	"net/http"
	"time"
)

// The bounds on a random scenario's work, which keep a thousand of them to a few
// minutes of CPU. Every swarm still has a few turns, and so the largest exceed mostCalls.
const (
	mostCalls  = 400
	mostTokens = 5_000_000 // in all prompts together
	leastTurns = 4
)

// dice makes the random choices of a scenario.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// scale returns a number from least to most, with each order of magnitude equally likely.
func (d dice) scale(least, most float64) float64 { return least * math.Pow(most/least, d.Float64()) }

// count is scale for a whole number.
func (d dice) count(least, most int) int { return int(d.scale(float64(least), float64(most+1))) }

// span is scale for a duration.
func (d dice) span(least, most time.Duration) time.Duration {
	return time.Duration(d.scale(float64(least), float64(most))).Round(100 * time.Millisecond)
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// Random returns the scenario for a seed: from 1 to 200 agents, and a provider
// with any mix of a cache, limits, random failures, hangs and an outage.
func Random(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, math.MaxUint64))}
	w := d.workload()
	p := Provider{
		API: oneOf(d, Messages, Chat), BytesPerToken: oneOf(d, 3, 4, 4, 5),
		FirstToken: d.span(300*time.Millisecond, 5*time.Second), Output: d.count(50, 800),
		EarlyHeaders: d.chance(0.3), ModelsShareLimits: d.chance(0.5),
	}
	if d.chance(0.6) {
		p.Cache = Cache{
			Life:      oneOf(d, 3*time.Minute, 5*time.Minute, 5*time.Minute, 5*time.Minute, 30*time.Minute, time.Hour),
			MinTokens: oneOf(d, 1024, 2048, 4096), ReadsCount: p.API == Chat && d.chance(0.7),
		}
	}
	turn := w.Think + p.FirstToken + time.Duration(p.Output)*timePerOutput
	length := time.Duration(w.Turns) * turn // of the run, roughly
	for _, unit := range []Unit{Requests, Tokens, InFlight} {
		if d.chance(map[Unit]float64{Requests: 0.45, Tokens: 0.45, InFlight: 0.15}[unit]) {
			l, needs := d.limit(unit, w, p, turn)
			p.Limits, length = append(p.Limits, l), max(length, needs)
		}
	}
	if d.chance(0.35) {
		p.Failures = Failures{
			Share:  math.Round(100*d.scale(0.01, 0.6)) / 100,
			Status: oneOf(d, statusOverloaded, http.StatusServiceUnavailable, http.StatusInternalServerError, http.StatusTooManyRequests),
			Hint:   oneOf(d, 0, 0, 0, time.Second, 10*time.Second),
		}
	}
	if d.chance(0.15) {
		p.Hangs = Hangs{Share: oneOf(d, 0.002, 0.005, 0.01, 0.02), AfterHeaders: d.chance(0.5)}
	}
	if d.chance(0.25) {
		least := oneOf(d, 10*time.Second, 4*time.Minute) // The second outlasts most caches.
		p.Outage = Outage{
			Start: between(d.Rand, 0, length*3/4).Round(time.Second), Length: d.span(least, 10*time.Minute),
			Status: oneOf(d, statusOverloaded, http.StatusServiceUnavailable, http.StatusInternalServerError),
		}
	}
	return Scenario{seed, w, p}
}

func (d dice) workload() Workload {
	w := Workload{
		Agents: d.count(1, 200), Think: d.span(200*time.Millisecond, 10*time.Second),
		Stagger: oneOf(d, 0, 100*time.Millisecond, time.Second, 30*time.Second), SystemLast: d.chance(0.3),
	}
	w.Turns = max(min(d.count(15, 80), mostCalls/w.Agents), leastTurns)
	if d.chance(0.2) {
		w.Keys = d.count(1, w.Agents)
	}
	if d.chance(0.2) {
		w.Models = min(d.count(2, 4), w.Agents)
	}

	// The average prompt is made of a shared part, an agent's own, and half the growth.
	prompt := d.count(1500, min(mostTokens/(w.Agents*w.Turns), 100_000))
	w.SystemPrompt = int(float64(prompt) * oneOf(d, 0, 0.1, 0.5, 0.9))
	own := prompt - w.SystemPrompt
	if d.chance(0.8) {
		w.Growth = max(own/w.Turns, 20)
		own /= 2
	}
	spread := int(float64(own) * oneOf(d, 0, 0.3, 0.9))
	w.MinPrompt, w.MaxPrompt = own-spread, own+spread
	return w
}

// limit returns a limit that lies between a tenth of what the swarm would use
// unhindered and twice that, and roughly the time that the work needs under it.
func (d dice) limit(unit Unit, w Workload, p Provider, turn time.Duration) (_ Limit, needs time.Duration) {
	share := d.scale(0.1, 2)
	unhindered := time.Duration(w.Turns) * turn
	needs = time.Duration(float64(unhindered) / share)
	if unit == InFlight {
		return Limit{Unit: unit, N: max(int(share*float64(w.Agents)), 1), Hints: d.chance(0.3)}, needs
	}
	l := Limit{Unit: unit, Shape: oneOf(d, Bucket, Bucket, FixedWindow, SlidingWindow), Announced: d.chance(0.55)}
	l.Hints = l.Announced || d.chance(0.3)

	perTask, least := w.Turns, 3
	if unit == Tokens {
		own, growth := (w.MinPrompt+w.MaxPrompt)/2, w.Turns*w.Growth
		perTask = w.Turns * (w.SystemPrompt + own + growth/2)
		if p.Cache.Life > 0 && !p.Cache.ReadsCount && w.Growth > 0 {
			perTask = own + growth
		}
		least = 3 * (w.SystemPrompt + w.MaxPrompt + growth) / 2 // The largest prompt must fit.
	}
	// A swarm that needs less than a minute is measured against a whole one, or the
	// first minute's allowance would cover all of its work.
	l.N = max(int(share*float64(w.Agents*perTask)/max(unhindered.Minutes(), 1)), least)
	return l, needs
}
