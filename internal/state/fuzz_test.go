package state_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/cache"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/state/backend"
	"github.com/weir/weir/internal/watch"
)

// opened is a [weir.Store] that is already open, and has no cache.
type opened struct{ backend.Handle }

func (opened) String() string { return "opened" }

// exercise takes a process through limits, throttles, an outage and a status.
func exercise(t *testing.T, store state.Store) *engine.Engine {
	handle := backend.NewHandle(func(*slog.Logger) (state.Store, cache.Store) { return store, nil })
	w, err := weir.Open(weir.Options{Store: opened{handle}, Agent: "agent", Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	e := engine.Of(w)
	t.Cleanup(func() { e.Close() })
	p := policy.Policy{MaxWait: 2 * time.Second, Limits: policy.Limits{Requests: policy.Rate{N: 50, Per: time.Second}}}.Or(policy.ForModels())
	d := e.Dependency(id, &p)
	served := policy.Result{Status: 200, Usage: policy.Usage{Input: 30, Output: 5}, Limits: []policy.LimitHeaders{
		{Unit: policy.Tokens, Limit: 1e6, Remaining: 9e5, Window: time.Minute},
	}}
	for _, result := range []policy.Result{served, {Outcome: policy.Throttled, Status: 429}, served, {Outcome: policy.Unavailable, Status: 503}} {
		for range 3 {
			// A call may be refused, if the damage looks like a wait. It must end.
			_, _ = d.Run(t.Context(), engine.Call{Size: policy.Size{Text: 100}}, func(context.Context, *engine.Attempt) engine.Reply {
				return engine.Reply{Result: result}
			})
		}
	}
	for _, span := range []watch.Span{{}, {Last: time.Minute, Step: 2 * time.Second}, {Last: time.Hour, Step: time.Minute}} {
		if _, err := json.Marshal(engine.StatusOver(w, span)); err != nil {
			t.Errorf("the status cannot be shown: %v", err)
		}
	}
	return e
}

func FuzzDamageBringsNoProcessDown(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 0))
	for part := range uint8(34) {
		f.Add(part, uint16(0), bytes.Repeat([]byte{0xff}, 2000))
		f.Add(part, uint16(random.Uint32()), bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(200)))
	}
	f.Fuzz(func(t *testing.T, part uint8, offset uint16, junk []byte) {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			old, _ := open(t, dir)
			first := exercise(t, old)
			harms := old.Harms()
			harms[int(part)%len(harms)](func(data []byte) { copy(data[int(offset)%len(data):], junk) })
			_, err := first.Trip("another", time.Second)
			check(t, err)
			check(t, first.Close())

			next, _ := open(t, dir)
			exercise(t, next)
			entry := []byte(`{"text":"after"}`)
			for range 2 { // The first may straddle a count that damage has left about to wrap.
				next.Append(state.EventLog, entry)
			}
			time.Sleep(2 * time.Second)
			for _, e := range next.Entries(state.EventLog, 0) {
				if bytes.Equal(e.Data, entry) {
					return
				}
			}
			t.Error("events are no longer logged")
		})
	})
}
