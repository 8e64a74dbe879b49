package engine

import (
	"cmp"
	"container/heap"
	"container/list"
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
)

// localQueue orders the calls that wait in one process. Each agent has a lane, and
// lanes take turns: the next is the one whose last turn is longest ago. A call that
// goes out of that order (see order.go) has a lane to itself. Where calls of one priority
// belong to several tenants, the tenants take turns first.
type localQueue struct {
	len   int
	lanes map[laneKey]*lane
	// tenants holds the lanes again, in order, for each tenant that has any.
	tenants []*tenantLanes
	// rotation is that of the dependency's copy of the record, once a turn has been asked for.
	rotation *queue.Rotation
	// fresh holds the waiters that have not failed yet, which make the best canaries.
	fresh list.List
	// stamps breaks ties between lanes, in their order of arrival.
	stamps uint64
	// latest is no earlier than any lane's place in the queue.
	latest policy.Instant
	// lost is the time that agents' last calls lost to throttles.
	lost map[Caller]time.Duration
}

// maxLost bounds the agents whose lost time is remembered.
const maxLost = 1024

// headStart returns how much earlier than its arrival r is placed. An agent that
// sat out a throttle while others had turns makes that up with its next call,
// or it would stay a round behind them to the end.
func (q *localQueue) headStart(r *run) time.Duration {
	if r.last.Outcome == policy.Throttled {
		if q.lost == nil || len(q.lost) >= maxLost {
			q.lost = map[Caller]time.Duration{}
		}
		q.lost[r.caller] = r.report.Waited
		return r.report.Waited
	}
	if !r.arrived.IsZero() && r.report.Attempts == 0 {
		return time.Since(r.arrived)
	}
	if len(q.lost) == 0 {
		return 0
	}
	defer delete(q.lost, r.caller)
	return q.lost[r.caller]
}

// tenantLanes is the lanes of one tenant.
type tenantLanes struct {
	id      queue.Tenant
	lanes   int
	waiters int
	// order has a heap for each priority and urgency, highest first.
	order [3 * queue.Urgencies]laneHeap
}

// best returns the first lane by priority and urgency. There must be one.
func (t *tenantLanes) best() *lane {
	return t.order[slices.IndexFunc(t.order[:], func(h laneHeap) bool { return len(h) > 0 })][0]
}

// lanesOf returns the lanes of a tenant, and adds the tenant if it has none.
func (q *localQueue) lanesOf(id queue.Tenant) *tenantLanes {
	if i := slices.IndexFunc(q.tenants, func(t *tenantLanes) bool { return t.id == id }); i >= 0 {
		return q.tenants[i]
	}
	q.tenants = append(q.tenants, &tenantLanes{id: id})
	return q.tenants[len(q.tenants)-1]
}

// lane is one agent's waiting calls of one priority.
type lane struct {
	laneKey
	rank
	owner   *tenantLanes
	waiters list.List
	since   policy.Instant
	stamp   uint64
	index   int // in its heap
}

type laneKey struct {
	Caller
	// call is the ID of the call that has the lane to itself, if one does.
	call uint64
}

// place orders l among the lanes of its priority and urgency.
func (l *lane) place() policy.Instant { return cmp.Or(l.rank.place, l.since) }

// waiter is a call in a queue.
type waiter struct {
	run    *run
	tokens float64
	// rankHolds is for how long the rank that it arrived with holds.
	rankHolds time.Duration
	// excused is when the part of its wait began that counts toward MaxWait.
	excused policy.Instant
	// ready gets nil once ticket is set, or why the call must leave the queue.
	ready  chan error
	ticket *policy.Ticket

	lane            *lane // nil once it has left
	inLane, inFresh *list.Element
}

func (l *lane) heap() *laneHeap {
	return &l.owner.order[int(policy.High-l.Priority)*queue.Urgencies+int(queue.Expiring-l.urgency)]
}

// push adds w. If first, w goes ahead of its agent's other calls, and its lane gets
// the earlier place.
func (q *localQueue) push(w *waiter, who Caller, k rank, first bool) {
	key, since := laneKey{Caller: who}, w.run.since
	if k != (rank{}) {
		key.call = w.run.call.ID
	}
	l := q.lanes[key]
	if l == nil {
		if q.lanes == nil {
			q.lanes = map[laneKey]*lane{}
		}
		l = &lane{laneKey: key, rank: k, owner: q.lanesOf(who.tenant())}
		q.lanes[key] = l
		l.owner.lanes++
		heap.Push(l.heap(), l)
		q.setPlace(l, since)
	}
	if first {
		w.inLane = l.waiters.PushFront(w)
		q.setPlace(l, min(since, l.since))
	} else {
		w.inLane = l.waiters.PushBack(w)
	}
	if w.run.call.Fresh() {
		w.inFresh = q.fresh.PushBack(w)
	}
	w.lane = l
	l.owner.waiters++
	q.len++
}

// move gives w another rank.
func (q *localQueue) move(w *waiter, k rank) {
	who := w.lane.Caller
	q.remove(w)
	q.push(w, who, k, true)
}

// setPlace moves l to where a lane belongs that has waited since then.
func (q *localQueue) setPlace(l *lane, since policy.Instant) {
	q.stamps, q.latest = q.stamps+1, max(q.latest, since)
	l.since, l.stamp = since, q.stamps
	heap.Fix(l.heap(), l.index)
}

// remove takes w out. If it has had its turn, the caller first moves its lane
// to the back.
func (q *localQueue) remove(w *waiter) {
	l := w.lane
	l.waiters.Remove(w.inLane)
	if w.inFresh != nil {
		q.fresh.Remove(w.inFresh)
	}
	if l.waiters.Len() == 0 {
		heap.Remove(l.heap(), l.index)
		delete(q.lanes, l.laneKey)
		l.owner.lanes--
	}
	if l.owner.waiters--; l.owner.waiters == 0 {
		q.tenants = slices.DeleteFunc(q.tenants, func(t *tenantLanes) bool { return t == l.owner })
	}
	w.lane, w.inLane, w.inFresh = nil, nil, nil
	q.len--
}

// best returns the next waiter by priority, tenant and urgency, or nil.
func (q *localQueue) best() *waiter {
	var best *lane
	for _, t := range q.tenants {
		if l := t.best(); best == nil || q.goesBefore(l, best) {
			best = l
		}
	}
	if best == nil {
		return nil
	}
	return front(&best.waiters)
}

// runnerUp returns the first lane of best's priority that is another tenant's, or nil.
func (q *localQueue) runnerUp(best *lane) (next *lane) {
	for _, t := range q.tenants {
		if t == best.owner {
			continue
		}
		if l := t.best(); l.Priority == best.Priority && (next == nil || q.goesBefore(l, next)) {
			next = l
		}
	}
	return next
}

// goesBefore compares the first lanes of two tenants, as [queue.Order] compares processes.
func (q *localQueue) goesBefore(l, m *lane) bool {
	order := cmp.Or(cmp.Compare(m.Priority, l.Priority), q.rotation.Compare(l.owner.id, m.owner.id), cmp.Compare(m.urgency, l.urgency))
	return order < 0 || order == 0 && l.before(m)
}

// ahead estimates how many of this process's calls will have a turn before w, which has
// just arrived. Each other agent of its tenant gets a turn for each of its agent's, and
// each other tenant a turn for each of those.
func (q *localQueue) ahead(w *waiter) int {
	own := w.lane.owner
	rounds := min(own.waiters, own.lanes*w.lane.waiters.Len())
	turns := 0
	for _, t := range q.tenants {
		turns += min(t.waiters, rounds)
	}
	return turns - 1
}

// heaps yields every heap of lanes that is not empty.
func (q *localQueue) heaps(yield func(*laneHeap) bool) {
	for _, t := range q.tenants {
		for i := range t.order {
			if len(t.order[i]) > 0 && !yield(&t.order[i]) {
				return
			}
		}
	}
}

// oldest returns whichever has waited longest of the next waiters of each priority,
// tenant and urgency. There must be one.
func (q *localQueue) oldest() *waiter {
	var oldest *lane
	for h := range q.heaps {
		if first := (*h)[0]; oldest == nil || first.since < oldest.since {
			oldest = first
		}
	}
	return front(&oldest.waiters)
}

// next returns the waiter whose turn r says that it is. There must be one.
func (q *localQueue) next(r *record.Record, now policy.Instant) *waiter {
	q.rotation = &r.Tenants
	best := q.best()
	switch {
	case !best.run.call.Fresh() && q.fresh.Len() > 0 && r.CircuitVerdict(now).Reason.Open():
		return front(&q.fresh)
	case r.ByAge():
		return q.oldest()
	}
	return best
}

// rewind keeps lanes from losing their places when the clock jumps back to now.
func (q *localQueue) rewind(now policy.Instant) {
	if q.latest <= now {
		return
	}
	q.latest = now
	for h := range q.heaps {
		earliest := min((*h)[0].since, now)
		// Those that came since the jump stay behind those that came before it.
		for _, l := range *h {
			if l.since > now {
				l.since = earliest
			}
		}
		heap.Init(h)
	}
}

// each calls visit, which may remove its waiter, on every waiter.
func (q *localQueue) each(visit func(*waiter)) {
	for _, l := range q.lanes {
		for e := l.waiters.Front(); e != nil; {
			w := e.Value.(*waiter)
			e = e.Next()
			visit(w)
		}
	}
}

func front(l *list.List) *waiter { return l.Front().Value.(*waiter) }

func (l *lane) before(m *lane) bool {
	return l.place() < m.place() || l.place() == m.place() && l.stamp < m.stamp
}

// laneHeap implements [heap.Interface].
type laneHeap []*lane

func (h laneHeap) Len() int           { return len(h) }
func (h laneHeap) Less(i, j int) bool { return h[i].before(h[j]) }

func (h laneHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *laneHeap) Push(x any) {
	l := x.(*lane)
	l.index = len(*h)
	*h = append(*h, l)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return l
}
