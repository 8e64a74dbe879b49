package watch

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

const (
	// evaluateEvery is the longest time between two evaluations of the alarms.
	evaluateEvery = 5 * time.Second
	// FollowEvery is how often those who follow events look for more.
	FollowEvery = 200 * time.Millisecond
	// exitTimeout is how long a process that is leaving spends on delivering alarms.
	exitTimeout = 2 * time.Second

	// EventKey is the attribute that holds the kind of a logged event.
	EventKey = "event"
)

// Options configures a Monitor. The zero Options raises alarms at the default
// thresholds, to the event log and [slog.Default].
type Options struct {
	Alarms Alarms
	// OnEvent, if set, gets the events of all processes, one at a time.
	OnEvent func(Event)
	// Logger gets the events of this process.
	Logger *slog.Logger
	// State identifies the store among those on this machine.
	State string
}

// Monitor is one process's event recorder and alarm evaluator. It also runs a
// notifier for each destination of alarms. Only Record is ever on a call's path. It
// is safe for concurrent use.
type Monitor struct {
	store   state.Store
	alarms  Alarms
	log     *slog.Logger
	every   time.Duration
	started policy.Instant
	// configured says that the user has set a threshold or a destination.
	configured bool

	// changed says that a circuit has opened or closed since the last evaluation.
	changed    atomic.Bool
	failures   recentFailures
	stateAlarm stateAlarm
	evaluator  *periodic
	notifiers  []*notifier
	stopHook   func()
}

func newMonitor(s state.Store, o Options) *Monitor {
	m := &Monitor{store: s, started: s.Now(), alarms: o.Alarms.WithDefaults(), log: cmp.Or(o.Logger, slog.Default()), stopHook: func() {}}
	m.every = min(max(m.alarms.OpenFor/4, FollowEvery), evaluateEvery)
	m.configured = m.alarms.thresholds() != Alarms{}.WithDefaults().thresholds() || o.Alarms.Webhook != "" || len(o.Alarms.Command) > 0
	return m
}

// Start returns a Monitor on s. The alarms must be valid.
func Start(s state.Store, o Options) *Monitor {
	m := newMonitor(s, o)
	if url := m.alarms.Webhook; url != "" {
		m.notifiers = append(m.notifiers, m.newNotifier(webhook(url)))
	}
	if args := m.alarms.Command; len(args) > 0 {
		m.notifiers = append(m.notifiers, m.newNotifier(command(slices.Clone(args))))
	}
	if len(m.notifiers) > 0 {
		m.stateAlarm.flag = flagFile(o.State, m.alarms.Webhook, m.alarms.Command)
	}
	m.evaluator = runEvery(m.every, m.evaluate)
	if o.OnEvent != nil {
		follower := Follow(s, s.Now())
		tell := func() {
			for _, e := range follower.Next() {
				o.OnEvent(e)
			}
		}
		hook := runEvery(FollowEvery, tell)
		m.stopHook = func() { hook.stop(); tell() }
	}
	return m
}

// Record adds e to the shared log and to this process's logger. A trip or a recovery
// makes the alarms be evaluated at once.
func (m *Monitor) Record(e Event) {
	m.record(e)
	if e.Kind == Trip || e.Kind == Recovery {
		m.changed.Store(true)
		m.evaluator.runNow()
	}
}

func (m *Monitor) record(e Event) {
	e.Time = TimeOf(m.store.Now())
	m.store.Append(e.Kind.log(), e.encode())
	attrs := []slog.Attr{slog.String(EventKey, string(e.Kind))}
	for _, a := range [...][2]string{{"dependency", e.Dependency}, {"alarm", e.Alarm}, {"agent", e.Agent}, {"tier", e.Tier}} {
		if a[1] != "" {
			attrs = append(attrs, slog.String(a[0], a[1]))
		}
	}
	m.log.LogAttrs(context.Background(), e.Kind.level(), e.Text, attrs...)
	if e.Alarm != "" {
		for _, n := range m.notifiers {
			n.loop.runNow()
		}
	}
}

// Close stops m. A process that has made calls may be the last one running, or may
// have lived too briefly to evaluate anything. So it first raises and delivers the
// alarms that it can.
func (m *Monitor) Close(madeCalls bool) {
	m.evaluator.stop()
	if madeCalls {
		m.evaluate()
	}
	var wg sync.WaitGroup
	for _, n := range m.notifiers {
		wg.Go(func() { n.close(madeCalls) })
	}
	wg.Wait()
	m.stopHook()
}

// evaluate raises and clears alarms. Processes with the same thresholds share a
// lease, so that only one does the work, but one that has just seen a circuit change
// does not wait for the lease.
func (m *Monitor) evaluate() {
	job := m.store.CounterSet(state.Leases, "inspect "+m.alarms.thresholds())
	if e, ok := m.stateAlarm.evaluate(m.store.Problem()); ok {
		m.record(e)
	}
	if m.configured {
		m.showPresence()
	}
	// Most processes find the lease held, and need ask the store nothing more.
	if leaseHeld(job.Word(leaseWord), m.store.Now()) && !m.changed.Load() || m.defersToOthers() {
		return
	}
	if _, mine := acquireLease(job, m.store.Now(), m.every*3/4); m.changed.Swap(false) || mine {
		m.evaluateAll()
		m.evaluateBudgets()
	}
}

// presence is the lease by which processes with alarm settings show that they are running.
func (m *Monitor) presence() state.CounterSet {
	return m.store.CounterSet(state.Leases, "choose thresholds")
}

func (m *Monitor) showPresence() {
	presence := m.presence()
	presence.SwapWord(leaseWord, presence.Word(leaseWord), uint64(m.store.Now().Add(2*evaluateEvery)))
}

// defersToOthers reports whether m has no alarm settings while another running
// process has some. If so, m must not raise alarms at the default thresholds, which
// the user may have turned off.
func (m *Monitor) defersToOthers() bool {
	return !m.configured && leaseHeld(m.presence().Word(leaseWord), m.store.Now())
}

func (m *Monitor) evaluateAll() {
	// The alarms are read before the evidence. If another process changes an alarm on
	// newer evidence meanwhile, the swap below then fails and does not undo it.
	cells := slices.DeleteFunc(m.store.Cells(), func(c state.Cell) bool { return c.Label().Hold })
	alarms := make(map[state.Cell][len(rules)]alarmWord, len(cells))
	for _, c := range cells {
		var words [len(rules)]alarmWord
		for i := range words {
			words[i] = alarmWord(c.Word(state.Word(i)))
		}
		alarms[c] = words
	}
	now := m.store.Now()
	recent := ReadHistory(m.store, state.MinuteLog, now.Add(-RateWindow), 0)
	latest := ReadHistory(m.store, state.MinuteLog, now.Add(-streakWindow), 0)
	longer := ReadHistory(m.store, state.MinuteLog, now.Add(-tripWindow), 0)
	for c, r := range Records(cells) {
		f := evidence{view: r.View(m.store.Now()), idle: r.Idle(now), isModel: c.Label().Model != ""}
		t := TotalsOf(c, &f.view)
		f.recent = &recent.Finish(c, t, f.view.State, now, f.idle).Totals
		f.trips = longer.Finish(c, t, f.view.State, now, f.idle).Totals[state.Trips]
		f.latest = &latest.Finish(c, t, f.view.State, now, f.idle).Totals
		f.witnessed = f.idle <= now.Sub(m.started) || c.Used() > m.started
		f.declinedFor = updateStreak(c, t, f.latest, now)
		for i, from := range alarms[c] {
			to, e := rules[i].evaluate(&m.alarms, c.Label(), from, &f, now)
			if to != from && c.SwapWord(state.Word(i), uint64(from), uint64(to)) {
				m.record(e)
			}
		}
	}
}
