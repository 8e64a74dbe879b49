package engine

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// A few facts are about more than one dependency: an account's credit, whether a
// URL is right, and a trip by hand. They are rare, so they are copied to each
// record that they concern, and a call never has to read more than its own.

// The reasons that events give for what one record learns from another.
const (
	byHand    = "it is held open by hand"
	byAccount = "a call to another dependency showed how its account's credit stands"
)

// Trip holds open, for d, the circuits that pattern matches, along with any that
// appear meanwhile. It returns the names of those that exist now.
func (e *Engine) Trip(pattern string, d time.Duration) ([]string, error) {
	if star := strings.Index(pattern, "*"); pattern == "" || len(pattern) > state.MaxName || star >= 0 && star != len(pattern)-1 {
		return nil, errors.New("name a dependency or an upstream, or end the start of a name with *")
	}
	if d <= 0 {
		return nil, errors.New("a circuit must be held for some time")
	}
	hold := func(r *policy.Record, now policy.Instant) { r.Hold(d, now) }
	e.alter(e.store.Cell(ID{Upstream: pattern, Hold: true}), byHand, hold)
	return e.updateAll(func(l state.Label) bool { return !l.Hold && matches(pattern, l) }, byHand, hold), nil
}

// Reset closes the circuits that pattern matches, forgets their waits and limits,
// and lifts the holds that it covers. It returns the names of them all.
func (e *Engine) Reset(pattern string) []string {
	return e.updateAll(func(l state.Label) bool {
		upstream, model, _ := strings.Cut(l.Upstream, "/")
		return matches(pattern, l) || l.Hold && matches(pattern, state.Label{Upstream: upstream, Model: model})
	}, "it was reset by hand", func(r *policy.Record, now policy.Instant) { r.Reset(now) })
}

// matches reports whether pattern is l's name or upstream, or the start of its
// name followed by a star.
func matches(pattern string, l state.Label) bool {
	if start, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(l.Name(), start)
	}
	return pattern == l.Name() || pattern == l.Upstream
}

func (e *Engine) replica(c state.Cell) *state.Replica { return state.NewReplica(e.store, c) }

// updateAll changes each record whose label is selected, and returns their names.
func (e *Engine) updateAll(selected func(state.Label) bool, why string, change func(*policy.Record, policy.Instant)) (names []string) {
	for _, c := range e.store.Cells() {
		if !selected(c.Label()) {
			continue
		}
		if r, now := e.replica(c).Read(); c.Label().Hold && r.Circuit(now).Reason != policy.Held {
			continue // It has run out.
		}
		e.alter(c, why, change)
		names = append(names, c.Label().Name())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// inherit gives a new dependency the holds and the news of its account that
// came before it.
func (d *Dependency) inherit() {
	if r, _ := d.replica.Read(); !r.Unused() {
		return
	}
	me := d.cell.Label()
	kin := slices.DeleteFunc(d.engine.store.Cells(), func(c state.Cell) bool {
		l := c.Label()
		return !siblings(l, me) && (!l.Hold || !matches(l.Upstream, me))
	})
	for c, from := range watch.Records(kin) {
		held := c.Label().Hold
		if v := from.Circuit(d.engine.store.Now()); held && v.Reason == policy.Held {
			d.engine.alter(d.cell, byHand, func(r *policy.Record, now policy.Instant) { r.Hold(v.Wait, now) })
		} else if !held && from.Billing() {
			d.engine.alter(d.cell, byAccount, func(r *policy.Record, now policy.Instant) { r.ShareBilling(from, now) })
		}
	}
}

// siblings reports whether a and b are different dependencies of one account.
func siblings(a, b state.Label) bool { return a != b && a.Account != 0 && a.Account == b.Account }

// shareBilling tells the account's other dependencies what d knows of its credit.
func (d *Dependency) shareBilling() {
	me := d.cell.Label()
	from, _ := d.engine.replica(d.cell).Read()
	d.engine.updateAll(
		func(l state.Label) bool { return siblings(l, me) },
		byAccount,
		func(r *policy.Record, now policy.Instant) { r.ShareBilling(from, now) },
	)
}

// everAnswered reports whether anything at d's URL has ever replied.
func (d *Dependency) everAnswered() bool {
	answered := func(c state.Cell) bool {
		r, _ := d.engine.replica(c).Read()
		return r.Answered()
	}
	origin := d.cell.Label().Origin
	return answered(d.cell) || origin != 0 && slices.ContainsFunc(d.engine.store.Cells(), func(c state.Cell) bool {
		return c.Label().Origin == origin && answered(c)
	})
}
