package main

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/drill"
)

// A row is a scenario, and what weir must achieve in it besides losing no call.
type row struct {
	drill.Scenario
	targets []target
	// alone says that the scenario must run by itself, since it is so short that
	// sharing the processor would distort it.
	alone bool
}

// A target returns how weir's result misses it, or "". Plain is the result of
// plain backoff in the same run.
type target func(weir, plain drill.Result) string

// chooseRows returns the named rows, or with no names all of them.
func chooseRows(names []string) ([]row, error) {
	announced, inferred := pacing(97, 1), pacing(90, 8)
	known := map[string]row{
		"requests":         {targets: announced},
		"tokens-openai":    {targets: announced},
		"tokens-anthropic": {targets: announced},
		"charged":          {targets: announced},
		"per-second":       {targets: inferred},
		"silent-rate":      {targets: inferred},
		"silent-cap":       {targets: inferred},
		"outage":           {targets: []target{fewCallsDuringOutage, recovers}},
		"fallback":         {targets: []target{fewCallsDuringOutage, recovers, noSlowCall, discloses}},
		"priority":         {targets: []target{shortPriorityWait}},
		"burst":            {targets: []target{addsNoDelay}, alone: true},
	}
	for _, name := range names {
		if _, err := drill.Find(name); err != nil {
			return nil, err
		}
	}
	var rows []row
	for _, s := range drill.Scenarios() {
		if len(names) == 0 || slices.Contains(names, s.Name) {
			r := known[s.Name]
			r.Scenario = s
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (r row) misses(weir, plain drill.Result) (misses []string) {
	if weir.Failed > 0 { // the other figures mean little then, and may be absent
		return []string{fmt.Sprintf("%d calls failed: %v", weir.Failed, weir.Errors)}
	}
	for _, t := range r.targets {
		if miss := t(weir, plain); miss != "" {
			misses = append(misses, miss)
		}
	}
	return misses
}

func pacing(percentUsed, refusedPer100 float64) []target {
	return []target{
		func(r, _ drill.Result) string {
			least := percentUsed
			if r.Name == delayedTrial {
				least -= delaySlack
			}
			if used := 100 * *r.AllowanceUsed; used < least {
				return fmt.Sprintf("allowance used is %.2f%%, under %v%%", used, least)
			}
			return ""
		},
		func(r, _ drill.Result) string { return atMost("429s per 100", *r.RefusedPer100, refusedPer100) },
		func(r, _ drill.Result) string { return atMost("slowest call, in seconds,", r.Slowest, 5) },
	}
}

func fewCallsDuringOutage(r, _ drill.Result) string {
	return atMost("calls to the dead provider", float64(*r.ReachedDead), 15)
}

func recovers(r, _ drill.Result) string { return atMost("recovery, in seconds,", *r.Recovery, 5) }

func noSlowCall(r, _ drill.Result) string { return atMost("slowest call, in seconds,", r.Slowest, 3) }

func discloses(r, _ drill.Result) string {
	if r.Disclosed != *r.FellBack {
		return fmt.Sprintf("%d answers said that they were degraded, and %d were", r.Disclosed, *r.FellBack)
	}
	return ""
}

func shortPriorityWait(r, _ drill.Result) string {
	return atMost("high-priority wait, in seconds,", *r.UrgentWait, 0.5)
}

// addsNoDelay leaves room for proxying, but for no queue: one more round of
// calls would take two thirds as long again.
func addsNoDelay(r, plain drill.Result) string {
	return atMost("time taken, over that of direct calls,", r.Seconds/plain.Seconds, 1.25)
}

func atMost(what string, got, most float64) string {
	if got > most {
		return fmt.Sprintf("%s is %.3g, over %v", what, got, most)
	}
	return ""
}
