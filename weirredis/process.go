package weirredis

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
	"weak"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/timer"
)

const (
	// keyTTL is how long a key lasts after its last use.
	keyTTL = 7 * 24 * time.Hour
	// tick is how long figures and log entries gather before they are sent, and how often a
	// lost Redis is tried.
	tick = 250 * time.Millisecond
	// checkEvery is how often the records in use are read.
	checkEvery = time.Second
	// A working Redis is asked for the time once in readsPerProbe such reads, and for the
	// counters of those records once in readsPerCount. All are rarer by a record's slack.
	readsPerProbe, readsPerCount = 4, 3

	// A cell counts as in use for inUseFor after a call. The maxIdleRead cells that were used
	// last go on being read for idleReadFor, since their agents may only be thinking.
	inUseFor    = 2 * checkEvery
	maxIdleRead = 4
	idleReadFor = 5 * time.Minute
)

// process is one process's connection to the state in Redis. It implements
// [state.Store].
type process struct {
	*link
	prefix     string
	id         uint64 // random
	release    func() error
	subscriber *subscriber
	logs       logs
	report     ownReport

	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once

	// flushing is held while figures are on their way.
	flushing sync.Mutex
	flushDue timer.Earliest // runs flush

	mu       sync.Mutex
	open     map[string]weak.Pointer[counterSet] // the counter sets that callers hold, by key
	pending  []*counterSet                       // those with something to send
	behind   []*budget                           // those with something to tell of an outage
	listings map[index]*listing
}

// join connects a process, and starts its background work. release is called on Close.
func join(conn *link, prefix string, release func() error) *process {
	p := &process{
		link: conn, prefix: prefix, id: rand.Uint64(), release: release,
		open: map[string]weak.Pointer[counterSet]{}, listings: map[index]*listing{},
	}
	p.subscriber, p.flushDue.Run, p.report.due.Run = newSubscriber(p), p.flush, p.sendReportAlone
	p.prepare, p.freeMemory = p.importV1, answerCache{p}.dropOldest
	p.probe(p.key("reports"), p.timeout)

	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	p.workers.Go(func() { p.maintain(ctx) })
	p.workers.Go(func() { p.subscriber.listen(ctx) })
	return p
}

// maintain runs until ctx ends. It keeps the clock set, refreshes the cells in use, and
// retries a Redis that is down.
func (p *process) maintain(ctx context.Context) {
	ticks := timer.StartTicks()
	var slack time.Duration
	for probed := time.Now(); ; {
		period := checkEvery
		if !p.up() {
			period = tick
		}
		select {
		case <-ctx.Done():
			return
		case <-p.wentDown:
			continue
		case <-time.After(ticks.UntilNext(period)):
		}
		epoch := p.epoch()
		if !p.up() || time.Since(probed).Round(checkEvery) >= readsPerProbe*(checkEvery+slack) {
			probed = time.Now()
			p.probe(p.key("reports"), p.bulk())
		}
		slack = p.refresh(p.epoch() != epoch)
		p.flush()
	}
}

// refresh reads cells again, for the changes that were not sent to this process: those that are
// in use, and the few others that were used last. If Redis has been emptied, it takes them all,
// so that each can restore its record. Counters that have grown old are read too. It returns
// the greatest slack of any cell that it watches.
func (p *process) refresh(emptied bool) (mostSlack time.Duration) {
	cells, isolated, current, slack := p.cells(), map[*cell]bool{}, map[*cell]bool{}, map[*cell]time.Duration{}
	for _, c := range cells {
		isolated[c], current[c], slack[c] = c.check()
	}
	slices.SortFunc(cells, func(a, b *cell) int { return b.active.Compare(a.active) })
	var due []*cell
	for i, c := range cells {
		idle := time.Since(c.active)
		watched, lost := idle < inUseFor || i < maxIdleRead && idle < idleReadFor, emptied || isolated[c]
		if c.dormant.Store(!watched); watched {
			mostSlack = max(mostSlack, slack[c])
		}
		if lost || watched && c.age() > readsPerCount*(checkEvery+slack[c]) {
			c.readAgain()
		}
		if lost || watched && !current[c] {
			due = append(due, c)
		}
	}
	_ = p.read(due...) // Failing that, the next refresh does.
	return mostSlack
}

// counterSet returns this process's copy of a counter set, and whether it is new. The
// process forgets a copy once no caller holds it.
func (p *process) counterSet(in index, key uint64, label state.Label) (s *counterSet, isNew bool) {
	name := p.key(strconv.FormatUint(key, 16))
	p.mu.Lock()
	defer p.mu.Unlock()
	if s = p.open[name].Value(); s != nil {
		return s, false
	}
	s = newCounterSet(p, in, key, label)
	ref := weak.Make(s)
	p.open[name] = ref
	runtime.AddCleanup(s, func(name string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.open[name] == ref {
			delete(p.open, name)
		}
	}, name)
	return s, true
}

// held returns the counter sets of an index that callers hold.
func (p *process) held(in index) (all []*counterSet) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ref := range p.open {
		if s := ref.Value(); s != nil && s.index == in {
			all = append(all, s)
		}
	}
	return all
}

func (p *process) cells() (all []*cell) {
	for _, s := range p.held(cellIndex) {
		all = append(all, s.cell)
	}
	return all
}

// Cell waits for one round trip the first time, to learn the record.
func (p *process) Cell(id state.ID) state.Cell {
	key, label := id.Identify(p.salt())
	s, isNew := p.counterSet(cellIndex, key, label)
	if isNew {
		p.subscriber.update()
	} else {
		s.touch()
	}
	s.cell.opened.Do(s.fetch)
	return s.cell
}

func (p *process) Cells() (all []state.Cell) {
	for _, s := range p.list(cellIndex) {
		all = append(all, s.cell)
	}
	return all
}

func (p *process) CounterSet(table state.Table, name string) state.CounterSet {
	key, label := table.Identify(p.salt(), name)
	s, _ := p.counterSet(tableIndex(table), key, label)
	// Every process looks at a lease every few seconds, but only the one that takes it uses it.
	if table != state.Leases {
		s.touch()
	}
	return s
}

func (p *process) CounterSets(table state.Table) (all []state.CounterSet) {
	for _, s := range p.list(tableIndex(table)) {
		all = append(all, s)
	}
	return all
}

func (p *process) Now() policy.Instant { return p.now() }

func (p *process) Problem() error {
	if o := p.down.Load(); o != nil {
		return o.err
	}
	if at := p.emptied.Load(); at != nil && time.Since(*at) < emptiedFor {
		return errEmptied
	}
	return nil
}

// Close sends what is left to send, if Redis is there to take it.
func (p *process) Close() (err error) {
	p.closing.Do(func() {
		for _, c := range p.cells() {
			c.drain()
		}
		p.flush()
		p.down.Store(&outage{err: errors.New("the store is closed"), key: p.key("reports")})
		p.stop()
		p.flushDue.Stop()
		p.report.due.Stop()
		err = errors.Join(p.subscriber.close(), p.release())
		p.workers.Wait()
	})
	return err
}
