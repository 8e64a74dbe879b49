package weirredis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

const (
	// format is part of every key. It covers what the keys hold, record.Record too.
	format = "v1"
	// idleLife is how long a key outlives its last use.
	idleLife = 7 * 24 * time.Hour
	// tick is how often figures and log entries are sent, and a lost Redis is tried.
	tick = 250 * time.Millisecond
	// checkEvery is how often a working Redis is asked for the time, and for
	// anything that it failed to publish.
	checkEvery = time.Second
)

// member is one process's [state.Store].
type member struct {
	*link
	prefix  string
	process uint64
	release func() error
	news    *news
	logs    logs

	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once

	// flushing is held while figures are on their way.
	flushing sync.Mutex

	mu      sync.Mutex
	open    map[string]weak.Pointer[ledger] // the ledgers that callers hold, by key
	pending []*ledger                       // those with something to send
	note    []byte
}

func join(l *link, prefix string, release func() error) *member {
	m := &member{link: l, prefix: prefix + ":" + format, process: rand.Uint64(), release: release, open: map[string]weak.Pointer[ledger]{}}
	m.news = newNews(m)
	m.probe(m.key("notes"), m.timeout)

	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	m.workers.Go(func() { m.tend(ctx) })
	m.workers.Go(func() { m.news.listen(ctx) })
	return m
}

func (m *member) key(name string) string { return m.prefix + ":{" + name + "}" }

// tend does all that is done in the background, but for sending records.
func (m *member) tend(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if n%int(checkEvery/tick) == 0 || !m.up() {
			m.probe(m.key("notes"), m.bulk())
			for _, c := range m.cells() {
				c.check()
			}
		}
		m.flush()
	}
}

// ledger returns this process's handle on a ledger, and whether it is new.
func (m *member) ledger(s shelf, key uint64, label state.Label) (l *ledger, isNew bool) {
	name := m.key(strconv.FormatUint(key, 16))
	m.mu.Lock()
	defer m.mu.Unlock()
	if l = m.open[name].Value(); l != nil {
		return l, false
	}
	l = newLedger(m, s, key, label)
	ref := weak.Make(l)
	m.open[name] = ref
	runtime.AddCleanup(l, func(name string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.open[name] == ref {
			delete(m.open, name)
		}
	}, name)
	return l, true
}

// held returns the ledgers of s that callers hold.
func (m *member) held(s shelf) (all []*ledger) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ref := range m.open {
		if l := ref.Value(); l != nil && l.shelf == s {
			all = append(all, l)
		}
	}
	return all
}

func (m *member) cells() (all []*cell) {
	for _, l := range m.held(cells) {
		all = append(all, l.cell)
	}
	return all
}

// Cell waits for one round trip the first time, to learn the record.
func (m *member) Cell(id state.ID) state.Cell {
	key, label := id.Identify([]byte(m.prefix))
	l, isNew := m.ledger(cells, key, label)
	if isNew {
		m.news.follow()
	} else {
		l.touch()
	}
	l.cell.opened.Do(l.fetch)
	return l.cell
}

func (m *member) Cells() (all []state.Cell) {
	for _, l := range m.list(cells) {
		all = append(all, l.cell)
	}
	return all
}

func (m *member) CounterSet(b state.Table, name string) state.CounterSet {
	key, label := b.Identify([]byte(m.prefix), name)
	l, _ := m.ledger(shelfOf(b), key, label)
	l.touch()
	return l
}

func (m *member) CounterSets(b state.Table) (all []state.CounterSet) {
	for _, l := range m.list(shelfOf(b)) {
		all = append(all, l)
	}
	return all
}

// list returns the ledgers of s as they stand in Redis or, failing that, those
// that this process knows.
func (m *member) list(s shelf) (all []*ledger) {
	m.flush()
	index := m.key(s.name)
	keys, err := ask(m.link, index, m.timeout, func(ctx context.Context) ([]redis.Z, error) {
		return m.client.ZRangeWithScores(ctx, index, 0, -1).Result()
	})
	replies := make([]*redis.MapStringStringCmd, len(keys))
	if err == nil && len(keys) > 0 {
		err = m.pipeline(index, func(ctx context.Context, p redis.Pipeliner) {
			for i, z := range keys {
				replies[i] = p.HGetAll(ctx, fmt.Sprint(z.Member))
			}
		})
	}
	if err != nil {
		return m.held(s)
	}
	for i, reply := range replies {
		if l := listedLedger(m, s, reply.Val()); l != nil {
			l.used.Store(int64(keys[i].Score) * int64(time.Second))
			all = append(all, l)
		}
	}
	return all
}

func (m *member) Now() policy.Instant { return m.now() }

func (m *member) Problem() error {
	if o := m.down.Load(); o != nil {
		return o.err
	}
	if at := m.emptied.Load(); at != nil && time.Since(*at) < emptiedFor {
		return errEmptied
	}
	return nil
}

// Close sends what is left to send, if Redis is there to take it.
func (m *member) Close() (err error) {
	m.closing.Do(func() {
		for _, c := range m.cells() {
			c.drain()
		}
		m.flush()
		m.down.Store(&outage{err: errors.New("the store is closed"), key: m.key("notes")})
		m.stop()
		err = errors.Join(m.news.close(), m.release())
		m.workers.Wait()
	})
	return err
}
