// Command bench puts one load through plain backoff, Portkey's gateway, and 1, 4
// and 32 weir processes, in each of the drill's scenarios. It prints a table, and
// exits with status 1 if weir misses a target. With -redis, the load goes through
// plain backoff and weir processes that share only a redis-server.
//
// Run it from this folder:
//
//	go run . [-parallel N] [-seed N] [-peer=false] [-redis] [SCENARIO...]
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/weir/weir/bench/internal/harness"
	"github.com/weir/weir/internal/drill"
	"github.com/weir/weir/internal/testkit/redistest"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	if err := run(); err != nil {
		harness.Fatal(err)
	}
}

func run() error {
	var b bench
	flag.IntVar(&b.parallel, "parallel", 2, "scenarios to run at once; each is about 200 processes, mostly idle")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the latencies and prompts")
	withPeer := flag.Bool("peer", true, "measure Portkey too, which needs npm and Linux's network namespaces")
	onRedis := flag.Bool("redis", false, "measure weir on Redis instead, without Portkey; it needs redis-server")
	flag.Parse()
	if b.parallel < 1 {
		return errors.New("-parallel must be at least 1")
	}
	var err error
	if b.rows, err = chooseRows(flag.Args()); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if b.weir, err = harness.Enter(); err != nil {
		return err
	} else if b.weir != "" {
		return b.measureWithPeer(ctx)
	}
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if b.weir, err = harness.BuildWeir(ctx, dir); err != nil {
		return err
	}
	if *onRedis {
		return b.measureOnRedis(ctx)
	}
	if !*withPeer {
		return b.measure(ctx)
	}
	return harness.Isolate(ctx, b.weir)
}

func (b *bench) measureWithPeer(ctx context.Context) error {
	stop, err := harness.Start(ctx, harness.Portkey(), harness.PortkeyAddress)
	if err != nil {
		return err
	}
	defer stop()
	b.peer = true
	return b.measure(ctx)
}

const (
	delayedTrial = "Redis +5 ms x16"
	addedDelay   = 5 * time.Millisecond
	// delaySlack is how many percentage points of allowance the added delay may
	// cost.
	delaySlack = 3
)

// redis holds two URLs of one server: near is direct, and far adds addedDelay to
// each round trip.
type redis struct {
	scope     *harness.Scope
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
		{Name: delayedTrial, Weirs: 16, State: scratch(r.far)},
	}
}

func (b *bench) measureOnRedis(ctx context.Context) error {
	return harness.Run(func(s *harness.Scope) error {
		server := redistest.Start(s, redistest.Options{})
		b.redis = &redis{scope: s, near: server.URL(), far: server.Relay(addedDelay).URL()}
		return b.measure(ctx)
	})
}
