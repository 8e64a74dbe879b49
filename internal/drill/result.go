package drill

import (
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/weirtest"
)

// Progress is how far a trial has come.
type Progress struct {
	Name    string
	Elapsed time.Duration
	Down    bool // the provider is in its outage

	Calls, Answered, Failed int // as the agents see them
	Refused, ReachedDead    int // as the provider does
}

// A Result is a trial's figures, as `weir drill --json` prints them. Those that
// do not apply to the scenario are nil.
type Result struct {
	Name  string `json:"name"`
	Weirs int    `json:"weir_processes"`

	Calls      int            `json:"calls"`
	Failed     int            `json:"failed"`
	Errors     map[string]int `json:"errors,omitempty"`    // the failed calls, by cause
	Disclosed  int            `json:"disclosed,omitempty"` // the answers that said that they came from the fallback
	Slowest    float64        `json:"slowest_call_seconds"`
	UrgentWait *float64       `json:"high_priority_wait_seconds,omitempty"` // the longest
	// AllowanceUsed is the shortest time in which any scheduler could have had
	// the served calls served, divided by the time taken.
	AllowanceUsed *float64 `json:"allowance_used,omitempty"`

	ProviderStats
}

// ProviderStats holds the figures that the provider measures by itself, without
// reports from the agents.
type ProviderStats struct {
	Seconds       float64  `json:"seconds"`
	Served        int      `json:"served"`
	Refused       int      `json:"refused"`
	RefusedPer100 *float64 `json:"refused_per_100_served,omitempty"`
	ReachedDead   *int     `json:"reached_dead_provider,omitempty"`
	FellBack      *int     `json:"served_by_fallback,omitempty"`
	// Recovery runs from the end of the outage until half of the agents that
	// were still working had been admitted again.
	Recovery *float64 `json:"recovery_seconds,omitempty"`
}

// A tally sums up the calls that agents have reported.
type tally struct {
	answered, failed, disclosed int
	errors                      map[string]int
	slowest, urgentWait, last   time.Duration
}

func (t *tally) add(agent string, call callReport, now time.Duration) {
	t.slowest, t.last = max(t.slowest, call.Took), now
	if agent == urgentAgent {
		t.urgentWait = max(t.urgentWait, call.Wait)
	}
	if call.Disclosed {
		t.disclosed++
	}
	if call.Error == "" {
		t.answered++
		return
	}
	if t.failed++; t.errors == nil {
		t.errors = map[string]int{}
	}
	t.errors[call.Error]++
}

func (s *swarm) progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats, intoOutage := s.sandbox.Stats(), s.sandbox.Elapsed()-s.Scenario.outageAt
	return Progress{
		Name: s.Name, Elapsed: time.Since(s.began),
		Down:  s.Scenario.outage && intoOutage >= 0 && intoOutage < outageLength,
		Calls: len(s.jobs) * s.Load.Calls, Answered: s.tally.answered, Failed: s.tally.failed,
		Refused: stats.Refused, ReachedDead: stats.Faulted,
	}
}

func (s *swarm) result() Result {
	t, sc := s.tally, s.Scenario
	r := Result{
		Name: s.Name, Weirs: s.Weirs, Calls: t.answered + t.failed, Failed: t.failed, Errors: t.errors, Disclosed: t.disclosed,
		Slowest: t.slowest.Seconds(), ProviderStats: providerStats(s.sandbox, sc, sc.outageAt, t.last),
	}
	if sc.limits != nil && !sc.outage {
		r.AllowanceUsed = new(s.sandbox.Shortest(sequenceOf).Seconds() / r.Seconds)
	}
	if sc.urgent {
		r.UrgentWait = new(t.urgentWait.Seconds())
	}
	return r
}

func providerStats(p *sandbox, s Scenario, outageAt, took time.Duration) ProviderStats {
	stats := p.Stats()
	r := ProviderStats{Seconds: took.Seconds(), Served: stats.Served, Refused: stats.Refused, FellBack: p.fellBack()}
	if s.limits != nil && stats.Served > 0 {
		r.RefusedPer100 = new(100 * float64(stats.Refused) / float64(stats.Served))
	}
	if s.outage {
		r.ReachedDead, r.Recovery = &stats.Faulted, recovery(p.Log(), outageAt+outageLength)
	}
	return r
}

// recovery returns the median time, in seconds, from the end of the outage to
// each sequence's first served call. It returns nil if no call was served after
// the outage.
func recovery(log []weirtest.Entry, end time.Duration) *float64 {
	back := map[string]time.Duration{} // by sequence
	for _, e := range slices.Backward(log) {
		if e.At >= end && e.Result == weirtest.Served {
			back[sequenceOf(e.Request)] = e.At - end
		}
	}
	if len(back) == 0 {
		return nil
	}
	return new(slices.Sorted(maps.Values(back))[(len(back)-1)/2].Seconds())
}
