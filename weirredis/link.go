package weirredis

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
)

// bulkTimeout bounds the work that no call waits for.
const bulkTimeout = 2 * time.Second

// emptiedFor is how long the loss of Redis's data stays a problem: long enough
// for an alarm to be raised.
const emptiedFor = 6 * time.Second

var (
	errDown    = errors.New("redis is unreachable")
	errEmptied = errors.New("the shared state in Redis was lost, and is being rebuilt from what running processes know")
)

// link is the connection to Redis, with its health and its clock. Once anything
// fails, everything fails at once until a probe succeeds, so that only the first
// call pays for a Redis that has frozen.
type link struct {
	client  redis.UniversalClient
	timeout time.Duration
	log     *slog.Logger

	// Redis's clock is origin plus the monotonic time since began.
	began     time.Time
	origin    atomic.Int64
	roundTrip atomic.Int64 // a Duration

	// prepare must succeed once before anything else uses Redis. probe runs it, and
	// then sets it to nil.
	prepare func() error

	leftKey bool                      // the last probe wrote its usual key; only probe uses it
	emptied atomic.Pointer[time.Time] // when this process found Redis to have lost its data
	down    atomic.Pointer[outage]
	mu      sync.Mutex // orders the changes of down with their log lines
}

// outage is a failure, and the key that it was for. In a cluster, only that
// key's node can say when it is over.
type outage struct {
	err error
	key string
}

func newLink(client redis.UniversalClient, timeout time.Duration, log *slog.Logger) *link {
	l := &link{client: client, timeout: timeout, log: log, began: time.Now()}
	l.origin.Store(l.began.UnixNano())
	return l
}

func (l *link) now() policy.Instant {
	return policy.Instant(l.origin.Load()).Add(time.Since(l.began))
}

// withTime returns value with the present time in front of it, in eight bytes.
func (l *link) withTime(value []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(l.now())), value...)
}

// splitTime takes apart what withTime returned.
func (l *link) splitTime(stored []byte) (value []byte, age time.Duration, ok bool) {
	if len(stored) < 8 {
		return nil, 0, false
	}
	return stored[8:], l.now().Sub(policy.Instant(binary.BigEndian.Uint64(stored))), true
}

func (l *link) rtt() time.Duration { return time.Duration(l.roundTrip.Load()) }

func (l *link) up() bool { return l.down.Load() == nil }

// bulk is the timeout for work that no call waits for.
func (l *link) bulk() time.Duration { return max(l.timeout, bulkTimeout) }

// ask runs request, which concerns key, unless the link is down.
func ask[T any](l *link, key string, timeout time.Duration, request func(context.Context) (T, error)) (reply T, err error) {
	if !l.up() {
		return reply, errDown
	}
	if reply, err = within(timeout, request); err != nil {
		l.fail(key, err)
	}
	return reply, err
}

// within gives up on request after timeout, even if its client would not.
func within[T any](timeout time.Duration, request func(context.Context) (T, error)) (reply T, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	type result struct {
		reply T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		reply, err := request(ctx)
		done <- result{reply, err}
	}()
	select {
	case r := <-done:
		if errors.Is(r.err, redis.Nil) {
			r.err = nil
		}
		return r.reply, r.err
	case <-ctx.Done():
		return reply, fmt.Errorf("no reply within %v", timeout)
	}
}

// pipeline sends the commands that fill adds to pipe, in one round trip.
func (l *link) pipeline(key string, fill func(context.Context, redis.Pipeliner)) error {
	_, err := ask(l, key, l.bulk(), func(ctx context.Context) (struct{}, error) {
		cmds, err := l.client.Pipelined(ctx, func(pipe redis.Pipeliner) error { fill(ctx, pipe); return nil })
		for _, cmd := range cmds {
			if err = cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
				break
			}
		}
		return struct{}{}, err
	})
	return err
}

// fail takes the link down, because a request for key ended in err.
func (l *link) fail(key string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down.CompareAndSwap(nil, &outage{fmt.Errorf("the shared state in Redis is unusable: %w", err), key}) {
		l.log.Warn("the shared state in Redis is unusable, so this process goes on with what it last knew and its share of each limit", "cause", err)
	}
}

// probeScript returns the time, from a node that takes writes, and whether the
// last probe's key was still there.
var probeScript = redis.NewScript(`
local last, time = redis.call('GETSET', KEYS[1], ''), redis.call('TIME')
redis.call('EXPIRE', KEYS[1], ARGV[1])
return {time[1], time[2], last and 1 or 0}`)

// probe sets the clock by Redis's, and finds out whether the link is up. It asks
// the node of key, or that of the last failure.
func (l *link) probe(key string, timeout time.Duration) {
	was := l.down.Load()
	if was != nil {
		key = was.key
	}
	began := time.Now()
	clock, err := within(timeout, func(ctx context.Context) ([]int64, error) {
		return probeScript.Run(ctx, l.client, []string{sibling(key, "probe")}, keyTTL.Seconds()).Int64Slice()
	})
	if err != nil {
		l.fail(key, err)
		return
	}

	// Redis read its clock at some moment of the exchange. Assuming the last moment
	// gives least, an origin that cannot run ahead of Redis. The present origin is
	// kept while it is between that and the other extreme.
	took, best := time.Since(began), l.rtt()
	least := time.Unix(clock[0], clock[1]*1000).Add(-time.Since(l.began)).UnixNano()
	if origin := l.origin.Load(); best == 0 || origin < least || origin > least+int64(took) {
		l.origin.Store(least)
	}
	// A missing key means that Redis has lost its data. Only the first process to
	// probe finds it missing, so the loss is reported once. After an outage, that has
	// been reported instead.
	if clock[2] == 0 && l.leftKey && was == nil {
		l.emptied.Store(&began)
		l.log.Warn(errEmptied.Error())
	}
	l.leftKey = was == nil
	if best > 0 {
		took = min(took, best+best/4)
	}
	l.roundTrip.Store(int64(took))

	if l.prepare != nil {
		if err := l.prepare(); err != nil {
			l.fail(key, err)
			return
		}
		l.prepare = nil
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if was != nil && time.Since(began) < l.timeout && l.down.CompareAndSwap(was, nil) {
		l.log.Info("the shared state in Redis is usable again")
	}
}
