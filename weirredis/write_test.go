package weirredis

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/policy/queue"
	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/redistest"
)

// unsubscribed is a process's replica of one record. It receives nothing that is published,
// and sends only what must be agreed, until it is drained.
type unsubscribed struct {
	*state.Replica
	cell *cell
}

func newUnsubscribed(client redis.UniversalClient, id uint64) unsubscribed {
	m := &process{link: newLink(client, time.Minute, slog.Default()), prefix: "test", id: id}
	m.flushDue.Run, m.report.due.Run = func() {}, func() {}
	l := newCounterSet(m, cellIndex, 1, state.Label{Upstream: "up"})
	l.cell.entriesDue.Run, l.cell.factsDue.Run = func() {}, func() {}
	l.fetch()
	return unsubscribed{state.NewReplica(m, l.cell), l.cell}
}

func (d unsubscribed) publish(inFlight uint32) {
	d.Update(func(r *record.Record, now policy.Instant) {
		r.Publish(&queue.Entry{Process: d.cell.process.id, InFlight: inFlight}, now)
	})
	d.cell.drain()
}

// hold trips the circuit for a time, and returns how many swaps that took.
func (d unsubscribed) hold(lasts time.Duration) (swaps int) {
	d.Update(func(r *record.Record, now policy.Instant) { swaps++; r.Hold(lasts, now) })
	return swaps
}

func (d unsubscribed) view() policy.View {
	r, now := d.Read()
	return r.View(now)
}

func TestSwapsLoseOnlyToChangesOfTheFacts(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newUnsubscribed(client, 1)
	a.hold(time.Hour)
	b, c := newUnsubscribed(client, 2), newUnsubscribed(client, 3)

	a.publish(5)
	c.publish(20)
	if swaps := b.hold(2 * time.Hour); swaps != 1 || b.view().InFlight != 25 {
		t.Errorf("after others' entries changed, it took %d swaps and saw %+v", swaps, b.view())
	}
	a.publish(0) // From a base whose facts are out of date.
	if v := a.view(); v.InFlight != 20 || v.Verdict.Wait < time.Hour {
		t.Errorf("after giving up its entry, it saw %+v", v)
	}
	if swaps := c.hold(3 * time.Hour); swaps != 2 || c.view().InFlight != 20 {
		t.Errorf("after the facts changed, it took %d swaps and saw %+v", swaps, c.view())
	}
}

// age makes it seem to d that a time has passed, in which it has not heard from Redis.
func (d unsubscribed) age(by time.Duration) {
	c := d.cell
	c.process.origin.Add(int64(by))
	c.fresh, c.readWhole, c.wrote = c.fresh.Add(-by), c.readWhole.Add(-by), c.wrote.Add(-by)
}

func (d unsubscribed) read(t *testing.T) {
	t.Helper()
	if err := d.cell.process.read(d.cell); err != nil {
		t.Fatal(err)
	}
}

// wait publishes a waiter that has the given place in the queue.
func (d unsubscribed) wait(place policy.Instant) {
	d.Update(func(r *record.Record, now policy.Instant) {
		r.Publish(&queue.Entry{Process: d.cell.process.id, Waiting: 1, Place: place, Oldest: place}, now)
	})
	d.cell.drain()
	d.cell.sendEntries()
}

func TestDamagedRecordIsReplacedByWhatAProcessKnows(t *testing.T) {
	t.Parallel()
	const circuitBlock = blockPart + "\x02\x00"
	for name, damage := range map[string]func(key string) []any{
		"a short head":    func(key string) []any { return []any{"HSET", key, headPart, "abc"} },
		"a wrong head":    func(key string) []any { return []any{"HSET", key, headPart, strings.Repeat("junk", 5)} },
		"a wrong block":   func(key string) []any { return []any{"HSET", key, circuitBlock, strings.Repeat("junk", 4000)} },
		"a further block": func(key string) []any { return []any{"HSET", key, blockPart + "zz", "junk"} },
		"a missing block": func(key string) []any { return []any{"HDEL", key, circuitBlock} },
		"a wrong number":  func(key string) []any { return []any{"HSET", key, "number", "junk"} },
		"no parts":        func(key string) []any { return []any{"DEL", key} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := redistest.Start(t, redistest.Options{}).Client()
			a := newUnsubscribed(client, 1)
			a.hold(time.Hour)
			if err := client.Do(t.Context(), damage(partsKey(a.cell.name))...).Err(); err != nil {
				t.Fatal(err)
			}
			a.cell.readWhole = time.Time{} // As happens twice a minute.
			a.publish(7)
			a.cell.drain()
			if v := newUnsubscribed(client, 2).view(); v.State != policy.Open || v.InFlight != 7 {
				t.Errorf("%+v", v)
			}
		})
	}
}

func TestOldCopyRemovesNobodysEntryAndAgreesNothing(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newUnsubscribed(client, 1)
	a.hold(time.Hour)
	a.publish(5)
	idle, other := newUnsubscribed(client, 2), newUnsubscribed(client, 3)

	for _, d := range []unsubscribed{a, idle, other} {
		d.age(10 * time.Second)
	}
	a.publish(5)
	a.cell.sendEntries()
	if idle.publish(1); idle.view().InFlight != 6 {
		t.Errorf("%+v", idle.view())
	}
	var seen int
	other.Update(func(r *record.Record, now policy.Instant) { seen = r.View(now).InFlight; r.Hold(2*time.Hour, now) })
	if seen != 6 {
		t.Errorf("a change was agreed that saw %d attempts in flight", seen)
	}
}

func TestEntryLastsAsLongAsItsHeartbeats(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	alive, dead, reader := newUnsubscribed(client, 1), newUnsubscribed(client, 2), newUnsubscribed(client, 3)
	alive.hold(time.Hour)
	alive.publish(1)
	dead.publish(10)
	number := dead.cell.base.number
	for range 3 {
		alive.age(heartbeatEvery)
		reader.age(heartbeatEvery)
		alive.publish(1)
		alive.cell.sendEntries()
	}
	// The only change is the removal, since a heartbeat is none.
	if reader.read(t); reader.view().InFlight != 1 || reader.cell.base.number != number+1 {
		t.Errorf("after %d writes: %+v", reader.cell.base.number-number, reader.view())
	}
}

// messages returns a function that gives the channels on which anything has been published
// since it was last called.
func messages(t *testing.T, client *redis.Client) func() []string {
	subscriber := client.PSubscribe(t.Context(), "*")
	t.Cleanup(func() { subscriber.Close() })
	if _, err := subscriber.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	return func() (channels []string) {
		client.Publish(t.Context(), "end", "")
		for {
			m, err := subscriber.ReceiveMessage(t.Context())
			if err != nil {
				t.Fatal(err)
			} else if m.Channel == "end" {
				return channels
			}
			channels = append(channels, m.Channel)
		}
	}
}

func TestOnlyWhatCannotWaitIsPublished(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newUnsubscribed(client, 1)
	a.Update(func(r *record.Record, now policy.Instant) { r.Headers(&policy.Ticket{}, nil, now) })
	a.cell.drain()
	published := messages(t, client)

	if a.publish(5); len(published()) > 0 {
		t.Error("attempts in flight were published")
	}
	if a.hold(time.Hour); !slices.Equal(published(), []string{a.cell.name}) {
		t.Error("the trip was not published")
	}
}

func TestLargeSwarmTellsOnlyTheNextWaitersOfAnythingButATrip(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	all := make([]unsubscribed, 40)
	for i := range all {
		all[i] = newUnsubscribed(client, uint64(i+1))
		all[i].Update(func(r *record.Record, now policy.Instant) { r.Headers(&policy.Ticket{}, nil, now) })
		all[i].wait(policy.Instant(i + 1))
		all[i].cell.broadcast = time.Now().Add(time.Hour) // There has just been one.
	}
	first, name := all[0], all[0].cell.name
	published := messages(t, client)

	var want []string
	for id := range uint64(maxFollowers) {
		want = append(want, name+":"+hexID(id+2))
	}
	first.read(t)
	if first.wait(1000); !slices.Equal(published(), want) {
		t.Errorf("the move of the first waiter to the back was not sent to just %q", want)
	}
	if first.hold(time.Hour); !slices.Equal(published(), []string{name}) {
		t.Error("the trip was not sent to all")
	}
}

func TestCopyCatchesUpFromAnyDistance(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	writer := newUnsubscribed(client, 1)
	writer.hold(time.Hour)
	near, far := newUnsubscribed(client, 2), newUnsubscribed(client, 3)
	const n = maxChanges + 10 // Redis forgets which entries it has removed.
	for id := range uint64(n) {
		writer.Update(func(r *record.Record, now policy.Instant) {
			r.Publish(&queue.Entry{Process: id + 9}, now)
			r.Publish(&queue.Entry{Process: id + 10, InFlight: uint32(id + 1)}, now)
		})
		if writer.cell.drain(); id == 0 {
			far.read(t)
		} else if id%100 == 0 {
			near.read(t)
		}
	}
	for _, d := range []unsubscribed{near, far} {
		if d.read(t); d.view().InFlight != n || !maps.Equal(d.cell.base.parts, writer.cell.base.parts) {
			t.Errorf("%+v", d.view())
		}
	}
	if names := client.ZCard(t.Context(), recordKeys(writer.cell.name)[1]).Val(); names > maxChanges {
		t.Errorf("Redis keeps %d names", names)
	}
}

func TestPeerCountsThoughItsWritesWereNeverSeen(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a, b := newUnsubscribed(client, 1), newUnsubscribed(client, 2)
	a.hold(time.Hour)
	b.hold(2 * time.Hour)
	c := newUnsubscribed(client, 3)
	if c.cell.processes() != 3 {
		t.Errorf("it knows of %d processes", c.cell.processes())
	}
	c.age(peerTTL + time.Second)
	if c.read(t); c.cell.processes() != 1 {
		t.Errorf("a minute later, it knows of %d processes", c.cell.processes())
	}
}
