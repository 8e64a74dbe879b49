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

	// placeWord holds how far along the event log a destination has been served.
	placeWord = leaseWord + 1
)

// A destination is somewhere that alarms are sent.
type destination interface {
	// send returns why it failed, without secrets, and whether to try again.
	send(ctx context.Context, e *Event) (again bool, err error)
}

// courier takes alarms from the event log to one destination. All processes that
// have that destination share one place in the log, and serve it one at a time.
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
		place := duty.Word(placeWord)
		e, next := c.pending(state.Cursor(place))
		if e == nil {
			duty.SwapWord(placeWord, place, uint64(next))
			return
		}
		mine, ok := lease(duty, c.store.Now(), sendTimeout*3/2)
		if !ok {
			return
		}
		var rest time.Duration
		if duty.Word(placeWord) == place { // Otherwise another process has just delivered it.
			if rest = c.deliver(e); rest == 0 {
				duty.SwapWord(placeWord, place, uint64(next))
			}
		}
		duty.SwapWord(leaseWord, mine, uint64(c.store.Now().Add(rest)))
	}
}

// pending returns the first event to deliver from place on, if there is one, and
// the place after all that it has read.
func (c *courier) pending(place state.Cursor) (*Event, state.Cursor) {
	fresh := c.store.Seek(state.EventLog, c.store.Now().Add(-staleAfter))
	for _, entry := range c.store.Entries(state.EventLog, max(place, fresh)) {
		place = entry.Next
		if e, ok := decodeEvent(entry); ok && e.Alarm != "" && c.alarms.wants(e.Alarm) {
			return &e, place
		}
	}
	return nil, place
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
