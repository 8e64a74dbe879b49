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

// deaf is a process's replica of one record. It hears nothing that is published,
// and sends only what must be agreed, until it is drained.
type deaf struct {
	*state.Replica
	cell *cell
}

func newDeaf(client redis.UniversalClient, process uint64) deaf {
	m := &member{link: newLink(client, time.Minute, slog.Default()), prefix: "test", process: process}
	l := newLedger(m, cells, 1, state.Label{Upstream: "up"})
	l.cell.seatsDue.Run, l.cell.factsDue.Run = func() {}, func() {}
	l.fetch()
	return deaf{state.NewReplica(m, l.cell), l.cell}
}

func (d deaf) attend(inFlight uint32) {
	d.Update(func(r *record.Record, now policy.Instant) {
		r.Publish(&queue.Entry{Process: d.cell.member.process, InFlight: inFlight}, now)
	})
	d.cell.drain()
}

// hold trips the circuit for a time, and returns how many swaps that took.
func (d deaf) hold(lasts time.Duration) (swaps int) {
	d.Update(func(r *record.Record, now policy.Instant) { swaps++; r.Hold(lasts, now) })
	return swaps
}

func (d deaf) view() policy.View {
	r, now := d.Read()
	return r.View(now)
}

func TestSwapsLoseOnlyToChangesOfTheFacts(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newDeaf(client, 1)
	a.hold(time.Hour)
	b, c := newDeaf(client, 2), newDeaf(client, 3)

	a.attend(5)
	c.attend(20)
	if swaps := b.hold(2 * time.Hour); swaps != 1 || b.view().InFlight != 25 {
		t.Errorf("after others' seats changed, it took %d swaps and saw %+v", swaps, b.view())
	}
	a.attend(0) // By an edition whose facts are out of date.
	if v := a.view(); v.InFlight != 20 || v.Verdict.Wait < time.Hour {
		t.Errorf("after giving up its seat, it saw %+v", v)
	}
	if swaps := c.hold(3 * time.Hour); swaps != 2 || c.view().InFlight != 20 {
		t.Errorf("after the facts changed, it took %d swaps and saw %+v", swaps, c.view())
	}
}

func TestDamagedRecordIsReplacedByWhatAProcessKnows(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	for _, size := range []int{3, recordAt + 1, recordAt + 900, recordAt + 16_000} {
		a := newDeaf(client, 1)
		a.hold(time.Hour)
		junk := make([]byte, size)
		for i := range junk {
			junk[i] = byte(i + 1)
		}
		if err := client.HSet(t.Context(), a.cell.name, recordField, junk).Err(); err != nil {
			t.Fatal(err)
		}
		a.attend(uint32(size))
		a.cell.drain()
		if v := newDeaf(client, 2).view(); v.State != policy.Open || v.InFlight != size || a.cell.base.number() > 100 {
			t.Errorf("after %d bytes of junk: %+v", size, v)
		}
	}
}

func TestOldCopyUnseatsNobody(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newDeaf(client, 1)
	a.hold(time.Hour)
	a.attend(5)
	idle := newDeaf(client, 2)

	for _, d := range []deaf{a, idle} { // A minute passes.
		d.cell.member.origin.Add(int64(time.Minute))
	}
	idle.cell.fresh = idle.cell.fresh.Add(-time.Minute)
	a.attend(5)
	if idle.attend(1); idle.view().InFlight != 6 {
		t.Errorf("%+v", idle.view())
	}
}

func TestOnlyWhatCannotWaitIsPublished(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a := newDeaf(client, 1)
	a.Update(func(r *record.Record, now policy.Instant) { r.Headers(&policy.Ticket{}, nil, now) })
	a.cell.drain()
	news := client.Subscribe(t.Context(), a.cell.name)
	defer news.Close()
	if _, err := news.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}

	a.attend(5)
	a.hold(time.Hour)
	first, err := news.ReceiveMessage(t.Context())
	if err != nil || edition(first.Payload).number() != a.cell.base.number() {
		t.Errorf("something was published before the trip: %v", err)
	}
}

func TestPeerCountsThoughItsEditionIsOutOfDate(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Options{}).Client()
	a, b := newDeaf(client, 1), newDeaf(client, 2)
	a.hold(time.Hour)
	late := a.cell.base
	b.hold(2 * time.Hour)
	c := newDeaf(client, 3)
	if c.cell.hear(late, false); c.cell.processes() != 3 {
		t.Errorf("it knows of %d processes", c.cell.processes())
	}
}
