package weirredis

import (
	"log/slog"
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
	a.publish(0) // By a snapshot whose facts are out of date.
	if v := a.view(); v.InFlight != 20 || v.Verdict.Wait < time.Hour {
		t.Errorf("after giving up its entry, it saw %+v", v)
	}
	if swaps := c.hold(3 * time.Hour); swaps != 2 || c.view().InFlight != 20 {
		t.Errorf("after the facts changed, it took %d swaps and saw %+v", swaps, c.view())
	}
}

func TestDamagedRecordIsReplacedByWhatAProcessKnows(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	for _, size := range []int{3, recordAt + 1, recordAt + 900, recordAt + 16_000} {
		a := newUnsubscribed(client, 1)
		a.hold(time.Hour)
		junk := make([]byte, size)
		for i := range junk {
			junk[i] = byte(i + 1)
		}
		if err := client.HSet(t.Context(), a.cell.name, recordField, junk).Err(); err != nil {
			t.Fatal(err)
		}
		a.publish(uint32(size))
		a.cell.drain()
		if v := newUnsubscribed(client, 2).view(); v.State != policy.Open || v.InFlight != size || a.cell.base.number() > 100 {
			t.Errorf("after %d bytes of junk: %+v", size, v)
		}
	}
}

func TestOldCopyRemovesNobodysEntry(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newUnsubscribed(client, 1)
	a.hold(time.Hour)
	a.publish(5)
	idle := newUnsubscribed(client, 2)

	for _, d := range []unsubscribed{a, idle} { // A minute passes.
		d.cell.process.origin.Add(int64(time.Minute))
	}
	idle.cell.fresh = idle.cell.fresh.Add(-time.Minute)
	a.publish(5)
	if idle.publish(1); idle.view().InFlight != 6 {
		t.Errorf("%+v", idle.view())
	}
}

func TestOnlyWhatCannotWaitIsPublished(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newUnsubscribed(client, 1)
	a.Update(func(r *record.Record, now policy.Instant) { r.Headers(&policy.Ticket{}, nil, now) })
	a.cell.drain()
	subscriber := client.Subscribe(t.Context(), a.cell.name)
	defer subscriber.Close()
	if _, err := subscriber.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}

	a.publish(5)
	a.hold(time.Hour)
	first, err := subscriber.ReceiveMessage(t.Context())
	if err != nil || snapshot(first.Payload).number() != a.cell.base.number() {
		t.Errorf("something was published before the trip: %v", err)
	}
}

func TestPeerCountsThoughItsSnapshotIsOutOfDate(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a, b := newUnsubscribed(client, 1), newUnsubscribed(client, 2)
	a.hold(time.Hour)
	late := a.cell.base
	b.hold(2 * time.Hour)
	c := newUnsubscribed(client, 3)
	if c.cell.receive(late, false); c.cell.processes() != 3 {
		t.Errorf("it knows of %d processes", c.cell.processes())
	}
}
