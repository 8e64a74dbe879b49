package engine

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
)

// reportEvery is how often a process tells the others which of its calls are waiting,
// while calls come and go. Otherwise it does so at each tick.
const reportEvery = 500 * time.Millisecond

// Wait is a call that is waiting.
type Wait struct {
	Agent, Dependency string
	Reason            policy.Reason
	// Since is now, minus all the time that the call has waited so far.
	Since time.Time
	// Until is the earliest that the wait can end. Zero means unknown.
	Until time.Time
}

// waitingCall is a call that is waiting in this process.
type waitingCall struct {
	dep *Dependency
	Wait
}

// describe returns the wait as it stands. A call in the queue has no reason of its
// own, so it takes that of the queue.
func (p *waitingCall) describe() Wait {
	w := p.Wait
	if w.Reason == policy.Admitted {
		p.dep.mu.Lock()
		defer p.dep.mu.Unlock()
		w.Reason, w.Until = p.dep.blocked.Reason, p.dep.blocked.until()
	}
	return w
}

// waits keeps track of a process's waiting calls, and reports them to the store, so that
// every process can show them.
type waits struct {
	store state.Store
	ticks timer.Ticks
	timer timer.Earliest // runs report

	// sending keeps reports in order, since a store may be slow to take one. It guards the
	// last report and what that said, which usually stays the same from tick to tick.
	sending  sync.Mutex
	reported []Waiting
	encoded  []byte

	mu    sync.Mutex
	all   map[*waitingCall]struct{}
	clock awakeClock
	// reporting says that the store has a report, or is about to be given one.
	reporting, closed bool
}

func (ws *waits) open(store state.Store) {
	ws.store, ws.ticks, ws.timer.Run = store, timer.StartTicks(), ws.report
	ws.all = map[*waitingCall]struct{}{}
}

func (ws *waits) add(p *waitingCall) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all[p] = struct{}{}
	ws.changed()
}

func (ws *waits) remove(p *waitingCall) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.all, p)
	ws.changed()
}

// reasonChanged notes that the calls in some queue now wait for something else.
func (ws *waits) reasonChanged() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.changed()
}

// changed arranges for a report. ws.mu must be held.
func (ws *waits) changed() {
	switch {
	case ws.closed:
	case ws.reporting:
		ws.timer.Within(reportEvery)
	default:
		ws.reporting = true
		ws.timer.Within(reportEvery / 4)
	}
}

// Waits returns this process's calls that are waiting, longest first.
func (e *Engine) Waits() []Wait { return slices.Collect(e.waits.longestFirst) }

// Ticks returns the schedule of the Engine's regular work, for other such work to follow.
func (e *Engine) Ticks() timer.Ticks { return e.waits.ticks }

// longestFirst yields each wait as it stands.
func (ws *waits) longestFirst(yield func(Wait) bool) {
	ws.mu.Lock()
	all := slices.AppendSeq(make([]*waitingCall, 0, len(ws.all)), maps.Keys(ws.all))
	ws.mu.Unlock()
	slices.SortFunc(all, func(a, b *waitingCall) int { return a.Since.Compare(b.Since) })
	for _, p := range all {
		if !yield(p.describe()) {
			return
		}
	}
}

// report tells the store who is waiting. It runs again and again until it has
// reported that nobody is.
func (ws *waits) report() {
	ws.sending.Lock()
	defer ws.sending.Unlock()
	ws.awake()
	groups := group(ws.longestFirst)
	if !slices.Equal(groups, ws.reported) {
		ws.reported, ws.encoded = groups, encodeReport(groups)
	}
	ws.store.SetReport(ws.encoded)

	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.clock.at(time.Now())
	if ws.reporting = !ws.closed && len(groups)+len(ws.all) > 0; ws.reporting {
		ws.timer.Within(ws.ticks.UntilNext(tick))
	}
}

func (ws *waits) close() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.closed = true
	if ws.timer.Stop(); ws.reporting {
		ws.store.SetReport(nil)
	}
}
