package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/sony/gobreaker/v2"

	"github.com/weir/weir"
	"github.com/weir/weir/bench/internal/harness"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/weirredis"
)

const (
	// timesCheaper is how many of weir's calls must cost no more than one of gobreaker's.
	timesCheaper = 20
	// roomy is a limit, per second, that one goroutine does not reach.
	roomy = 100_000_000
)

// A guard makes one guarded call of a function that does nothing.
type guard struct {
	name string
	call func() error
}

// cost times each guard from one goroutine, in turns so that all meet the same noise.
func (b *bench) cost() error {
	return harness.Run(func(s *harness.Scope) error {
		server := redistest.Start(s, redistest.Options{})
		own := b.weirGuards(s, server)
		guards := append([]guard{breakerGuard(s, server), b.limiterGuard(server)}, own...)
		const rounds = 5
		means := make([][]time.Duration, len(guards))
		for range rounds {
			for i, g := range guards {
				mean, err := meanTime(g.call)
				s.Check(errors.Join(err, b.ctx.Err()))
				means[i] = append(means[i], mean)
			}
		}
		median := func(i int) time.Duration { slices.Sort(means[i]); return means[i][rounds/2] }

		b.row("GUARD\tA CALL\tTIMES CHEAPER THAN GOBREAKER\tTHAN REDIS_RATE")
		for i, g := range guards {
			cheaper := float64(median(0)) / float64(median(i))
			b.row("%s\t%v\t%.1f\t%.1f", g.name, median(i), cheaper, float64(median(1))/float64(median(i)))
			if i >= len(guards)-len(own) && cheaper < timesCheaper {
				b.miss("%s is %.1f times cheaper than gobreaker, and the target is %d", g.name, cheaper, timesCheaper)
			}
		}
		return nil
	})
}

// meanTime returns the mean time of a call. It runs long enough to include the
// work that weir does in the background.
func meanTime(call func() error) (time.Duration, error) {
	const batch = 100
	began := time.Now()
	for calls := batch; ; calls += batch {
		for range batch {
			if err := call(); err != nil {
				return 0, err
			}
		}
		if took := time.Since(began); took > 500*time.Millisecond {
			return took / time.Duration(calls), nil
		}
	}
}

func (b *bench) weirGuards(s *harness.Scope, server *redistest.Server) []guard {
	w, err := weir.Open(weir.Options{Store: weirredis.New(server.Client(), weirredis.Options{})})
	s.Check(err)
	s.Cleanup(func() { w.Close() })
	guarded := func(name string, p weir.Policy) guard {
		d := w.Dependency(name, p)
		return guard{name, func() error {
			_, err := weir.Do(b.ctx, d, func(context.Context) (int, error) { return 0, nil })
			return err
		}}
	}
	return []guard{
		guarded("weir, circuit", weir.Policy{}),
		guarded("weir, circuit and limit", weir.Policy{Limits: weir.Limits{Requests: weir.Rate{N: roomy, Per: time.Second}}}),
	}
}

// breakerGuard uses v2.1.0, whose module still holds its own Redis store.
func breakerGuard(s *harness.Scope, server *redistest.Server) guard {
	store := gobreaker.NewRedisStore(server.Addr())
	s.Cleanup(store.Close)
	breaker, err := gobreaker.NewDistributedCircuitBreaker[int](store, gobreaker.Settings{Name: "gobreaker"})
	s.Check(err)
	return guard{"gobreaker, circuit", func() error {
		_, err := breaker.Execute(func() (int, error) { return 0, nil })
		return err
	}}
}

func (b *bench) limiterGuard(server *redistest.Server) guard {
	limiter := redis_rate.NewLimiter(server.Client())
	return guard{"redis_rate, limit", func() error {
		_, err := limiter.Allow(b.ctx, "redis_rate", redis_rate.PerSecond(roomy))
		return err
	}}
}
