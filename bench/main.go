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
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
)

// builtVariable gives the weir binary to the copy of this program that runs in
// the network namespace, where nothing can be fetched or built.
const builtVariable = "WEIR_BENCH_BINARY"

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	if err := run(); err != nil {
		if _, said := err.(*exec.ExitError); !said { //nolint:errorlint // only the isolated copy's is returned bare
			log.Print(err)
		}
		os.Exit(1)
	}
}

func run() error {
	var b bench
	flag.IntVar(&b.parallel, "parallel", 2, "scenarios to run at once; each is about 200 processes, mostly idle")
	flag.Uint64Var(&b.seed, "seed", 1, "seed of the latencies and prompts")
	peer := flag.Bool("peer", true, "measure Portkey too, which needs npm and Linux's network namespaces")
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

	if b.weir = os.Getenv(builtVariable); b.weir != "" {
		return b.measureWithPeer(ctx)
	}
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b.weir = filepath.Join(dir, "weir.exe") // Windows needs the suffix, and nothing else minds
	if err := prepare(ctx, "..", "go", "build", "-o", b.weir, "./cmd/weir"); err != nil {
		return err
	}
	if *onRedis {
		return b.measureOnRedis(ctx)
	}
	if !*peer {
		return b.measure(ctx)
	}
	if err := prepare(ctx, "peers", "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"); err != nil {
		return fmt.Errorf("%w\n-peer=false does without", err)
	}
	return b.rerunIsolated(ctx)
}

func prepare(ctx context.Context, dir string, command ...string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// rerunIsolated starts this program again with no network but loopback, so that
// the peer can reach nothing except the simulated provider.
func (b *bench) rerunIsolated(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), builtVariable + "=" + b.weir}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	if err := startIsolated(cmd); err != nil {
		return fmt.Errorf("making a network namespace for the peer: %w\n-peer=false does without", err)
	}
	return cmd.Wait()
}

func (b *bench) measureWithPeer(ctx context.Context) error {
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bringing loopback up: %w", err)
	}
	stop, err := startPortkey(ctx)
	if err != nil {
		return err
	}
	defer stop()
	b.peer = true
	return b.measure(ctx)
}
