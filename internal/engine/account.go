package engine

import (
	"slices"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/watch"
)

// A few facts are about more than one dependency: an account's credit, whether a
// URL is right, and a trip by hand. They are rare, so they are copied to each
// record that they concern, and a call never has to read more than its own.

// byAccount is the reason that events give for what a record learns of its account.
const byAccount = "a call to another dependency showed how its account's credit stands"

func (e *Engine) replica(c state.Cell) *state.Replica { return state.NewReplica(e.store, c) }

// updateAll changes each record whose label is selected, and returns their names.
func (e *Engine) updateAll(selected func(state.Label) bool, why string, change func(*record.Record, policy.Instant)) (names []string) {
	for _, c := range e.store.Cells() {
		if !selected(c.Label()) {
			continue
		}
		if r, now := e.replica(c).Read(); c.Label().Hold && r.CircuitVerdict(now).Reason != policy.Held {
			continue // It has run out.
		}
		e.updateCircuit(c, why, change)
		names = append(names, c.Label().Name())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// inherit gives a new dependency the holds and whatever is known of its
// account's credit.
func (d *Dependency) inherit() {
	if r, _ := d.replica.Read(); !r.Unused() {
		return
	}
	me := d.cell.Label()
	related := slices.DeleteFunc(d.engine.store.Cells(), func(c state.Cell) bool { return !c.Label().Hold && !siblings(c.Label(), me) })
	for c, from := range watch.Records(related) {
		l := c.Label()
		if v := from.CircuitVerdict(d.engine.store.Now()); l.Hold && v.Reason == policy.Held {
			// No call uses a hold's cell, so it would be the first to give way to new ones.
			d.engine.store.Cell(ID{Upstream: l.Upstream, Hold: true})
			if matches(l.Upstream, me) {
				d.engine.updateCircuit(d.cell, byHand, func(r *record.Record, now policy.Instant) { r.Hold(v.Wait, now) })
			}
		} else if !l.Hold && from.Circuit.Billing {
			d.engine.updateCircuit(d.cell, byAccount, func(r *record.Record, now policy.Instant) { r.ShareBilling(from, now) })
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
		func(r *record.Record, now policy.Instant) { r.ShareBilling(from, now) },
	)
}

// everAnswered reports whether anything at d's URL has ever replied.
func (d *Dependency) everAnswered() bool {
	answered := func(c state.Cell) bool {
		r, _ := d.engine.replica(c).Read()
		return r.Answered
	}
	origin := d.cell.Label().Origin
	return answered(d.cell) || origin != 0 && slices.ContainsFunc(d.engine.store.Cells(), func(c state.Cell) bool {
		return c.Label().Origin == origin && answered(c)
	})
}
