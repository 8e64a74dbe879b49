package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
)

// jumpy is a store whose clock can be set.
type jumpy struct {
	state.Store
	ahead *atomic.Int64
}

func (j jumpy) Now() policy.Instant { return j.Store.Now() + policy.Instant(j.ahead.Load()) }

func (s *swarm) jumpyEngine(ahead *atomic.Int64) *Engine {
	quiet := slog.New(slog.DiscardHandler)
	e := New(Options{Store: jumpy{state.OpenFile(s.dir, quiet), ahead}, Logger: quiet})
	s.Cleanup(func() { e.Close() })
	return e
}

func TestClockThatJumpsCostsNoCallItsTurn(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, jump := range []time.Duration{-20 * year, -time.Hour, -2 * time.Second, time.Hour, 20 * year} {
		t.Run(jump.String(), func(t *testing.T) {
			inSwarm(t, func(s *swarm) {
				var ahead atomic.Int64
				p := policy.Policy{Limits: policy.Limits{Concurrency: 1}, MaxWait: 20 * time.Second}.Or(policy.ForModels())
				deps := []*Dependency{s.jumpyEngine(&ahead).Dependency(modelID("m"), &p), s.jumpyEngine(&ahead).Dependency(modelID("m"), &p)}
				v := s.server(time.Second, always(ok))
				work := func(agent int) {
					s.calls.Go(func() {
						for s.now() < 40*time.Second {
							v.must(as(fmt.Sprint(agent), policy.Normal), deps[agent%2])
						}
					})
				}
				for agent := range 6 {
					work(agent)
				}
				time.Sleep(3333 * ms)
				ahead.Store(int64(jump))
				// These come before anything else has noticed the jump.
				for agent := 6; agent < 10; agent++ {
					work(agent)
				}
			})
		})
	}
}

// slowCells is a store that opens the cell of the model slow only once it is ready.
type slowCells struct {
	state.Store
	opened *atomic.Int64
	ready  chan struct{}
}

func (s slowCells) Cell(id ID) state.Cell {
	if id.Model == "slow" {
		s.opened.Add(1)
		<-s.ready
	}
	return s.Store.Cell(id)
}

func TestNewDependencyIsOpenedOnceAndHoldsUpNoOther(t *testing.T) {
	store := slowCells{state.OpenFile(t.TempDir(), slog.Default()), new(atomic.Int64), make(chan struct{})}
	e, p := New(Options{Store: store, Logger: slog.Default()}), policy.ForModels()
	defer e.Close()
	made := make(chan *Dependency, 8)
	for range cap(made) {
		go func() { made <- e.Dependency(modelID("slow"), &p) }()
	}
	for store.opened.Load() == 0 {
		runtime.Gosched()
	}
	e.Dependency(modelID("m"), &p) // It would hang here.
	close(store.ready)

	first := <-made
	for range cap(made) - 1 {
		if d := <-made; d != first || d.Name() == "" {
			t.Errorf("callers got %p and %p, named %q", first, d, d.Name())
		}
	}
	if n := store.opened.Load(); n != 1 {
		t.Errorf("its cell was opened %d times", n)
	}
}

func TestTimeAsleepIsNoPartOfAWait(t *testing.T) {
	var c awakeClock
	now := time.Now()
	began := c.at(now)
	for _, lapse := range []time.Duration{reportEvery, 8 * time.Hour, reportEvery} {
		now = now.Add(lapse)
		c.at(now)
	}
	if got := c.at(now) - began; got != 2*reportEvery {
		t.Errorf("waited %v", got)
	}
}

func TestCloseEndsTheWaitsOfAForgottenDependency(t *testing.T) {
	inSwarm(t, func(s *swarm) {
		d := s.model("m", policy.Policy{})
		clear(d.engine.dependencies) // as when there are too many
		if _, err := d.engine.Trip("up", time.Minute); err != nil {
			s.Fatal(err)
		}
		time.AfterFunc(time.Second, d.engine.StopAdmitting)
		if _, _, err := s.server(0, always(ok)).call(bg, d); !errors.Is(err, ErrClosed) || s.now() != time.Second {
			s.Errorf("at %v, the call ended in %v", s.now(), err)
		}
	})
}
