package watch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/state"
)

const (
	// inspectEvery is the longest time between looks at the swarm.
	inspectEvery = 5 * time.Second
	// FollowEvery is how often those who follow events look for more.
	FollowEvery = 200 * time.Millisecond
	// lastWords is how long a process that is leaving spends on delivering alarms.
	lastWords = 2 * time.Second

	// EventKey is the attribute that holds the kind of a logged event.
	EventKey = "event"
)

// Options configures a Sentry. The zero Options raises alarms at the default
// thresholds, to the event log and [slog.Default].
type Options struct {
	Alarms Alarms
	// OnEvent, if set, gets the events of all processes, one at a time.
	OnEvent func(Event)
	// Logger gets the events of this process.
	Logger *slog.Logger
	// State tells the store from the others on this machine.
	State string
}

// Sentry is one process's part in recording events, and in raising and
// delivering alarms. None of that but Record is on a call's path. It is safe for
// concurrent use.
type Sentry struct {
	store  state.Store
	alarms Alarms
	log    *slog.Logger
	every  time.Duration
	// chosen says that a person has set the alarms: a threshold, or where they go.
	chosen bool

	// changed says that a circuit has opened or closed since the last inspection.
	changed    atomic.Bool
	unusable   unusable
	inspection *repeater
	couriers   []*courier
	stopHook   func()
}

func newSentry(s state.Store, o Options) *Sentry {
	w := &Sentry{store: s, alarms: o.Alarms.WithDefaults(), log: cmp.Or(o.Logger, slog.Default()), stopHook: func() {}}
	w.every = min(max(w.alarms.OpenFor/4, FollowEvery), inspectEvery)
	w.chosen = w.alarms.thresholds() != Alarms{}.WithDefaults().thresholds() || o.Alarms.Webhook != "" || len(o.Alarms.Command) > 0
	return w
}

// Start returns a Sentry on s. The alarms must be valid.
func Start(s state.Store, o Options) *Sentry {
	w := newSentry(s, o)
	if url := w.alarms.Webhook; url != "" {
		w.couriers = append(w.couriers, w.newCourier(webhook(url)))
	}
	if args := w.alarms.Command; len(args) > 0 {
		w.couriers = append(w.couriers, w.newCourier(command(slices.Clone(args))))
	}
	if len(w.couriers) > 0 {
		w.unusable.flag = flagFile(o.State, w.alarms.Webhook, w.alarms.Command)
	}
	w.inspection = repeat(w.every, w.inspect)
	if o.OnEvent != nil {
		follower := Follow(s, s.Now())
		tell := func() {
			for _, e := range follower.Next() {
				o.OnEvent(e)
			}
		}
		hook := repeat(FollowEvery, tell)
		w.stopHook = func() { hook.stop(); tell() }
	}
	return w
}

// Record adds e to the shared log and to this process's.
func (w *Sentry) Record(e Event) {
	w.record(e)
	if e.Kind == Trip || e.Kind == Recovery {
		w.changed.Store(true)
		w.inspection.hurry()
	}
}

func (w *Sentry) record(e Event) {
	e.Time = TimeOf(w.store.Now())
	w.store.Append(e.Kind.log(), e.encode())
	attrs := []slog.Attr{slog.String(EventKey, string(e.Kind))}
	for _, a := range [...][2]string{{"dependency", e.Dependency}, {"alarm", e.Alarm}, {"agent", e.Agent}, {"tier", e.Tier}} {
		if a[1] != "" {
			attrs = append(attrs, slog.String(a[0], a[1]))
		}
	}
	w.log.LogAttrs(context.Background(), e.Kind.level(), e.Text, attrs...)
	if e.Alarm != "" {
		for _, c := range w.couriers {
			c.rounds.hurry()
		}
	}
}

// Close stops w. A process that has made calls may be the last, or live for a
// moment only, so it first raises and delivers what it can.
func (w *Sentry) Close(madeCalls bool) {
	w.inspection.stop()
	if madeCalls {
		w.inspect()
	}
	var wg sync.WaitGroup
	for _, c := range w.couriers {
		wg.Go(func() { c.close(madeCalls) })
	}
	wg.Wait()
	w.stopHook()
}

// inspect raises and clears alarms. Processes with the same thresholds take turns.
func (w *Sentry) inspect() {
	duty := w.store.Ledger(state.Duties, "inspect "+w.alarms.thresholds())
	if e, ok := w.unusable.judge(w.store.Problem()); ok {
		w.record(e)
	}
	if w.givesWay() {
		return
	}
	if _, mine := lease(duty, w.store.Now(), w.every*3/4); w.changed.Swap(false) || mine {
		w.judgeAll()
	}
}

// givesWay reports whether w has no settings for alarms while another process has
// some. A program that knows nothing of them must not overrule them.
func (w *Sentry) givesWay() bool {
	presence, now := w.store.Ledger(state.Duties, "choose thresholds"), w.store.Now()
	word := presence.Word(leaseWord)
	if w.chosen {
		presence.SwapWord(leaseWord, word, uint64(now.Add(2*inspectEvery)))
	}
	return !w.chosen && held(word, now)
}

func (w *Sentry) judgeAll() {
	// The words are read before the facts, so that facts which another process
	// has acted on already cannot undo what it did.
	cells := slices.DeleteFunc(w.store.Cells(), func(c state.Cell) bool { return c.Label().Hold })
	standing := make(map[state.Cell][len(rules)]alarmWord, len(cells))
	for _, c := range cells {
		var words [len(rules)]alarmWord
		for i := range words {
			words[i] = alarmWord(c.Word(state.Word(i)))
		}
		standing[c] = words
	}
	now := w.store.Now()
	recent := ReadHistory(w.store, state.MinuteLog, now.Add(-Recent), 0)
	longer := ReadHistory(w.store, state.MinuteLog, now.Add(-tripWindow), 0)
	for c, r := range Records(cells) {
		f := facts{view: r.View(w.store.Now()), idle: r.Idle(now)}
		t := TotalsOf(c, &f.view)
		f.recent = &recent.Close(c, t, f.view.State, now, f.idle).Totals
		f.trips = longer.Close(c, t, f.view.State, now, f.idle).Totals[trips]
		for i, from := range standing[c] {
			to, e := rules[i].judge(&w.alarms, c.Label(), from, &f, now)
			if to != from && c.SwapWord(state.Word(i), uint64(from), uint64(to)) {
				w.record(e)
			}
		}
	}
}
