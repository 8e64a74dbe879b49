package main

import (
	"context"
	"time"

	"github.com/weir/weir/bench/internal/scope"
	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/internal/testkit/redistest"
)

const (
	distantTrial = "Redis +5 ms x16"
	distance     = 5 * time.Millisecond
	// distantSlack is the points of allowance that the distance may cost.
	distantSlack = 3
)

// redis holds the URLs of one server: its own, and one at a distance.
type redis struct {
	scope     *scope.Scope
	near, far string
}

func (r *redis) trials() []drill.Trial {
	scratch := func(url string) string {
		state, err := drill.ScratchRedisURL(url)
		r.scope.Check(err)
		return state
	}
	return []drill.Trial{
		{Name: "Redis x4", Weirs: 4, State: scratch(r.near)},
		{Name: distantTrial, Weirs: 16, State: scratch(r.far)},
	}
}

func (b *bench) measureOnRedis(ctx context.Context) error {
	return scope.Run(func(s *scope.Scope) error {
		server := redistest.Start(s, redistest.Options{})
		b.redis = &redis{scope: s, near: server.URL(), far: server.Relay(distance).URL()}
		return b.measure(ctx)
	})
}
