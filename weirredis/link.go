package weirredis

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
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

// deniedFor is how long the link stays down once Redis has denied it a command that it needs.
const deniedFor = time.Minute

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

	// freeMemory deletes something that can be spared, and reports whether there was any.
	freeMemory func(context.Context) bool

	noChannels atomic.Bool // Redis does not let this user publish

	// lastEpoch is the random value that the first probe left in Redis. A new one means that
	// Redis has lost its data.
	lastEpoch atomic.Pointer[string]
	leftKey   bool                      // the last probe wrote its usual key; only probe uses it
	emptied   atomic.Pointer[time.Time] // when this process found Redis to have lost its data
	down      atomic.Pointer[outage]
	wentDown  chan struct{} // signals that an outage has begun
	outages   atomic.Uint64 // how many have begun
	mu        sync.Mutex    // orders the changes of down with their log lines
}

// outage is a failure, and the key that it was for. In a cluster, only that
// key's node can say when it is over.
type outage struct {
	err error
	key string
	// notBefore is the earliest that it may be declared over.
	notBefore time.Time
}

func newLink(client redis.UniversalClient, timeout time.Duration, log *slog.Logger) *link {
	l := &link{client: client, timeout: timeout, log: log, began: time.Now(), wentDown: make(chan struct{}, 1), freeMemory: func(context.Context) bool { return false }}
	l.origin.Store(l.began.UnixNano())
	l.lastEpoch.Store(new(""))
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

func (l *link) epoch() string { return *l.lastEpoch.Load() }

// session tells apart the times between outages and losses of data. What was read in one
// says nothing of the next.
type session struct {
	epoch   string
	outages uint64
}

func (l *link) session() session { return session{l.epoch(), l.outages.Load()} }

func (l *link) rtt() time.Duration { return time.Duration(l.roundTrip.Load()) }

func (l *link) up() bool { return l.down.Load() == nil }

// bulk is the timeout for work that no call waits for.
func (l *link) bulk() time.Duration { return max(l.timeout, bulkTimeout) }

// ask runs request, which concerns key, unless the link is down. If Redis is full, it makes
// room and runs request again.
func ask[T any](l *link, key string, timeout time.Duration, request func(context.Context) (T, error)) (reply T, err error) {
	if !l.up() {
		return reply, errDown
	}
	return insist(l, key, timeout, request)
}

// insist is ask, whether or not the link is down.
func insist[T any](l *link, key string, timeout time.Duration, request func(context.Context) (T, error)) (reply T, err error) {
	if reply, err = within(timeout, makingRoom(l, request)); isDenied(err) {
		// A probe would succeed, only for the next such request to fail again.
		l.failUntil(key, err, time.Now().Add(deniedFor))
	} else if err != nil {
		l.fail(key, err)
	}
	return reply, err
}

// askOptional is ask for something that calls can do without, such as a log or the cache.
// If Redis is there but refuses it, the link stays up.
func askOptional[T any](l *link, key string, timeout time.Duration, request func(context.Context) (T, error)) (reply T, err error) {
	if !l.up() {
		return reply, errDown
	}
	if reply, err = within(timeout, request); err != nil && !isFull(err) && !isDenied(err) {
		l.fail(key, err)
	}
	return reply, err
}

// makingRoom returns request, repeated for as long as Redis is full and memory can be freed.
func makingRoom[T any](l *link, request func(context.Context) (T, error)) func(context.Context) (T, error) {
	return func(ctx context.Context) (T, error) {
		for {
			if reply, err := request(ctx); !isFull(err) || !l.freeMemory(ctx) {
				return reply, err
			}
		}
	}
}

// isFull reports whether Redis refused a command for lack of memory. Older versions put the
// errors of a script's commands inside one of their own.
func isFull(err error) bool { return replyHolds(err, "OOM ") }

// isDenied reports whether Redis does not let this user run a command, or has none such.
func isDenied(err error) bool {
	return replyHolds(err, "NOPERM", "The user executing the script", "ACL failure", "unknown command")
}

func replyHolds(err error, texts ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(reply.Error(), text) })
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
	_, err := ask(l, key, l.bulk(), l.pipelined(fill))
	return err
}

// pipelined returns the request that sends the commands that fill adds to pipe.
func (l *link) pipelined(fill func(context.Context, redis.Pipeliner)) func(context.Context) (struct{}, error) {
	return func(ctx context.Context) (struct{}, error) {
		cmds, err := l.client.Pipelined(ctx, func(pipe redis.Pipeliner) error { fill(ctx, pipe); return nil })
		for _, cmd := range cmds {
			if err = cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
				break
			}
		}
		return struct{}{}, err
	}
}

// fail takes the link down, because a request for key ended in err.
func (l *link) fail(key string, err error) { l.failUntil(key, err, time.Time{}) }

// failUntil is fail for an outage that lasts at least until notBefore.
func (l *link) failUntil(key string, err error, notBefore time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down.CompareAndSwap(nil, &outage{fmt.Errorf("the shared state in Redis is unusable: %w", err), key, notBefore}) {
		l.outages.Add(1)
		select {
		case l.wentDown <- struct{}{}:
		default:
		}
		l.log.Warn("the shared state in Redis is unusable, so this process goes on with what it last knew and its share of each limit", "cause", err)
	}
}

// probeScript returns the time, from a node that takes writes, the epoch in KEYS[1], and
// whether the user may publish. If there is no epoch, ARGV[2] becomes it. ARGV[3] says
// whether to try publishing.
var probeScript = redis.NewScript(`
local epoch, time = redis.call('GET', KEYS[1]) or ARGV[2], redis.call('TIME')
redis.call('SET', KEYS[1], epoch, 'EX', ARGV[1])
local publishes = ARGV[3] == '1' and type(redis.pcall('PUBLISH', KEYS[1], '')) == 'number'
return {time[1], time[2], epoch, publishes and '1' or '0'}`)

// probe sets the clock by Redis's, and finds out whether the link is up. It asks
// the node of key, or that of the last failure.
func (l *link) probe(usualKey string, timeout time.Duration) {
	key, was := usualKey, l.down.Load()
	if was != nil {
		key = was.key
	}
	began, newEpoch := time.Now(), rand.Text()
	reply, err := within(timeout, makingRoom(l, func(ctx context.Context) ([]string, error) {
		return probeScript.Run(ctx, l.client, []string{sibling(key, "probe")}, keyTTL.Seconds(), newEpoch, !l.noChannels.Load()).StringSlice()
	}))
	if err != nil {
		l.fail(key, err)
		return
	}
	clock, epoch := time.Unix(int64(parseUint(reply[0])), int64(parseUint(reply[1]))*1000), reply[2]
	if reply[3] == "0" && !l.noChannels.Swap(true) {
		l.log.Warn("this Redis user may not publish, so limits are still shared but news of a trip or a free turn takes up to a second; " +
			"to cure that, allow it the channels that begin with weir's prefix, as in ACL SETUSER NAME &weir:*, and restart weir")
	}
	if key == usualKey {
		l.lastEpoch.Store(&epoch)
	}

	// Redis read its clock at some moment of the exchange. Assuming the last moment
	// gives least, an origin that cannot run ahead of Redis. The present origin is
	// kept while it is between that and the other extreme.
	took, best := time.Since(began), l.rtt()
	least := clock.Add(-time.Since(l.began)).UnixNano()
	if origin := l.origin.Load(); best == 0 || origin < least || origin > least+int64(took) {
		l.origin.Store(least)
	}
	// A missing key means that Redis has lost its data. Only the first process to
	// probe finds it missing, so the loss is reported once. After an outage, that has
	// been reported instead.
	if epoch == newEpoch && l.leftKey && was == nil {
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
	if was != nil && began.After(was.notBefore) && time.Since(began) < l.timeout && l.down.CompareAndSwap(was, nil) {
		l.log.Info("the shared state in Redis is usable again")
	}
}
