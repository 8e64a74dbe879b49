package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/launch"
	"github.com/weir/weir/internal/launch/console"
	"github.com/weir/weir/weirhttp"
)

// fallbacks lays the flags over cfg's chains, and finds their tiers' keys.
func (r *runner) fallbacks(cfg *config.Config, plan *launch.Plan) (weirhttp.Fallbacks, error) {
	base := launch.BaseURLs(os.Environ())
	cfg.FollowBaseURLs(base)
	if len(r.fallback) == 0 {
		if err := inheritNoFallback(r.flags); err != nil {
			return nil, err
		}
	}
	switch {
	case r.noFallback && len(r.fallback) > 0:
		return nil, errors.New("--fallback and --no-fallback contradict each other; give one")
	case r.noFallback:
		cfg.ClearFallbacks()
	case len(r.fallback) > 0:
		var used []string
		for _, u := range plan.Upstreams {
			used = append(used, u.Name)
		}
		if err := cfg.SetFallbacks(used, strings.Join(r.fallback, ","), base); err != nil {
			return nil, fmt.Errorf("--fallback: %w", err)
		}
	}
	return cfg.Fallbacks(base)
}

// discloser returns what tells the user of each degraded answer: under it if the
// agent can show that, and on standard error if that is being read. The ledger has
// them all for the end of the run.
func discloser(plan *launch.Plan, ledger *console.DegradedCounts, log *slog.Logger) func(weirhttp.Degradation) {
	box, err := plan.ShowNotices()
	if err != nil {
		log.Warn("answers from a fallback will be listed only when the agent ends: " + err.Error())
	}
	return func(d weirhttp.Degradation) {
		if notice := ledger.Add(d); notice != "" && mayInterject(plan) {
			log.Info(notice)
		}
		if box != "" {
			_ = box.Post(console.Subject(d), d.Notice()) // the summary will still say so
		}
	}
}
