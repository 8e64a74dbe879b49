package watch

import (
	"context"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

const (
	// sendTimeout bounds one delivery.
	sendTimeout = 10 * time.Second
	// staleAfter is the age at which an alarm that was never delivered is dropped.
	staleAfter = time.Hour
)

// places holds how far along the event log a destination has been served, for
// each kind of alarm. With one place for all, a process that has turned a kind
// off would carry the others past it.
type places [alarmKinds]state.Cursor

var _ [state.Words - 1 - alarmKinds]struct{}

func placeWord(kind int) state.Word { return leaseWord + 1 + state.Word(kind) }

func placesOf(duty state.Ledger) (p places) {
	for kind := range p {
		p[kind] = state.Cursor(duty.Word(placeWord(kind)))
	}
	return p
}

// A destination is somewhere that alarms are sent.
type destination interface {
	// send returns why it failed, without secrets, and whether to try again.
	send(ctx context.Context, e *Event) (again bool, err error)
}

// courier takes alarms from the event log to one destination. All processes that
// have that destination share its places in the log, and serve it one at a time.
// So an alarm arrives once and in order, whichever process raised it.
type courier struct {
	*Sentry
	to     destination
	duty   string
	ctx    context.Context
	cancel func()
	rounds *repeater
}

func (w *Sentry) newCourier(to destination) *courier {
	c := &courier{Sentry: w, to: to, duty: "deliver " + digest(to)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.rounds = repeat(w.every, c.round)
	return c
}

func (c *courier) close(finish bool) {
	defer c.cancel()
	defer time.AfterFunc(lastWords, c.cancel).Stop()
	if c.rounds.stop(); finish {
		c.round()
	}
}

// round delivers what is waiting, unless another process is at it.
func (c *courier) round() {
	duty := c.store.Ledger(state.Duties, c.duty)
	for c.ctx.Err() == nil {
		served := placesOf(duty)
		e, next := c.pending(served)
		if e == nil {
			c.advance(duty, next)
			return
		}
		mine, ok := lease(duty, c.store.Now(), sendTimeout*3/2)
		if !ok {
			return
		}
		var rest time.Duration
		if placesOf(duty) == served { // Otherwise another process may have just delivered it.
			if rest = c.deliver(e); rest == 0 {
				c.advance(duty, next)
			}
		}
		duty.SwapWord(leaseWord, mine, uint64(c.store.Now().Add(rest)))
	}
}

// pending returns the first event that c should deliver, if there is one, and the
// place after all that it has read.
func (c *courier) pending(served places) (*Event, state.Cursor) {
	place := served[stateKind]
	for kind := range served {
		if c.alarms.wants(kind) {
			place = min(place, served[kind])
		}
	}
	fresh := c.store.Seek(state.EventLog, c.store.Now().Add(-staleAfter))
	for _, entry := range c.store.Entries(state.EventLog, max(place, fresh)) {
		place = entry.Next
		e, ok := decodeEvent(entry)
		if kind := kindOf(e.Alarm); ok && e.Alarm != "" && c.alarms.wants(kind) && place > served[kind] {
			return &e, place
		}
	}
	return nil, place
}

// advance moves the place of each kind that c delivers up to next.
func (c *courier) advance(duty state.Ledger, next state.Cursor) {
	for kind := range alarmKinds {
		if !c.alarms.wants(kind) {
			continue
		}
		// A swap is tried again only if another process has moved the place meanwhile.
		for word, tried := placeWord(kind), uint64(next); ; {
			from := duty.Word(word)
			if from >= uint64(next) || from == tried || duty.SwapWord(word, from, uint64(next)) {
				break
			}
			tried = from
		}
	}
}

// deliver returns how long to wait before trying again, or zero if e is done with.
func (c *courier) deliver(e *Event) time.Duration {
	ctx, cancel := context.WithTimeout(c.ctx, sendTimeout)
	defer cancel()
	again, err := c.to.send(ctx, e)
	if err == nil {
		return 0
	}
	c.log.Warn("an alarm could not be delivered", "cause", err, "retrying", again)
	if !again {
		return 0
	}
	age := c.store.Now().Sub(policy.Instant(e.Time.UnixNano()))
	return min(max(age/2, c.every), longestLease/2)
}
