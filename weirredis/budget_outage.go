package weirredis

import (
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/policy/spend"
	"github.com/weir/weir/internal/state"
)

// While Redis is unreachable, a process may spend its share of what a budget last had left,
// and tells Redis when that is back. Past its share, its calls wait.
//
// The shares add up to no more than what is left only if every process that takes one has been
// counted, and knows the balance. So a process has a share only once Redis has counted it, and
// it keeps its reading fresh for as long as it has one.

const (
	// shareFor is how long a process keeps its share after its last call.
	shareFor = time.Hour
	// rereadEvery is how often it reads the balance meanwhile.
	rereadEvery = 5 * time.Second
)

// budgetOutage is what a process has done to a budget that Redis has yet to hear of.
type budgetOutage struct {
	cutOff bool // its last request failed
	// hasShare says that Redis counts it among the budget's users, and lastCall is when it
	// last asked for a reservation there.
	hasShare bool
	lastCall time.Time
	// spent is what it has spent alone in the present period, and reserved what it has set aside.
	spent, reserved int64
	// unsettled has what was used of each reservation that Redis made, or may have.
	unsettled map[*reservation]int64

	// catchingUp is held while those are sent, and guards the fields below.
	catchingUp sync.Mutex
	sender     string
	batch      chargeBatch // the last, which is sent again until Redis acknowledges it
}

// chargeBatch is some of what was spent alone.
type chargeBatch struct{ number, period, amount int64 }

// takeShare notes that Redis has just counted this process among the budget's users.
func (b *budget) takeShare() {
	b.mu.Lock()
	isNew := !b.outage.hasShare
	b.outage.hasShare, b.outage.lastCall = true, time.Now()
	b.mu.Unlock()
	if isNew {
		b.process.fallBehind(b)
	}
}

// keepShare reads the balance if that is due, and reports whether the process still has a share.
func (b *budget) keepShare() bool {
	b.mu.Lock()
	b.outage.hasShare = b.outage.hasShare && time.Since(b.outage.lastCall) < shareFor
	hasShare, due := b.outage.hasShare, time.Since(b.present().at) >= rereadEvery
	b.mu.Unlock()
	if hasShare && due {
		b.Renew()
	}
	return hasShare
}

// balanceAlone returns a balance in which the others' shares count as reserved. b.mu must be held.
func (b *budget) balanceAlone() spend.Balance {
	seen := b.present()
	left := max(b.spec.Limit-seen.spent-seen.reserved, 0)
	othersShares := left
	if b.outage.hasShare || b.spec.Run != "" { // A run's budget begins with its own process.
		othersShares -= left / max(seen.users, 1)
	}
	return spend.Balance{Budget: b.spec, Spent: seen.spent + b.outage.spent, Reserved: seen.reserved + othersShares + b.outage.reserved}
}

func (b *budget) reserveAlone(need, amount int64) state.Reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.balanceAlone().Admits(need) {
		return nil
	}
	b.outage.reserved += amount
	return &localReservation{b, b.seen.period, amount}
}

// localReservation is one that Redis knows nothing of.
type localReservation struct {
	budget         *budget
	period, amount int64
}

func (r *localReservation) Settle(used int64) {
	b := r.budget
	b.mu.Lock()
	if b.outage.reserved -= r.amount; b.present().period == r.period {
		b.outage.spent += used
	}
	b.mu.Unlock()
	b.process.fallBehind(b)
}

// settleLater keeps the settlement of r for when Redis is back. err is why it cannot be sent now.
func (b *budget) settleLater(r *reservation, used int64, err error) {
	if r.epoch == "" && errors.Is(err, errDown) {
		return // Redis was never asked for it.
	}
	b.mu.Lock()
	if b.outage.unsettled == nil {
		b.outage.unsettled = map[*reservation]int64{}
	}
	b.outage.unsettled[r] = used
	b.mu.Unlock()
	b.process.fallBehind(b)
}

// catchUp sends Redis what it has missed, and reports whether that is now all done.
func (b *budget) catchUp() bool {
	o := &b.outage
	if !o.catchingUp.TryLock() {
		return false
	}
	defer o.catchingUp.Unlock()
	b.mu.Lock()
	unsettled := maps.Clone(o.unsettled)
	b.mu.Unlock()
	for r, used := range unsettled {
		if r.send(used) != nil {
			return false
		}
		b.mu.Lock()
		delete(o.unsettled, r)
		b.mu.Unlock()
	}
	for b.nextBatch() {
		if _, _, err := b.run(chargeScript, o.batch.period, o.sender, o.batch.number, o.batch.amount); err != nil {
			return false
		}
		b.mu.Lock()
		if b.present().period == o.batch.period {
			o.spent -= o.batch.amount
		}
		b.mu.Unlock()
		o.batch.amount = 0
	}
	return true
}

// nextBatch makes a new batch unless the last may not have arrived, and reports whether there
// is anything in it.
func (b *budget) nextBatch() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if o, period := &b.outage, b.present().period; o.batch.amount == 0 && o.spent > 0 {
		if o.sender == "" {
			o.sender = "b" + rand.Text()
		}
		o.batch = chargeBatch{o.batch.number + 1, period, o.spent}
	}
	return b.outage.batch.amount > 0
}

// fallBehind has b catch up in the background.
func (p *process) fallBehind(b *budget) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.behind, b) {
		p.behind = append(p.behind, b)
	}
}

// catchUp sends what the budgets have to tell of an outage, and keeps them ready for the next.
func (p *process) catchUp() {
	p.mu.Lock()
	behind := p.behind
	p.behind = nil
	p.mu.Unlock()
	for _, b := range behind {
		if !b.catchUp() || b.keepShare() {
			p.fallBehind(b)
		}
	}
}
