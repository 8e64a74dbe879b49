package engine

import (
	"errors"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
)

// byHand is the reason that events give for a trip by hand.
const byHand = "it is held open by hand"

// Trip holds open, for d, the circuits that pattern matches, along with any that
// appear meanwhile. It returns the names of those that exist now.
func (e *Engine) Trip(pattern string, d time.Duration) ([]string, error) {
	if star := strings.Index(pattern, "*"); pattern == "" || len(pattern) > state.MaxName || star >= 0 && star != len(pattern)-1 {
		return nil, errors.New("name a dependency or an upstream, or end the start of a name with *")
	}
	if d <= 0 {
		return nil, errors.New("a circuit must be held for some time")
	}
	hold := func(r *record.Record, now policy.Instant) { r.Hold(d, now) }
	e.updateCircuit(e.store.Cell(ID{Upstream: pattern, Hold: true}), byHand, hold)
	return e.updateAll(func(l state.Label) bool { return !l.Hold && matches(pattern, l) }, byHand, hold), nil
}

// Reset closes the circuits that pattern matches, forgets their waits and limits,
// and lifts the holds that it covers. It returns the names of them all.
func (e *Engine) Reset(pattern string) []string {
	return e.updateAll(func(l state.Label) bool {
		upstream, model, _ := strings.Cut(l.Upstream, "/")
		return matches(pattern, l) || l.Hold && matches(pattern, state.Label{Upstream: upstream, Model: model})
	}, "it was reset by hand", func(r *record.Record, now policy.Instant) { r.Reset(now) })
}

// matches reports whether pattern is l's name or upstream, or the start of its
// name followed by a star.
func matches(pattern string, l state.Label) bool {
	if start, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(l.Name(), start)
	}
	return pattern == l.Name() || pattern == l.Upstream
}
